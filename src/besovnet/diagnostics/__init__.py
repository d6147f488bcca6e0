"""Whether a fit can be trusted: its skill, chains and residuals, and the summary."""
