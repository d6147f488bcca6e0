"""Model files and checkpoints: JSON and plain arrays in a zip archive."""
