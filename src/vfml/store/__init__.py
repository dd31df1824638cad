"""What vfml keeps on disk: atomic files, keys, output folders, runs and the workspace."""
