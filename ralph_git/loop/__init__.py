"""The loop, and the steps of one round."""
