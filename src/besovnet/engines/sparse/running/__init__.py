"""From sweeps to a fit: one chain, its warm-up, and its saved state."""
