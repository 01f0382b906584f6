"""The adapter for opencode."""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ralph_git.agents.adapter import Adapter, SessionOptions, option_if_set
from ralph_git.agents.cli_settings import AgentConfig, Variables, read_settings
from ralph_git.agents.failures import classify
from ralph_git.agents.guard import REFUSAL
from ralph_git.agents.providers import Provider, combined, make_provider
from ralph_git.agents.stream import Json, int_at, number_at, object_at
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths, Cloud, env_directory
from ralph_git.templates import render
from ralph_git.text import parse_json

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_PLUGIN_LOG = "plugin.jsonl"
# By a model's prefix. Later hosts renew a login.
_HOSTS = {
    "anthropic": ("api.anthropic.com",),
    "openai": ("api.openai.com", "chatgpt.com", "auth.openai.com"),
    "google": ("generativelanguage.googleapis.com",),
    "opencode": ("opencode.ai",),
    "opencode-go": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "github-copilot": ("api.githubcopilot.com",),
    "deepseek": ("api.deepseek.com",),
    "xai": ("api.x.ai", "auth.x.ai"),
    "groq": ("api.groq.com",),
    "mistral": ("api.mistral.ai",),
}
_CLOUDS: dict[str, Cloud] = {
    "amazon-bedrock": "aws",
    "google-vertex": "gcloud",
    "google-vertex-anthropic": "gcloud",
    "azure": "azure",
    "azure-cognitive-services": "azure",
}


class Opencode(Adapter):
    name = "opencode"
    package = "opencode-ai"
    login_hint = "Run `opencode auth login`."
    reports_cost = True
    max_system_bytes = sys.maxsize

    def __init__(self, options: SessionOptions) -> None:
        super().__init__(options)
        self._busy_sessions: set[str] = set()
        self._error: Json = {}
        self._logged_errors: dict[str, str] = {}  # by their reference
        self._has_subagents = self._has_plugin = False

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths(
            state=(
                env_directory("XDG_CONFIG_HOME", ".config") / "opencode",
                env_directory("XDG_DATA_HOME", ".local/share") / "opencode",
                env_directory("XDG_STATE_HOME", ".local/state") / "opencode",
            ),
            # It fails where it can neither find nor write a .gitignore. "/" is the whole directory.
            settings=(".gitignore", "/"),
            project=(
                ".opencode/.gitignore",
                ".opencode/",
                ".agents/",
                "opencode.json",
                "opencode.jsonc",
            ),
        )

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        names, variables = ("opencode.json", "opencode.jsonc"), config.variables
        sources = (
            *(Opencode.paths().state[0] / name for name in names),
            Path(variables.get("OPENCODE_CONFIG", "")),
            *config.project_files(*names, *(f".opencode/{name}" for name in names)),
            variables.get(_CONFIG, ""),
        )
        settings = read_settings(sources)
        agents = (object_at(settings, "agent", name) for name in object_at(settings, "agent"))
        models = [*config.models, *config.values_of("-m", "--model"), settings.get("small_model")]
        models += [each.get("model") for each in (settings, *agents)]
        prefixes = [str(model).partition("/")[0] for model in models if model]
        found = [_provider(prefix, settings, variables) for prefix in prefixes]
        return combined([*found, Provider(("models.opencode.ai",))])

    def argv(self) -> list[str]:
        return [
            *("opencode", "run", "--format", "json", "--auto"),
            *("--title", "round"),  # or it asks the model for one
            *("--print-logs", "--log-level", "ERROR"),  # some errors have their cause only there
            *option_if_set("--model", self.options.model),
            *option_if_set("--session", self.resume_id),
            *self.options.arguments,
        ]

    def prepare(self) -> dict[str, str]:
        config = parse_json(os.environ.get(_CONFIG) or "{}", _CONFIG) | {"snapshot": False}
        if self.options.system_prompt:
            config.setdefault("instructions", []).append(str(self.options.system_prompt))
        plugin, log = (self.options.scratch / name for name in ("plugin.js", _PLUGIN_LOG))
        plugin.write_text(render("opencode-plugin.js.j2", guard=self.options.guard, log=str(log)))
        config.setdefault("plugin", []).append(plugin.as_uri())
        return {_CONFIG: json.dumps(config)}

    def on_event(self, event: Json) -> Iterator[str]:
        match event:
            case {"type": "step_start"}:  # also after an error, if compacting the context fixes it
                self.message, self.finished, self._error = "", False, {}
                self.session_id, self.retrying = str(event.get("sessionID") or ""), None
            case {"type": "text", "part": {"text": str(text)}}:
                self.message = text
                yield text
            case {"type": "tool_use", "part": {"tool": tool, "state": dict(state)}}:
                yield (call := self.record_call(tool, state.get("input")))
                self._has_subagents |= tool == "task"
                error = str(state.get("error"))
                if "rule which prevents" in error or REFUSAL in error:
                    self.denials.append(call.removeprefix("$ "))
            case {"type": "step_finish", "part": dict(step)}:
                self._count(step)
                self.finished = step.get("reason") == "stop"
            case {"type": "error", "error": dict(error)}:
                self._error, self.finished = self._error or error, True

    def read_stderr(self, lines: str) -> None:
        self._logged_errors |= re.findall(r'ref=(\w+) error="([^"]{1,500})', lines)

    def failure_at_exit(self, status: int, stderr: str) -> Failure | None:
        if not self._error:
            return super().failure_at_exit(status, stderr)
        logged = self._logged_errors.get(str(object_at(self._error, "data").get("ref")))
        return classify(logged) if logged else _failure(self._error)

    def poll(self) -> None:
        """Read our plugin's log, which has all sessions' steps and whether they are at work."""
        for record in self.session_file.read_new([self.options.scratch / _PLUGIN_LOG]):
            self._has_plugin = True
            match record:
                case {"part": dict(step)}:
                    self._count(step)
                case {"sessionID": str(session), "status": {"type": "idle"}}:
                    self._busy_sessions.discard(session)
                case {"status": {"type": "retry", "message": str(message)} as retry}:
                    self.record_retry(_retry_cause(message, number_at(retry, "next") / 1000))
                case {"sessionID": str(session)}:
                    self._busy_sessions.add(session)
        self.background = {"agent"} if self._busy_sessions else set()

    @property
    def misses_tokens(self) -> bool:
        return not self.finished or (self._has_subagents and not self._has_plugin)

    def _count(self, step: Json) -> None:
        self.retrying = None
        self.tokens.add_request(step.get("id") or self.tokens.requests, _usage(step))


