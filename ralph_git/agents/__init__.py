"""Running agent sessions, with one adapter for each agent CLI."""
