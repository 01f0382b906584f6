"""The adapter for OpenAI's Codex CLI."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ralph_git.agents.adapter import Adapter, SessionOptions, env_directory
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import AgentConfig, Provider
from ralph_git.agents.stream import Json, int_at
from ralph_git.model.session import Usage
from ralph_git.sandbox.policy import AgentPaths, Cloud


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
        own = Codex.paths().state[0] / "config.toml"
        config = config.with_files(own, project=[".codex/config.toml"])
        is_bedrock = any("bedrock" in name for name in config.values("model_provider"))
        clouds: list[Cloud] = ["aws"] if is_bedrock else []
        hosts = ("api.openai.com", "chatgpt.com", "auth.openai.com")
        return config.provider(hosts, r"(?:openai_|chatgpt_)?base_url|CODEX_OSS_BASE_URL", clouds)

    def argv(self) -> list[str]:
        """Build the command, without --ephemeral: only session files have all the usage."""
        options = self.options
        config = ['approval_policy="never"', "features.memories=false"]
        if options.sandbox == "own":
            config.append("sandbox_workspace_write.network_access=true")  # even loopback needs it
        if options.system_prompt:
            instructions = options.system_prompt.read_text("utf-8")
            config.append(f"developer_instructions={_toml(instructions)}")
        if options.guard:
            hook = f'{{type="command",command={_toml(options.guard)}}}'
            config.append(f'hooks.PreToolUse=[{{matcher="Bash",hooks=[{hook}]}}]')
        return [
            *("codex", "exec", "--json"),
            *("--sandbox", "workspace-write" if options.sandbox == "own" else "danger-full-access"),
            *(word for value in config for word in ("-c", value)),
            *(["--dangerously-bypass-hook-trust"] if options.guard else []),  # or it is skipped
            *self.option_if_set("--model", options.model),
            *options.arguments,
            *self.option_if_set("resume", self.resume_id),
            "-",
        ]

    def on_event(self, event: Json) -> Iterator[str]:
        self.retry_cause = None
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
                self.retry_cause = classify(message)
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
        places = (self.options.scratch, self.paths().state[0]) if self.session_id else ()
        files = (file for place in places for file in place.glob("sessions/*/*/*/*.jsonl"))
        return [file for file in files if file.stem[-len(self.session_id) :] >= self.session_id]

    def _count(self, request: Json) -> None:
        model = str(request.get("model") or self.model)
        if request.get("thread_id") == self.session_id:
            self.model = model
        if self.session_id in (request.get("thread_id"), request.get("session_id")):
            self.tokens.add_request(request.get("response_id"), _usage(request.get("usage"), model))


def _usage(usage: object, model: str) -> Usage:
    read, written = int_at(usage, "cached_input_tokens"), int_at(usage, "cache_write_input_tokens")
    fresh = max(int_at(usage, "input_tokens") - read - written, 0)
    return Usage(fresh, written, int_at(usage, "output_tokens"), read, price="unknown", model=model)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads JSON's escapes, except surrogates
