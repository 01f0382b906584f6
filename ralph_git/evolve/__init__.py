"""Prompts and skills improved from past runs. This uses the loop; the loop never uses it."""
