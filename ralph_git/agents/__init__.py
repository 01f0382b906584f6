"""One file for each agent CLI, and what runs them: supervision, sandbox, guard."""
