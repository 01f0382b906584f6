"""Learning each test's outcome from a check, without changing what its command does."""
