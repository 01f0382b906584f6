"""Improving instructions and skills from past runs. The loop never imports this."""
