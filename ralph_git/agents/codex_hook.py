"""Giving Codex the guard as a hook that it trusts for one session.

Codex silently skips a hook whose hash the user has not stored. Its flag that waives this would also
run any hook that came with the repository, so the guard's own hash goes on the command line.
The key and the hash follow Codex's codex-rs/hooks/src/engine/discovery.rs.
"""

import hashlib
import json

_KEY = "/<session-flags>/config.toml:pre_tool_use:0:0"  # the first such hook given with -c
_MATCHER = "Bash"
_TIMEOUT = 600  # seconds; it is hashed, so it is not left to Codex's default


def guard_overrides(command: str) -> list[str]:
    """Return the values for -c. Codex merges the second with the hashes that the user trusts."""
    hook = f'{{type="command",command={toml_string(command)},timeout={_TIMEOUT}}}'
    return [
        f'hooks.PreToolUse=[{{matcher="{_MATCHER}",hooks=[{hook}]}}]',
        f'hooks.state={{"{_KEY}"={{trusted_hash="{_hash(command)}"}}}}',
    ]


def _hash(command: str) -> str:
    hook = {"type": "command", "command": command, "timeout": _TIMEOUT, "async": False}
    identity = {"event_name": "pre_tool_use", "matcher": _MATCHER, "hooks": [hook]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads JSON's escapes, except surrogates
