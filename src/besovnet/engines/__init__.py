"""The samplers: each turns data, a model and a seed into draws."""
