"""From a Task to a finished run: everything that comes before and after the loop."""
