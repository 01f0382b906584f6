"""Tasks and attempts side by side, and the merge queue that lands them."""
