"""Reading plan files in Markdown, JSON and YAML."""
