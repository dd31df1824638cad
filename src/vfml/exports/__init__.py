"""What ``vfml extract`` writes for each feature set."""
