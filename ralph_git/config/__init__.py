"""Settings: their declarations, their value types, and loading them."""
