"""Programs that start runs: cron, and the hooks of Claude Code and Codex."""
