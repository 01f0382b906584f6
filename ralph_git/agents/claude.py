"""The adapter for Claude Code."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from ralph_git.agents import claude_permissions
from ralph_git.agents.adapter import (
    Adapter,
    SessionOptions,
    describe_call,
    is_report,
    option_if_set,
)
from ralph_git.agents.cli_settings import AgentConfig, read_settings
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import CLAUDE_CLOUDS, Provider, chosen_clouds, make_provider
from ralph_git.agents.stream import Json, int_at, number_at, object_at
from ralph_git.model.session import Failure, FailureKind, Usage
from ralph_git.sandbox.policy import AgentPaths, env_directory

_HOSTS = ("api.anthropic.com", "platform.claude.com")  # the second renews a login
_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
# The `error` of an assistant event, for a wording that is not known.
_ERROR_KINDS: dict[str, FailureKind] = {
    "authentication_failed": "login",
    "cloud_credential_error": "login",
    "billing_error": "billing",
    "model_not_found": "config",
    "account_on_hold": "config",
    "server_error": "transient",
    "overloaded": "transient",
}


class Claude(Adapter):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    login_hint = "Run `claude` once and log in, or set ANTHROPIC_API_KEY."
    key_variables = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
    reports_cost = reports_on_interrupt = True
    max_system_bytes = sys.maxsize
    # On Linux, its sandbox is bubblewrap too.
    own_sandbox_covers = (
        "its shell commands, which reach only the hosts in its sandbox.network.allowedDomains"
        if sys.platform == "darwin"
        else ""
    )

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._resets_at: float | None = None
        self._error_kind: FailureKind = "failed"
        self._denied: dict[str, str] = {}
        self._latest_request: object = None
        self._users_sessions: set[str] = set()  # which `-- --resume ID` could go on with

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

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        given = (
            claude_permissions.source(each, config.directories[-1])
            for each in config.values_of("--settings")
        )
        sources = (
            Claude.paths().state[0] / "settings.json",
            *config.project_files(".claude/settings.json", ".claude/settings.local.json"),
            *given,
            *(directory / "managed-settings.json" for directory in _MANAGED),
        )
        variables = {**config.variables, **object_at(read_settings(sources), "env")}
        clouds = chosen_clouds(variables, CLAUDE_CLOUDS)
        return make_provider(variables, r"ANTHROPIC_\w*BASE_URL", _HOSTS, clouds)

    def argv(self) -> list[str]:
        """Build the command. The session is saved, since only its files have subagents' output."""
        options = self.options
        settings, arguments = claude_permissions.settings_and_arguments(options)
        # Otherwise a resumed session keeps the system prompt that it began with.
        snapshot = options.keep and options.system_prompt and "off"
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",  # else output tokens are known only at the end
            *claude_permissions.flags(options),
            *("--settings", json.dumps(settings)),
            *option_if_set("--resume", self.resume_id),
            *option_if_set("--model", options.model),
            *option_if_set("--append-system-prompt-file", options.system_prompt),
            *option_if_set("--system-prompt-snapshot", snapshot),
            *option_if_set("--max-budget-usd", self._max_dollars()),
            *arguments,
        ]

    def prepare(self) -> dict[str, str]:
        if self.options.sandbox != "ours":
            saved = self.paths().state[0].glob("projects/*/*.jsonl")
            self._users_sessions = {file.stem for file in saved} - {self.resume_id}
        variables = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
        if self.options.sandbox == "ours" and os.geteuid() == 0:
            variables["IS_SANDBOX"] = "1"  # or root may not use bypassPermissions
        return variables

    def clean_up(self) -> None:
        if self.options.keep:
            return
        for file in self._session_files(".jsonl"):
            shutil.rmtree(file.with_suffix(""), ignore_errors=True)
            file.unlink(missing_ok=True)

    def poll(self) -> None:
        for record in self.session_file.read_new(self._session_files("/subagents/**/*.jsonl")):
            match record:
                case {"type": "assistant", "message": dict(message)}:
                    self._count(message.get("id"), message)

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)} as message}:
                self._count(message.get("id"), message)
                self._error_kind = _ERROR_KINDS.get(str(event.get("error")), "failed")
                yield from filter(None, map(self._describe, blocks))
            case {"type": "stream_event", "event": dict(part)}:
                self._on_stream(part, event.get("api_message_id"))
            case {"type": "system"}:
                yield from self._on_system(event)
            case {"rate_limit_info": {"status": "rejected"} as limit}:
                self._resets_at = number_at(limit, "resetsAt") or None
            case {"type": "result"}:
                self._on_result(event)

    def _session_files(self, pattern: str) -> list[Path]:
        if not self.session_id or self.session_id in self._users_sessions:
            return []
        return list(self.transcript_directory.glob(f"projects/*/{self.session_id}{pattern}"))

    def _max_dollars(self) -> float | None:
        """Return its own cost limit, in which a resumed session's earlier rounds count."""
        left, earlier = self.options.dollars_left, self.tokens.running_total
        return left + earlier.cost if left and earlier else None

    def _on_stream(self, part: Json, request: object) -> None:
        self.retrying = None
        match part:
            case {"type": "message_start", "message": {"id": started}}:
                self._latest_request = started
            case {"type": "message_delta"}:
                self._count(request or self._latest_request, part)

    def _describe(self, block: object) -> str:
        match block:
            case {"type": "tool_use", "name": tool, "input": arguments}:
                return self.record_call(tool, arguments)
            case {"type": "text", "text": str(text)}:
                return text
        return ""

    def _count(self, request: object, message: Json) -> None:
        self.retrying = None
        usage = Usage(
            input=int_at(message, "usage", "input_tokens"),
            cache_write=int_at(message, "usage", "cache_creation_input_tokens"),
            output=int_at(message, "usage", "output_tokens"),
            cache_read=int_at(message, "usage", "cache_read_input_tokens"),
            price="unknown",
            model=str(message.get("model") or self.model),
        )
        self.tokens.add_request(request, usage)

    def _on_system(self, event: Json) -> Iterator[str]:
        match event:
            case {"subtype": "init", "model": str(model)}:  # begins each turn
                self.model, self.finished = model, False
                self.session_id = re.sub(r"[^\w-]", "", str(event.get("session_id") or ""))
            case {"subtype": "background_tasks_changed", "tasks": list(tasks)}:
                self.background = {"command" if _is_command(task) else "agent" for task in tasks}
            case {"subtype": "api_retry"}:
                yield self._on_retry(event)

    def _on_retry(self, event: Json) -> str:
        status = int_at(event, "error_status")
        message = f"{event.get('error')} (HTTP {status})" if status else "the connection failed"
        self.record_retry(cause := classify(message, status))
        # It would retry a bad login for three minutes. One 401 may be a token that needs renewing.
        if status == 401 and int_at(event, "attempt") >= 2:
            self.failure, self.finished, self.background = cause, True, set()
        return f"retrying: {message}"

    def _on_result(self, event: Json) -> None:
        if total := _total(event):
            self.tokens.set_running_total(total)
        self._record_denials(event.get("permission_denials"))
        if str(event.get("terminal_reason")).startswith("aborted"):  # it was interrupted
            return
        self.finished, self.retrying, self.failure = True, None, self._failure_in(event)
        message = str(event.get("result") or "")
        # After its report, it may still remark that a background command has ended.
        if not self.failure and (is_report(message) or not is_report(self.message)):
            self.message = message

    def _failure_in(self, result: Json) -> Failure | None:
        if result.get("subtype") == "error_max_budget_usd":
            return Failure("budget", "--max-cost is spent")
        if not result.get("is_error"):
            return None
        message = str(result.get("result") or result.get("errors") or result.get("subtype"))
        failure = classify(message, int_at(result, "api_error_status"), self._resets_at)
        is_unknown = failure.kind == "failed"
        return structs.replace(failure, kind=self._error_kind) if is_unknown else failure

    def _record_denials(self, denials: object) -> None:
        for denial in denials if isinstance(denials, list) else ():
            match denial:
                case {"tool_name": tool}:
                    call = describe_call(tool, denial.get("tool_input")).removeprefix("$ ")
                    self._denied[str(denial.get("tool_use_id") or len(self._denied))] = call
        self.denials = list(self._denied.values())


def _is_command(task: object) -> bool:
    return isinstance(task, dict) and task.get("task_type") == "local_bash"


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
