"""Frames to a network's inputs."""
