"""Bayesian regression with sparse deep ReLU networks."""
