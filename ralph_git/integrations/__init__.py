"""Connections to other programs that start runs. So far that is cron."""
