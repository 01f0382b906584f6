"""The adapter for OpenAI's Codex CLI."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from ralph_git.agents.adapter import Adapter, SessionOptions, option_if_set
from ralph_git.agents.cli_settings import AgentConfig, read_settings
from ralph_git.agents.codex_hook import guard_overrides, toml_string
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import Provider, make_provider
from ralph_git.agents.stream import Json, int_at, object_at
from ralph_git.model.session import Usage
from ralph_git.sandbox.policy import AgentPaths, Cloud, env_directory

_HOSTS = ("api.openai.com", "chatgpt.com", "auth.openai.com")


class Codex(Adapter):
    name = "codex"
    package = "@openai/codex"
    login_hint = "Run `codex login`, or set CODEX_API_KEY."
    key_variables = ("CODEX_API_KEY",)
    may_use_keyring = True
    max_system_bytes = 60_000  # it is passed as one argument
    renews_system_prompt = False
    own_sandbox_covers = "what its commands write"
    own_sandbox_probe = ("codex", "sandbox", "--", "true")

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._has_subagents = False

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(env_directory("CODEX_HOME", ".codex"),),
            settings=("config.toml", "hooks.json", "AGENTS.md", "rules/", "plugins/", "skills/"),
            private=("sessions/", "shell_snapshots/"),
            project=(".codex/", ".agents/"),
        )

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        files = (
            Codex.paths().state[0] / "config.toml",
            *config.project_files(".codex/config.toml"),
        )
        overrides = map(_quoted_value, config.values_of("-c", "--config"))
        settings = read_settings([*files, *overrides], tomllib.loads)
        for profile in config.values_of("-p", "--profile") or [str(settings.get("profile"))]:
            settings |= object_at(settings, "profiles", profile)
        name = str(settings.get("model_provider"))
        variables = {**config.variables, **settings, **object_at(settings, "model_providers", name)}
        clouds: list[Cloud] = ["aws"] if "bedrock" in name else []
        return make_provider(variables, "(openai_|chatgpt_)?base_url", _HOSTS, clouds)

    def argv(self) -> list[str]:
        """Build the command, without --ephemeral: only session files have all the usage."""
        options = self.options
        config = ['approval_policy="never"', "features.memories=false"]
        if options.sandbox == "own":
            config.append("sandbox_workspace_write.network_access=true")  # even loopback needs it
        if options.system_prompt:
            instructions = options.system_prompt.read_text("utf-8")
            config.append(f"developer_instructions={toml_string(instructions)}")
        if options.guard:
            config += guard_overrides(options.guard)
        return [
            *("codex", "exec", "--json"),
            *("--sandbox", "workspace-write" if options.sandbox == "own" else "danger-full-access"),
            *(word for value in config for word in ("-c", value)),
            *option_if_set("--model", options.model),
            *options.arguments,
            *option_if_set("resume", self.resume_id),
            "-",
        ]

    def on_event(self, event: Json) -> Iterator[str]:
        if event.get("type") != "error":
            self.retrying = None
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self.session_id = re.sub(r"[^\w-]", "", thread)
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                yield self.record_call("shell", item)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.message = text
                yield text
            case {"type": "item.completed", "item": {"type": "file_change" | "mcp_tool_call" as t}}:
                yield self.record_call(t, None)
            case {"item": {"type": "collab_tool_call"}}:
                self._has_subagents = True
            case {"type": "error", "message": str(message)}:
                self.record_retry(classify(message))
                yield message
            case {"type": "turn.completed"}:
                self.poll()  # for the model
                self.tokens.set_running_total(_usage(event.get("usage"), self.model))
                self.finished = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.failure, self.finished = classify(message), True

    def read_stderr(self, lines: str) -> None:
        for reason in re.findall(r"Command blocked by PreToolUse hook: (.*)", lines):
            self.tool_calls += 1
            self.denials.append(reason)

    def poll(self) -> None:
        for record in self.session_file.read_new(self._thread_files()):
            match record:
                case {"type": "token_usage_record", "payload": dict(request)}:
                    self._count(request)

    @property
    def misses_tokens(self) -> bool:
        return super().misses_tokens or (self._has_subagents and not self.tokens.requests)

    def _thread_files(self) -> list[Path]:
        """Return the files of this thread and of later ones. A thread's id starts with its time."""
        files = self.transcript_directory.glob("sessions/*/*/*/*.jsonl") if self.session_id else ()
        return [file for file in files if file.stem[-len(self.session_id) :] >= self.session_id]

    def _count(self, request: Json) -> None:
        model = str(request.get("model") or self.model)
        if request.get("thread_id") == self.session_id:
            self.model = model
        if self.session_id in (request.get("thread_id"), request.get("session_id")):
            self.retrying = None
            self.tokens.add_request(request.get("response_id"), _usage(request.get("usage"), model))


def _usage(usage: object, model: str) -> Usage:
    read, written = int_at(usage, "cached_input_tokens"), int_at(usage, "cache_write_input_tokens")
    fresh = max(int_at(usage, "input_tokens") - read - written, 0)
    return Usage(fresh, written, int_at(usage, "output_tokens"), read, price="unknown", model=model)


def _quoted_value(override: str) -> str:
    """Return KEY=VALUE as TOML. Codex takes a bare value for a string."""
    key, _, value = override.partition("=")
    return override if value.lstrip()[:1] in "\"'{[" else f"{key}={toml_string(value)}"
