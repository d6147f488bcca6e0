"""Encodes the columns of a data frame as a network's inputs."""
