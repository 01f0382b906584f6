"""The only code that touches git: work tree, commits, notes, journals, checkpoints, archives."""
