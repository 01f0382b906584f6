"""The other side of plugin/: what answers the hooks of Claude Code and Codex."""
