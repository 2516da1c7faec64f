"""What copy and pictures have earned in earlier campaigns, for the next one to start from."""
