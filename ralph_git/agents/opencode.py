"""The adapter for opencode."""

import json
import os
import sys
import time
from collections.abc import Iterator

from ralph_git.agents.failures import classify
from ralph_git.agents.stream import Adapter, Json, env_directory, int_at, number_at
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths
from ralph_git.templates import render
from ralph_git.text import parse_json

_CONFIG = "OPENCODE_CONFIG_CONTENT"


class Opencode(Adapter):
    name = "opencode"
    package = "opencode-ai"
    login_hint = "Run `opencode auth login`."
    reports_cost = True
    max_system_bytes = sys.maxsize

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(
                env_directory("XDG_CONFIG_HOME", ".config") / "opencode",
                env_directory("XDG_DATA_HOME", ".local/share") / "opencode",
                env_directory("XDG_STATE_HOME", ".local/state") / "opencode",
            ),
            # It fails where it can neither find nor write a .gitignore. "/" is the whole directory.
            settings=(".gitignore", "/"),
            project=(
                ".opencode/.gitignore",
                ".opencode/",
                ".agents/",
                "opencode.json",
                "opencode.jsonc",
            ),
        )

    def argv(self) -> list[str]:
        return [
            *("opencode", "run", "--format", "json", "--auto"),
            *("--title", "round"),  # or it asks the model for one
            *self.option_if_set("--model", self.options.model),
            *self.option_if_set("--session", self.resume_id),
            *self.options.arguments,
        ]

    def prepare(self) -> dict[str, str]:
        config = parse_json(os.environ.get(_CONFIG) or "{}", _CONFIG) | {"snapshot": False}
        if self.options.system_prompt:
            config.setdefault("instructions", []).append(str(self.options.system_prompt))
        if self.options.guard:
            plugin = self.options.scratch / "guard.js"
            plugin.write_text(render("opencode-guard.js.j2", guard=list(self.options.guard)))
            config.setdefault("plugin", []).append(plugin.as_uri())
        return {_CONFIG: json.dumps(config)}

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "step_start"}:
                self.message, self.finished = "", False
                self.session_id = str(event.get("sessionID") or "")
            case {"type": "text", "part": {"text": str(text)}}:
                self.message = text
                yield text
            case {"type": "tool_use", "part": {"tool": tool, "state": dict(state)}}:
                yield (call := self.record_call(tool, state.get("input")))
                if "rule which prevents" in str(state.get("error")):
                    self.denials.append(call.removeprefix("$ "))
            case {"type": "step_finish", "part": dict(part)}:
                self.usage = (self.usage or Usage()) + _usage(part)
                self.finished = part.get("reason") == "stop"
            case {"type": "error", "error": dict(error)}:
                self.failure, self.finished = _failure(error), True


def _usage(step: Json) -> Usage:
    return Usage(
        input=int_at(step, "tokens", "input"),
        cache_write=int_at(step, "tokens", "cache", "write"),
        output=int_at(step, "tokens", "output") + int_at(step, "tokens", "reasoning"),
        cache_read=int_at(step, "tokens", "cache", "read"),
        cost=number_at(step, "cost"),
    )


def _failure(error: Json) -> Failure:
    message, until = str(error.get("name")), None
    match error:
        case {"data": {"message": str(text)}}:
            message = text
    match error:
        case {"name": "ProviderAuthError"}:
            return classify(message, 401)
        case {"data": {"responseHeaders": {"retry-after": str(seconds)}}} if seconds.isdecimal():
            until = time.time() + int(seconds)
    return classify(message, int_at(error, "data", "statusCode"), until)
