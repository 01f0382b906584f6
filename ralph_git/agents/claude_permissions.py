"""What Claude Code may do unasked. The user's own deny and ask rules still hold."""

import argparse
import json
import tempfile
from typing import Any

from ralph_git.agents.adapter import SessionOptions, command_hook, printing
from ralph_git.agents.stream import Json
from ralph_git.text import parse_json, read_text

_TOOLS = "Bash,Read,Glob,Grep,WebFetch,WebSearch,Skill"
# The first two keep a finished session open, and the third works outside the work tree.
_DENIED_TOOLS = ("ScheduleWakeup", "CronCreate", "EnterWorktree")
_ALLOW = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


def flags(options: SessionOptions) -> list[str]:
    """In our sandbox allow all, and elsewhere keep its own protection of sensitive files."""
    if options.sandbox != "ours":
        return ["--allowedTools", _TOOLS, "--permission-mode", "acceptEdits"]
    # The list applies if a policy has turned the mode off.
    return ["--allowedTools", f"{_TOOLS},Edit,Write", "--permission-mode", "bypassPermissions"]


def settings_and_arguments(options: SessionOptions) -> tuple[Json, list[str]]:
    """Return our settings with the user's --settings in them, as only one such flag counts."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings", nargs="?", const="{}", default="{}")
    given, others = parser.parse_known_args(options.arguments)
    is_inline = given.settings.lstrip().startswith("{")
    text = given.settings if is_inline else read_text(options.directory / given.settings)
    return _merged(parse_json(text, "the agent's --settings"), _settings(options)), others


def _settings(options: SessionOptions) -> Json:
    hooks = [command_hook("mcp__.*", printing(json.dumps(_ALLOW)))]  # no rule covers all servers
    if options.guard:
        hooks.append(command_hook("Bash|Monitor", options.guard))
    # Cruder than the guard, for settings that turn all hooks off.
    rules = (f"Bash({command} *)" for command in options.dangerous_commands)
    directories = (*options.writable, "/tmp", tempfile.gettempdir())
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
    return settings


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
