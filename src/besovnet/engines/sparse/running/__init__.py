"""From sweeps to a fit: chains, warm-up, pilots and their stack."""
