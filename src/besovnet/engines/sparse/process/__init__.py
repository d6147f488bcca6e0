"""The Gaussian process: choosing its settings from the rows, and sampling it."""
