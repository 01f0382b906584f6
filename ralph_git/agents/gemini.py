"""The adapter for Google's Gemini CLI."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ralph_git.agents.failures import classify
from ralph_git.agents.stream import Adapter, Json, SessionOptions, env_directory, int_at
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths

_MEMORY_FILES = ("tmp", "history", "projects.json")
# It exits with the HTTP status modulo 256, and with 41 if it has no login at all.
_STATUSES = {41: 401} | {status % 256: status for status in (401, 403, 429, 500, 502, 503, 529)}


class Gemini(Adapter):
    name = "gemini"
    package = "@google/gemini-cli"
    login_hint = "Run `gemini` once and log in, or set GEMINI_API_KEY."
    # On Linux, its sandbox needs Docker.
    own_sandbox_covers = "what it writes" if sys.platform == "darwin" else ""

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._requests: dict[str, Usage] = {}
        self._error = ""

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(env_directory("GEMINI_CLI_HOME", "") / ".gemini",),
            settings=(
                *("settings.json", "GEMINI.md", "extensions/", "policies/"),
                *("agents/", "commands/", "skills/"),
            ),
            private=("tmp/", "history/"),
            project=(".gemini/", ".agents/"),
        )

    def argv(self) -> list[str]:
        return [
            *("gemini", "-o", "stream-json", "--approval-mode", "yolo", "--skip-trust"),
            *(["--sandbox"] if self.options.own_sandbox else []),
            *self.option_if_set("--model", self.options.model),
            *self.option_if_set("--resume", self.resume_id),
            *self.options.arguments,
        ]

    def prepare(self) -> dict[str, str]:
        """Give the session a home of links to the user's files, without Gemini's memory.

        That memory cannot be turned off.
        """
        if not (session_home := self.options.scratch / ".gemini").exists():
            self._build_home(self.paths().state[0], session_home)
        return {"GEMINI_CLI_HOME": str(session_home.parent)}

    def _build_home(self, user_home: Path, session_home: Path) -> None:
        _link_entries(user_home, session_home, exclude=(*_MEMORY_FILES, "extensions", "GEMINI.md"))
        _link_entries(user_home / "extensions", session_home / "extensions")
        if (user_home / "GEMINI.md").is_file():  # a copy, since Gemini appends memories to it
            shutil.copyfile(user_home / "GEMINI.md", session_home / "GEMINI.md")
        for name in (".agents", ".env"):
            (session_home.parent / name).symlink_to(user_home.parent / name)
        if self.options.guard:  # as an extension, so that no settings file need change
            guard = session_home / "extensions" / "ralph-guard"
            (guard / "hooks").mkdir(parents=True)
            manifest = {"name": guard.name, "version": "1.0.0"}
            (guard / "gemini-extension.json").write_text(json.dumps(manifest))
            hooks = self.guard_hook_settings("BeforeTool", "run_shell_command")
            (guard / "hooks" / "hooks.json").write_text(json.dumps(hooks))

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "init", "model": str(model)}:
                self.model, self.session_id = model, str(event.get("session_id") or "")
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.message = (self.message + text)[-1_000_000:]
            case {"type": "tool_use", "tool_name": tool}:
                yield from (self.message, self.record_call(tool, event.get("parameters")))
                self.message = ""
            case {"type": "tool_result", "error": {"type": "policy_violation", "message": message}}:
                self.denials.append(str(message))
            case {"type": "result", "status": "success"}:
                self.usage, self.finished = _usage(event.get("stats"), "output_tokens"), True
                yield self.message
            case {"type": "result", "error": {"message": message}}:
                self.usage = _usage(event.get("stats"), "output_tokens")
                self._error, self.finished = str(message), True

    def failure_at_exit(self, status: int, last_error_line: str) -> Failure | None:
        if self._error or (status in _STATUSES and not self.finished):
            return classify(self._error or last_error_line, _STATUSES.get(status, 0))
        return super().failure_at_exit(status, last_error_line)

    def poll(self) -> None:
        chats = self.options.scratch.glob(".gemini/tmp/*/chats/**/*.jsonl")
        for record in self.session_file.read_new(chats):
            match record:
                case {"id": str(request), "tokens": dict(tokens)}:
                    self._requests[request] = _usage(tokens, "output", "thoughts")
                    self.model = str(record.get("model") or self.model)
        if self._requests and not self.finished:
            self.usage = sum(self._requests.values(), Usage())


def _usage(stats: object, *outputs: str) -> Usage:
    cached = int_at(stats, "cached")
    prompt = int_at(stats, "input_tokens") or int_at(stats, "input")  # includes cached tokens
    total = int_at(stats, "total_tokens") or int_at(stats, "total")  # includes thinking tokens
    output = max(total - prompt, sum(int_at(stats, key) for key in outputs))
    return Usage(input=max(prompt - cached, 0), output=output, cache_read=cached, price="unknown")


def _link_entries(source: Path, target: Path, exclude: tuple[str, ...] = ()) -> None:
    target.mkdir()
    for entry in source.glob("*"):
        if entry.name not in exclude:
            (target / entry.name).symlink_to(entry)
