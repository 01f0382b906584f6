"""What a client sends to a hook, and the answers that both clients understand."""

import os
import re
from typing import Any, Literal

import msgspec

from ralph_git.errors import RalphError
from ralph_git.text import head_and_tail, sanitize

Answer = dict[str, Any]

MAX_TEXT = 9000  # characters; a client moves a longer text to a file, and shows only its start


class _BackgroundTask(msgspec.Struct):
    type: str = ""


class HookInput(msgspec.Struct, frozen=True):
    hook_event_name: Literal["UserPromptSubmit", "Stop", "SessionEnd"]
    session_id: str
    cwd: str
    transcript_path: str | None = None
    prompt: str = ""
    last_assistant_message: str | None = None
    background_tasks: list[_BackgroundTask] = []
    turn_id: str | None = None  # only Codex sends one

    @property
    def client(self) -> str:
        return "codex" if self.turn_id else "claude"

    @property
    def command(self) -> tuple[str, str]:
        """The plugin's command in the prompt and the text after it, or two empty strings."""
        match = re.fullmatch(r"(?s)[/$]ralph:(loop|run|status|stop)(\s.*|)", self.prompt)
        return (match[1], match[2].strip()) if match else ("", "")

    @property
    def waits_for_subagent(self) -> bool:
        return any(task.type == "subagent" for task in self.background_tasks)


def read_input(data: bytes) -> HookInput:
    try:
        return msgspec.json.decode(data, type=HookInput)
    except msgspec.DecodeError as error:
        raise RalphError(
            f"the hook's input cannot be read: {error}.", "Only the plugin calls `ralph hook`."
        ) from None


def tell_user(text: str) -> Answer:
    return {"systemMessage": _shown(text)} if text else {}


def tell_both(for_user: str, for_agent: str) -> Answer:
    """Answer a prompt, and let it through."""
    output = {"hookEventName": "UserPromptSubmit", "additionalContext": _shown(for_agent)}
    return tell_user(for_user) | {"hookSpecificOutput": output}


def block(reason: str) -> Answer:
    """At a prompt, drop it and tell the user why. At a stop, send the agent back with this text."""
    return {"decision": "block", "reason": _shown(reason)}


def send_back(client: str, prompt: str) -> Answer:
    """Answer a stop with the agent's next prompt. Claude Code shows a block as a problem."""
    output = {"hookEventName": "Stop", "additionalContext": _shown(prompt)}
    return {"hookSpecificOutput": output} if client == "claude" else block(prompt)


def max_stops_without_work(client: str) -> int:
    """Return how many stops in a row can be blocked if no tool is used between; 0 for any."""
    limit = os.environ.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
    return 0 if client != "claude" else int(limit) if limit.isdecimal() else 8


def _shown(text: str) -> str:
    return head_and_tail(sanitize(text).strip(), MAX_TEXT)
