"""The baseline: all that decides what the checks mean, as it was at the start."""
