"""What a fresh session is told about earlier rounds and about the project."""
