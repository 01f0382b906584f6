"""The plain data that all other packages share. Nothing here does input or output."""
