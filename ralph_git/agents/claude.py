"""The adapter for Claude Code."""

import json
import sys
from collections.abc import Iterator

from ralph_git.agents.failures import classify
from ralph_git.agents.stream import Adapter, Json, SessionOptions, env_directory, int_at, number_at
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths

_TOOLS = "Bash,Read,Glob,Grep,WebFetch,WebSearch,Skill"  # acceptEdits allows the edit tools


class Claude(Adapter):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    login_hint = "Run `claude` once and log in, or set ANTHROPIC_API_KEY."
    reports_cost = True
    max_system_bytes = sys.maxsize
    # On Linux, its sandbox is bubblewrap too.
    own_sandbox_covers = "its shell commands" if sys.platform == "darwin" else ""

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._requests: dict[str, Usage] = {}
        self._resets_at: float | None = None

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(env_directory("CLAUDE_CONFIG_DIR", ".claude"),),
            settings=(
                *("settings.json", "settings.local.json", "CLAUDE.md", "hooks/", "plugins/"),
                *("agents/", "commands/", "rules/", "skills/"),
            ),
            private=("projects/", "shell-snapshots/", "session-env/"),
            project=(".claude/", ".mcp.json"),
        )

    def argv(self) -> list[str]:
        options = self.options
        settings = self.guard_hook_settings("PreToolUse", "Bash")
        if options.own_sandbox:
            settings["sandbox"] = {"enabled": True, "allowUnsandboxedCommands": False}
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",  # else output tokens are known only at the end
            *("--allowedTools", _TOOLS, "--permission-mode", "acceptEdits"),
            *([] if options.keep else ["--no-session-persistence"]),
            *self.option_if_set("--resume", self.resume_id),
            *self.option_if_set("--settings", settings and json.dumps(settings)),
            *self.option_if_set("--model", options.model),
            *self.option_if_set("--append-system-prompt-file", options.system_prompt),
            *self.option_if_set(
                "--max-budget-usd", options.dollars_left and options.dollars_left + self.total.cost
            ),
            *options.arguments,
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
                self._resets_at = number_at(limit, "resetsAt") or None
            case {"type": "result"}:
                self._on_result(event)

    def _describe(self, block: object) -> str:
        match block:
            case {"type": "tool_use", "name": tool, "input": arguments}:
                return self.record_call(tool, arguments)
            case {"type": "text", "text": str(text)}:
                return text
        return ""

    def _count(self, request: object, usage: object) -> None:
        """Record a request's usage. It is reported several times, with a growing output count."""
        seen = self._requests.get(str(request), Usage())
        self._requests[str(request)] = Usage(
            input=max(seen.input, int_at(usage, "input_tokens")),
            cache_write=max(seen.cache_write, int_at(usage, "cache_creation_input_tokens")),
            output=max(seen.output, int_at(usage, "output_tokens")),
            cache_read=max(seen.cache_read, int_at(usage, "cache_read_input_tokens")),
            price="unknown",
        )
        self.usage = sum(self._requests.values(), Usage())

    def _on_retry(self, event: Json) -> str:
        message = f"{event.get('error')} (HTTP {event.get('error_status')})"
        # It would retry a bad login for three minutes. One 401 may be a token that needs renewing.
        if int_at(event, "error_status") == 401 and int_at(event, "attempt") >= 2:
            self.failure, self.finished = Failure("login", message), True
        return f"retrying: {message}"

    def _on_result(self, event: Json) -> None:
        self.finished = True
        if total := _total(event):
            self.set_total(total)
        match event:
            case {"permission_denials": list(denials)}:
                self.denials = [_denied_call(denial) for denial in denials]
        message = str(event.get("result") or "")
        if event.get("subtype") == "error_max_budget_usd":
            self.failure = Failure("budget", "--max-cost is spent")
        elif event.get("is_error"):
            message = message or str(event.get("errors") or event.get("subtype"))
            self.failure = classify(message, int_at(event, "api_error_status"), self._resets_at)
        else:
            self.message = message


def _total(result: Json) -> Usage | None:
    """Sum the usage of all models, since `usage` leaves out subagents."""
    match result:
        case {"modelUsage": dict(models)} if models:
            parts = (
                Usage(
                    input=int_at(model, "inputTokens"),
                    cache_write=int_at(model, "cacheCreationInputTokens"),
                    output=int_at(model, "outputTokens"),
                    cache_read=int_at(model, "cacheReadInputTokens"),
                )
                for model in models.values()
            )
            return sum(parts, Usage(cost=number_at(result, "total_cost_usd")))
    return None


def _denied_call(denial: object) -> str:
    match denial:
        case {"tool_input": {"command": str(command)}}:
            return command
        case {"tool_name": str(tool)}:
            return tool
    return "a tool"
