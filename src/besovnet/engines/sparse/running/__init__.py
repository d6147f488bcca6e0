"""From sweeps to a fit: one chain, its model, and its warm-up."""
