"""A few learned directions, which a network reads as further inputs."""
