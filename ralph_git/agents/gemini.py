"""Google's Gemini CLI."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ralph_git.agents.base import Agent, Json, Launch, classify, count, directory
from ralph_git.agents.sandbox import Home
from ralph_git.rounds import Fault, Usage

_REMEMBERS = ("tmp", "history", "projects.json")
# It exits with the HTTP status modulo 256, and with 41 if it has no login at all.
_STATUSES = {41: 401} | {status % 256: status for status in (401, 403, 429, 500, 502, 503, 529)}


class Gemini(Agent):
    name = "gemini"
    package = "@google/gemini-cli"
    login = "Run `gemini` once and log in, or set GEMINI_API_KEY."
    confines = "what it writes" if sys.platform == "darwin" else ""  # on Linux it needs Docker

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._requests: dict[str, Usage] = {}
        self._error = ""

    @staticmethod
    def home() -> Home:
        return Home(
            state=(directory("GEMINI_CLI_HOME", "") / ".gemini",),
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
            *(["--sandbox"] if self.launch.own_sandbox else []),
            *self.option("--model", self.launch.model),
            *self.option("--resume", self.resumes),
            *self.launch.arguments,
        ]

    def prepare(self) -> dict[str, str]:
        """Its memory has no switch, so each session gets a home of links to all but that."""
        if not (own := self.launch.scratch / ".gemini").exists():
            self._furnish(self.home().state[0], own)
        return {"GEMINI_CLI_HOME": str(own.parent)}

    def _furnish(self, real: Path, own: Path) -> None:
        _mirror(real, own, but=(*_REMEMBERS, "extensions", "GEMINI.md"))
        _mirror(real / "extensions", own / "extensions", but=())
        if (real / "GEMINI.md").is_file():
            shutil.copyfile(real / "GEMINI.md", own / "GEMINI.md")  # it appends memories there
        for name in (".agents", ".env"):
            (own.parent / name).symlink_to(real.parent / name)
        if self.launch.guard:  # as an extension, so that no settings file need change
            guard = own / "extensions" / "ralph-guard"
            (guard / "hooks").mkdir(parents=True)
            manifest = {"name": guard.name, "version": "1.0.0"}
            (guard / "gemini-extension.json").write_text(json.dumps(manifest))
            hooks = self.hooks("BeforeTool", "run_shell_command")
            (guard / "hooks" / "hooks.json").write_text(json.dumps(hooks))

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "init", "model": str(model)}:
                self.model, self.session_id = model, str(event.get("session_id") or "")
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.message = (self.message + text)[-1_000_000:]
            case {"type": "tool_use", "tool_name": tool}:
                yield from (self.message, self.called(tool, event.get("parameters")))
                self.message = ""
            case {"type": "tool_result", "error": {"type": "policy_violation", "message": words}}:
                self.denials.append(str(words))
            case {"type": "result", "status": "success"}:
                self.usage, self.finished = _usage(event.get("stats"), "output_tokens"), True
                yield self.message
            case {"type": "result", "error": {"message": words}}:
                self.usage = _usage(event.get("stats"), "output_tokens")
                self._error, self.finished = str(words), True

    def fault_at_exit(self, status: int, last_words: str) -> Fault | None:
        if self._error or (status in _STATUSES and not self.finished):
            return classify(self._error or last_words, _STATUSES.get(status, 0))
        return super().fault_at_exit(status, last_words)

    def poll(self) -> None:
        for record in self.on_disk.news(self.launch.scratch.glob(".gemini/tmp/*/chats/**/*.jsonl")):
            match record:
                case {"id": str(request), "tokens": dict(tokens)}:
                    self._requests[request] = _usage(tokens, "output", "thoughts")
                    self.model = str(record.get("model") or self.model)
        if self._requests and not self.finished:
            self.usage = sum(self._requests.values(), Usage())


def _usage(stats: object, *outputs: str) -> Usage:
    cached = count(stats, "cached")
    prompt = count(stats, "input_tokens") or count(stats, "input")  # the cached ones are inside
    total = count(stats, "total_tokens") or count(stats, "total")  # with its thoughts
    output = max(total - prompt, sum(count(stats, key) for key in outputs))
    return Usage(input=max(prompt - cached, 0), output=output, cache_read=cached, price="unknown")


def _mirror(real: Path, own: Path, but: tuple[str, ...]) -> None:
    own.mkdir()
    for entry in real.glob("*"):
        if entry.name not in but:
            (own / entry.name).symlink_to(entry)