def _provider(prefix: str, settings: Json, variables: Variables) -> Provider:
    variables = {**variables, **object_at(settings, "provider", prefix, "options")}
    urls = f"baseURL|{re.escape(prefix.upper())}_BASE_URL"
    clouds = [_CLOUDS[prefix]] if prefix in _CLOUDS else []
    return make_provider(variables, urls, _HOSTS.get(prefix, ()), clouds)


def _usage(step: Json) -> Usage:
    return Usage(
        input=int_at(step, "tokens", "input"),
        cache_write=int_at(step, "tokens", "cache", "write"),
        output=int_at(step, "tokens", "output") + int_at(step, "tokens", "reasoning"),
        cache_read=int_at(step, "tokens", "cache", "read"),
        cost=number_at(step, "cost"),
    )


def _retry_cause(message: str, next_try: float) -> Failure:
    """Classify a retry, which has no status. Only a limit makes it wait for long."""
    if next_try > time.time() + 60:
        return classify(message, 429, next_try)
    cause = classify(message)
    return cause if cause.kind == "limit" else Failure("transient", cause.message)


def _failure(error: Json) -> Failure:
    data = object_at(error, "data")
    message, until = str(data.get("message") or error.get("name")), None
    match data:
        case {"responseHeaders": {"retry-after": str(seconds)}} if seconds.isdecimal():
            until = time.time() + int(seconds)
    status = 401 if error.get("name") == "ProviderAuthError" else int_at(data, "statusCode")
    return classify(message, status, until, str(data.get("responseBody") or ""))
