"""OpenAI's Codex CLI."""

import json
import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta

from ralph_git.agents.base import Agent, Json, classify, count, directory
from ralph_git.agents.sandbox import Home
from ralph_git.rounds import Usage


class Codex(Agent):
    name = "codex"
    package = "@openai/codex"
    login = "Run `codex login`, or set CODEX_API_KEY."
    max_system_bytes = 60_000  # it goes through one argument
    confines = "what its commands write"

    @staticmethod
    def home() -> Home:
        return Home(
            state=(directory("CODEX_HOME", ".codex"),),
            settings=("config.toml", "hooks.json", "AGENTS.md", "rules/", "plugins/", "skills/"),
            private=("sessions/", "shell_snapshots/"),
            project=(".codex/", ".agents/"),
        )

    def argv(self) -> list[str]:
        """Not --ephemeral: only its session file has the tokens before the end."""
        launch = self.launch
        config = ['approval_policy="never"', "features.memories=false"]
        if launch.own_sandbox:
            config.append("sandbox_workspace_write.network_access=true")  # even loopback needs it
        if launch.system:
            config.append(f"developer_instructions={_toml(launch.system.read_text('utf-8'))}")
        if launch.guard:
            hook = f'{{type="command",command={_toml(shlex.join(launch.guard))}}}'
            config.append(f'hooks.PreToolUse=[{{matcher="Bash",hooks=[{hook}]}}]')
        return [
            *("codex", "exec", "--json"),
            *("--sandbox", "workspace-write" if launch.own_sandbox else "danger-full-access"),
            *(word for value in config for word in ("-c", value)),
            *(["--dangerously-bypass-hook-trust"] if launch.guard else []),  # or it is skipped
            *self.option("--model", launch.model),
            *launch.arguments,
            *self.option("resume", self.resumes),
            "-",
        ]

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self.session_id = re.sub(r"[^\w-]", "", thread)
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                yield self.called("shell", item)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.message = text
                yield text
            case {"type": "item.completed", "item": {"type": "file_change" | "mcp_tool_call" as t}}:
                yield self.called(t, None)
            case {"type": "error", "message": str(words)}:
                self.stuck_on = classify(words)
                yield words
            case {"type": "turn.completed"}:
                self.set_total(_usage(event.get("usage")))
                self.finished = True
            case {"type": "turn.failed", "error": {"message": str(words)}}:
                self.fault, self.finished = classify(words, until=_reset_time(words)), True

    def read_errors(self, lines: str) -> None:
        for reason in re.findall(r"Command blocked by PreToolUse hook: (.*)", lines):
            self.calls += 1
            self.denials.append(reason)

    def poll(self) -> None:
        if not self.session_id:
            return
        places = (self.launch.scratch, self.home().state[0])
        pattern = f"sessions/*/*/*/*{self.session_id}.jsonl"
        for record in self.on_disk.news(p for place in places for p in place.glob(pattern)):
            match record:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    self.model = model
                case {"payload": {"turn_token_usage": usage}} if not self.finished:
                    self.usage = _usage(usage)


def _usage(usage: object) -> Usage:
    read, written = count(usage, "cached_input_tokens"), count(usage, "cache_write_input_tokens")
    fresh = max(count(usage, "input_tokens") - read - written, 0)
    return Usage(fresh, written, count(usage, "output_tokens"), read, price="unknown")


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML reads JSON's escapes, but for surrogates


def _reset_time(words: str) -> float | None:
    """From "try again at 4:08 PM" or "at Dec 28th, 2026 4:08 PM", in local time."""
    match = re.search(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", words)
    if not match:
        return None
    day = f"{match[1]} {match[2]}" if match[1] else f"{datetime.now():%b %d %Y}"
    try:
        moment = datetime.strptime(f"{day} {match[3]}", "%b %d %Y %I:%M %p")
    except ValueError:
        return None
    return (moment + timedelta(minutes=1)).timestamp()  # the seconds are not told
