"""Scheduled runs: their lines in the crontab, and what happens when one fires."""
