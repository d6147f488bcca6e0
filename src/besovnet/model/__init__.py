"""What is fitted, and to what: networks, Gaussian processes, priors and observations."""
