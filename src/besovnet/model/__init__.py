"""What is fitted: the network, its priors and the noise."""
