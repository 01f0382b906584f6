"""The adapter for OpenAI's Codex CLI."""

import json
import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta

from ralph_git.agents.failures import classify
from ralph_git.agents.stream import Adapter, Json, env_directory, int_at
from ralph_git.model.session import Usage
from ralph_git.sandbox.policy import AgentPaths


class Codex(Adapter):
    name = "codex"
    package = "@openai/codex"
    login_hint = "Run `codex login`, or set CODEX_API_KEY."
    max_system_bytes = 60_000  # it is passed as one argument
    own_sandbox_covers = "what its commands write"

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(env_directory("CODEX_HOME", ".codex"),),
            settings=("config.toml", "hooks.json", "AGENTS.md", "rules/", "plugins/", "skills/"),
            private=("sessions/", "shell_snapshots/"),
            project=(".codex/", ".agents/"),
        )

    def argv(self) -> list[str]:
        """Build the command, without --ephemeral: only the session file has usage in mid-turn."""
        options = self.options
        config = ['approval_policy="never"', "features.memories=false"]
        if options.own_sandbox:
            config.append("sandbox_workspace_write.network_access=true")  # even loopback needs it
        if options.system_prompt:
            instructions = options.system_prompt.read_text("utf-8")
            config.append(f"developer_instructions={_toml(instructions)}")
        if options.guard:
            hook = f'{{type="command",command={_toml(shlex.join(options.guard))}}}'
            config.append(f'hooks.PreToolUse=[{{matcher="Bash",hooks=[{hook}]}}]')
        return [
            *("codex", "exec", "--json"),
            *("--sandbox", "workspace-write" if options.own_sandbox else "danger-full-access"),
            *(word for value in config for word in ("-c", value)),
            *(["--dangerously-bypass-hook-trust"] if options.guard else []),  # or it is skipped
            *self.option_if_set("--model", options.model),
            *options.arguments,
            *self.option_if_set("resume", self.resume_id),
            "-",
        ]

    def on_event(self, event: Json) -> Iterator[str]:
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
            case {"type": "error", "message": str(message)}:
                self.retry_cause = classify(message)
                yield message
            case {"type": "turn.completed"}:
                self.set_total(_usage(event.get("usage")))
                self.finished = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.failure, self.finished = classify(message, until=_reset_time(message)), True

    def read_stderr(self, lines: str) -> None:
        for reason in re.findall(r"Command blocked by PreToolUse hook: (.*)", lines):
            self.tool_calls += 1
            self.denials.append(reason)

    def poll(self) -> None:
        if not self.session_id:
            return
        places = (self.options.scratch, self.paths().state[0])
        pattern = f"sessions/*/*/*/*{self.session_id}.jsonl"
        files = (file for place in places for file in place.glob(pattern))
        for record in self.session_file.read_new(files):
            match record:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    self.model = model
                case {"payload": {"turn_token_usage": usage}} if not self.finished:
                    self.usage = _usage(usage)


def _usage(usage: object) -> Usage:
    read, written = int_at(usage, "cached_input_tokens"), int_at(usage, "cache_write_input_tokens")
    fresh = max(int_at(usage, "input_tokens") - read - written, 0)
    return Usage(fresh, written, int_at(usage, "output_tokens"), read, price="unknown")


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads JSON's escapes, except surrogates


def _reset_time(message: str) -> float | None:
    """Parse "try again at 4:08 PM" or "at Dec 28th, 2026 4:08 PM", which are in local time."""
    match = re.search(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", message)
    if not match:
        return None
    day = f"{match[1]} {match[2]}" if match[1] else f"{datetime.now():%b %d %Y}"
    try:
        moment = datetime.strptime(f"{day} {match[3]}", "%b %d %Y %I:%M %p")
    except ValueError:
        return None
    return (moment + timedelta(minutes=1)).timestamp()  # the message has no seconds
