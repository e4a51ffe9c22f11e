"""Independent crisp latches, each set by the first of several inputs."""
