"""The adapter for Google's Gemini CLI."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

from ralph_git.agents.adapter import Adapter, SessionOptions, command_hook, option_if_set
from ralph_git.agents.cli_settings import AgentConfig, read_settings
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import GEMINI_CLOUDS, Provider, chosen_clouds, make_provider
from ralph_git.agents.stream import Json, int_at, object_at
from ralph_git.model.session import Failure, FailureKind, Usage
from ralph_git.sandbox.policy import AgentPaths, env_directory
from ralph_git.text import one_line

_MEMORY_FILES = ("tmp", "history", "projects.json")
# It exits with the HTTP status modulo 256, or with a code of its own.
_STATUSES = {status % 256: status for status in (401, 403, 404, 429, 499, 500, 502, 503, 504, 529)}
_OWN_CODES: dict[int, FailureKind] = {
    41: "login",
    42: "config",
    44: "config",
    52: "config",
    55: "config",
}
_CLOUD_LOGINS = ("vertex-ai", "compute-default-credentials")
_HOSTS = (
    *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"),
    "oauth2.googleapis.com",
)


class Gemini(Adapter):
    name = "gemini"
    package = "@google/gemini-cli"
    login_hint = "Run `gemini` once and log in, or set GEMINI_API_KEY."
    key_variables = ("GEMINI_API_KEY",)
    may_use_keyring = True
    # On Linux, its sandbox needs Docker.
    own_sandbox_covers = "what it writes" if sys.platform == "darwin" else ""

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._error = self._last_warning = ""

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

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        home = Gemini.paths().state[0]
        files = (home.parent / ".env", home / ".env", *config.project_files(".gemini/.env"))
        variables = {**read_settings(files, _parse_env), **config.variables}
        settings = read_settings(
            [home / "settings.json", *config.project_files(".gemini/settings.json")]
        )
        clouds = chosen_clouds(variables, GEMINI_CLOUDS)
        if object_at(settings, "security", "auth").get("selectedType") in _CLOUD_LOGINS:
            clouds.append("gcloud")
        urls = "GOOGLE_(GEMINI|VERTEX)_BASE_URL|CODE_ASSIST_ENDPOINT"
        return make_provider(variables, urls, _HOSTS, clouds)

    def argv(self) -> list[str]:
        return [
            *("gemini", "-o", "stream-json", "--approval-mode", "yolo"),
            *([] if self._has_hooks_to_trust() else ["--skip-trust"]),
            *(["--sandbox"] if self.options.sandbox == "own" else []),
            *option_if_set("--model", self.options.model),
            *option_if_set("--resume", self.resume_id),
            *self.options.arguments,
        ]

    def _has_hooks_to_trust(self) -> bool:
        """Return whether --skip-trust would run the project's hooks without the user's trust.

        Gemini reads the project's settings before that flag counts. But it starts again inside the
        sandbox of macOS, and then takes the folder for a trusted one from the start.
        """
        if not self.own_sandbox_covers:
            return False
        settings = read_settings([self.options.directory / ".gemini/settings.json"])
        return bool(settings.get("hooks"))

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
            hooks = {
                "hooks": {"BeforeTool": [command_hook("run_shell_command", self.options.guard)]}
            }
            (guard / "hooks" / "hooks.json").write_text(json.dumps(hooks))

    def on_event(self, event: Json) -> Iterator[str]:
        self.retrying = None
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
            case {"type": "error", "message": str(message)}:
                self._last_warning = message
                yield message
            case {"type": "result"}:
                self._on_result(event)
                yield self.message

    def read_stderr(self, lines: str) -> None:
        for attempt in re.findall(r"(?m)^Attempt \d+ (failed.*)", lines):
            self.record_retry(classify(attempt))

    def failure_at_exit(self, status: int, stderr: str) -> Failure | None:
        last_lines = " ".join(stderr.splitlines()[-2:])
        if status in _OWN_CODES:
            return Failure(_OWN_CODES[status], one_line(self._error or last_lines, 400))
        if self._error or (status in _STATUSES and not self.finished):
            return classify(self._error or last_lines, _STATUSES.get(status, 0))
        return super().failure_at_exit(status, stderr)

    def poll(self) -> None:
        chats = self.options.scratch.glob(".gemini/tmp/*/chats/**/*.jsonl")
        for record in self.session_file.read_new(chats):
            match record:
                case {"id": str(request), "tokens": dict(tokens)}:
                    model = str(record.get("model") or self.model)
                    self.retrying = None
                    self.tokens.add_request(request, _usage(tokens, model))

    def _on_result(self, result: Json) -> None:
        self.finished = True
        match result:
            case {"stats": {"models": dict(models)}} if models:
                self.tokens.set_totals(_usage(stats, model) for model, stats in models.items())
            case _:
                self.tokens.set_totals([_usage(result.get("stats"), self.model)])
        match result:
            case {"error": {"message": message}}:
                self._error = str(message)
            case {"status": "error"}:  # a reply that was blocked, cut off or empty
                self._error = self._last_warning or "gemini gave an error with no message"


def _usage(stats: object, model: str) -> Usage:
    """Read the `stats` of a result, or the `tokens` of a chat record."""
    cached = int_at(stats, "cached")
    prompt = int_at(stats, "input_tokens") or int_at(stats, "input")  # includes cached tokens
    total = int_at(stats, "total_tokens") or int_at(stats, "total")  # includes thinking tokens
    named = sum(int_at(stats, key) for key in ("output_tokens", "output", "thoughts"))
    output = max(total - prompt, named)
    return Usage(max(prompt - cached, 0), 0, output, cached, price="unknown", model=model)


def _parse_env(text: str) -> Json:
    from dotenv import dotenv_values  # slow to import

    return dict(dotenv_values(stream=StringIO(text)))


def _link_entries(source: Path, target: Path, exclude: tuple[str, ...] = ()) -> None:
    target.mkdir()
    for entry in source.glob("*"):
        if entry.name not in exclude:
            (target / entry.name).symlink_to(entry)
