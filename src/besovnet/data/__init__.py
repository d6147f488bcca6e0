"""Reading tables, and turning their columns into a network's inputs."""
