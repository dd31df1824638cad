"""What each published study adds to the common report."""
