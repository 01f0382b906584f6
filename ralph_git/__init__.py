"""Runs a coding agent in a loop, with one commit a round, until the checks pass."""
