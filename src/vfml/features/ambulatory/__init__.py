"""The `ambulatory` feature set: five-minute windows of day-long neck-accelerometer recordings."""
