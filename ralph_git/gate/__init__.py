"""What must pass for work to count as done: checks, plan, metric and baseline tests."""
