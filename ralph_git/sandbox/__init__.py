"""Running any program, agent or check, inside a sandbox and with no process left behind."""
