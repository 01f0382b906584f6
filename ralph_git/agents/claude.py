"""Claude Code."""

import json
import sys
from collections.abc import Iterator

from ralph_git.agents.base import Agent, Json, Launch, amount, classify, count, directory
from ralph_git.agents.sandbox import Home
from ralph_git.rounds import Fault, Usage

_TOOLS = "Bash,Read,Glob,Grep,WebFetch,WebSearch,Skill"  # edits are allowed by the mode


class Claude(Agent):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    login = "Run `claude` once and log in, or set ANTHROPIC_API_KEY."
    reports_cost = True
    max_system_bytes = sys.maxsize
    # On Linux, its sandbox is bubblewrap too.
    confines = "its shell commands" if sys.platform == "darwin" else ""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._requests: dict[str, Usage] = {}
        self._resets_at: float | None = None

    @staticmethod
    def home() -> Home:
        return Home(
            state=(directory("CLAUDE_CONFIG_DIR", ".claude"),),
            settings=(
                *("settings.json", "settings.local.json", "CLAUDE.md", "hooks/", "plugins/"),
                *("agents/", "commands/", "rules/", "skills/"),
            ),
            private=("projects/", "shell-snapshots/", "session-env/"),
            project=(".claude/", ".mcp.json"),
        )

    def argv(self) -> list[str]:
        launch = self.launch
        settings = self.hooks("PreToolUse", "Bash")
        if launch.own_sandbox:
            settings["sandbox"] = {"enabled": True, "allowUnsandboxedCommands": False}
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",  # else output tokens are known only at the end
            *("--allowedTools", _TOOLS, "--permission-mode", "acceptEdits"),
            *([] if launch.keep else ["--no-session-persistence"]),
            *self.option("--resume", self.resumes),
            *self.option("--settings", settings and json.dumps(settings)),
            *self.option("--model", launch.model),
            *self.option("--append-system-prompt-file", launch.system),
            *self.option(
                "--max-budget-usd", launch.dollars_left and launch.dollars_left + self.total.cost
            ),
            *launch.arguments,
        ]

    def prepare(self) -> dict[str, str]:
        return {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)} as message}:
                self._count(message.get("id"), message.get("usage"))
                yield from filter(None, map(self._describe, blocks))
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                self._count(event.get("api_message_id"), usage)
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model, self.session_id = model, str(event.get("session_id") or "")
            case {"type": "system", "subtype": "api_retry"}:
                yield self._on_retry(event)
            case {"rate_limit_info": {"status": "rejected"} as limit}:
                self._resets_at = amount(limit, "resetsAt") or None
            case {"type": "result"}:
                self._on_result(event)

    def _describe(self, block: object) -> str:
        match block:
            case {"type": "tool_use", "name": tool, "input": arguments}:
                return self.called(tool, arguments)
            case {"type": "text", "text": str(text)}:
                return text
        return ""

    def _count(self, request: object, usage: object) -> None:
        """A request's usage comes several times, and its output count grows."""
        seen = self._requests.get(str(request), Usage())
        self._requests[str(request)] = Usage(
            input=max(seen.input, count(usage, "input_tokens")),
            cache_write=max(seen.cache_write, count(usage, "cache_creation_input_tokens")),
            output=max(seen.output, count(usage, "output_tokens")),
            cache_read=max(seen.cache_read, count(usage, "cache_read_input_tokens")),
            price="unknown",
        )
        self.usage = sum(self._requests.values(), Usage())

    def _on_retry(self, event: Json) -> str:
        words = f"{event.get('error')} (HTTP {event.get('error_status')})"
        # It would retry a bad login for three minutes. One 401 may be a token that needs renewing.
        if count(event, "error_status") == 401 and count(event, "attempt") >= 2:
            self.fault, self.finished = Fault("login", words), True
        return f"retrying: {words}"

    def _on_result(self, event: Json) -> None:
        self.finished = True
        if total := _total(event):
            self.set_total(total)
        match event:
            case {"permission_denials": list(denials)}:
                self.denials = [_denied(denial) for denial in denials]
        words = str(event.get("result") or "")
        if event.get("subtype") == "error_max_budget_usd":
            self.fault = Fault("budget", "--max-cost is spent")
        elif event.get("is_error"):
            words = words or str(event.get("errors") or event.get("subtype"))
            self.fault = classify(words, count(event, "api_error_status"), self._resets_at)
        else:
            self.message = words


def _total(result: Json) -> Usage | None:
    """By model, since `usage` leaves out what its subagents spent."""
    match result:
        case {"modelUsage": dict(models)} if models:
            parts = (
                Usage(
                    input=count(model, "inputTokens"),
                    cache_write=count(model, "cacheCreationInputTokens"),
                    output=count(model, "outputTokens"),
                    cache_read=count(model, "cacheReadInputTokens"),
                )
                for model in models.values()
            )
            return sum(parts, Usage(cost=amount(result, "total_cost_usd")))
    return None


def _denied(denial: object) -> str:
    match denial:
        case {"tool_input": {"command": str(command)}}:
            return command
        case {"tool_name": str(tool)}:
            return tool
    return "a tool"
