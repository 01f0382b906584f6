"""What passes every check and still deserves a look. `rules.py` lists the kinds."""
