"""All that touches files on disk: private work trees, and the person's checkout."""
