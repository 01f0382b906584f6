"""The only code that touches git. It knows nothing of runs or events."""
