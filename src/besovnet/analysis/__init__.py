"""What a fit says, and whether to trust it: functions of a `Fit`."""
