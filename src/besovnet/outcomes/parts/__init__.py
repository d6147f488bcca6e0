"""The parts that outcomes share, one kind to a file."""
