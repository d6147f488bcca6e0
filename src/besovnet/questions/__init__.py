"""What users ask of a fit: contrasts, effects, explanations, indices and changes."""
