"""From kept draws to predictions, intervals and diagnostics."""
