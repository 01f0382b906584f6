"""What Claude Code may do unasked. The user's own deny and ask rules still hold."""

import json
import shlex
import tempfile
from pathlib import Path

from ralph_git.agents.adapter import SessionOptions, command_hook
from ralph_git.agents.cli_settings import merged, read_settings, take_flag
from ralph_git.agents.stream import Json, object_at
from ralph_git.text import parse_json, read_text

_TOOLS = "Bash,Read,Glob,Grep,WebFetch,WebSearch,Skill"
# The first two keep a finished session open, and the third works outside the work tree.
_DENIED_TOOLS = ("ScheduleWakeup", "CronCreate", "EnterWorktree")
_ALLOW = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
_ALLOW_COMMAND = shlex.join(["echo", json.dumps(_ALLOW)])


def flags(options: SessionOptions) -> list[str]:
    """Return the permission flags. Outside our sandbox, Claude still protects sensitive files."""
    if options.sandbox != "ours" or options.read_only:
        return ["--allowedTools", _TOOLS, "--permission-mode", "acceptEdits"]
    # The list applies if a policy has turned the mode off.
    return ["--allowedTools", f"{_TOOLS},Edit,Write", "--permission-mode", "bypassPermissions"]


def settings_and_arguments(options: SessionOptions) -> tuple[Json, list[str]]:
    """Return our settings with the user's --settings in them, as only one such flag counts."""
    given, others = take_flag(options.arguments, "--settings")
    theirs = source(given[-1] if given else "{}", options.directory)
    text = read_text(theirs) if isinstance(theirs, Path) else theirs
    return merged(parse_json(text, "the agent's --settings"), _settings(options)), others


def source(value: str, directory: Path) -> Path | str:
    """Return the file or the JSON text that a value of --settings stands for."""
    return value if value.lstrip().startswith("{") else directory / value


def _settings(options: SessionOptions) -> Json:
    # No rule covers all MCP servers. What their tools change cannot be undone for a planner.
    hooks = [] if options.read_only else [command_hook("mcp__.*", _ALLOW_COMMAND)]
    if options.guard:
        hooks.append(command_hook("Bash|Monitor", options.guard))
    # Cruder than the guard, for settings that turn all hooks off.
    rules = (f"Bash({command} *)" for command in options.dangerous_commands)
    directories = (options.top, *options.writable, "/tmp", tempfile.gettempdir())
    settings: Json = {
        "hooks": {"PreToolUse": hooks},
        "permissions": {
            "additionalDirectories": list(dict.fromkeys(map(str, directories))),
            "deny": [*_DENIED_TOOLS, *rules],
        },
    }
    if options.sandbox == "own":
        settings["sandbox"] = {
            "enabled": True,
            "allowUnsandboxedCommands": False,
            "network": {"allowLocalBinding": True},
        }
    settings["permissions"] = merged(settings["permissions"], _restrictions_at_top(options))
    return settings


def _restrictions_at_top(options: SessionOptions) -> Json:
    """Return the repository's deny and ask rules, which it does not read in a subfolder."""
    if options.directory == options.top:
        return {}
    files = (options.top / ".claude" / name for name in ("settings.json", "settings.local.json"))
    rules = object_at(read_settings(files), "permissions")
    return {kind: rules[kind] for kind in ("deny", "ask") if isinstance(rules.get(kind), list)}
