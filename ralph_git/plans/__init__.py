"""Reading and editing plan files in Markdown, JSON and YAML, and choosing the next task."""
