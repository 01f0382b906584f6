"""What people and scripts read: the console, JSON, Markdown and HTML."""
