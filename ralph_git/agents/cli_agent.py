"""The Agent that runs a command-line program, and another while that one is unavailable."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from ralph_git.agents import registry
from ralph_git.agents.base import Agent, SessionRequest, SessionResult, StopCondition
from ralph_git.agents.cli_session import SessionDirectory, agent_policy, make_adapter, run_session
from ralph_git.agents.limits import Limits, LocalLimits
from ralph_git.agents.monitor import SessionLimits, SessionMonitor
from ralph_git.agents.retry import Retries
from ralph_git.config.settings import Settings
from ralph_git.events import EventBus, SessionStarted
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Shell
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.workspace.workspace import Workspace

_FALLBACK_AFTER = 30.0  # seconds for which a CLI may retry by itself if there is a fallback
_FAILURE_SPACING = (2.0, 10.0)  # seconds between starts, after one failed session and after more


@dataclass
class CliAgent:
    agents: Mapping[str, Settings]  # by label; the first, and then any fallback
    events: EventBus
    variables: Mapping[str, str]  # for every session
    limits: Limits
    at_end: ExitStack
    _kept: dict[str, SessionDirectory] = field(default_factory=dict)  # by label
    _policies: dict[str, Policy] = field(default_factory=dict)
    _latest: str = ""  # the label of the agent that ran last
    _failed_starts: list[float] = field(default_factory=list)  # of the latest sessions in a row

    @property
    def max_system_bytes(self) -> int:
        return registry.max_system_bytes(self._first)

    def run(
        self, request: SessionRequest, workspace: Workspace, should_stop: StopCondition
    ) -> SessionResult:
        shell, start = workspace.shell, self._next_start()
        if not self._policies:  # once, so that no session can give a later one more
            self._policies = {name: agent_policy(s, shell) for name, s in self.agents.items()}
        request = request._replace(variables={**request.variables, **self.variables})
        retries = Retries(self.agents, start, self.limits, self._first.max_wait, self.events.warn)
        result = retries.run(partial(self._attempt, shell), request, should_stop)
        self._failed_starts = [*self._failed_starts, start] if _has_failed(result) else []
        agents = result.agents or ((self._latest,) if self._latest else ())
        return result._replace(agents=agents, fallback_error=retries.fallback_error)

    @property
    def _first(self) -> Settings:
        return next(iter(self.agents.values()))

    def _next_start(self) -> float:
        """Space failing sessions out, or a brief fault would end the run within a second."""
        starts = self._failed_starts[-2:]
        return max(starts[-1] + _FAILURE_SPACING[len(starts) - 1] if starts else 0, time.time())

    def _attempt(
        self,
        shell: Shell,
        label: str,
        request: SessionRequest,
        should_stop: Callable[[Usage], Failure | None],
    ) -> SessionResult:
        settings = self.agents[label]
        self._announce(label, request)
        if settings is not self._first:
            request = request._replace(model=settings.model)
        limits = SessionLimits(should_stop, self._max_retry_seconds())
        with self._directory(shell, label, request) as scratch:
            adapter = make_adapter(settings, request, shell.sandbox, shell.directory, scratch)
            monitor = SessionMonitor(adapter, request.prompt, settings, self.events, limits)
            result = run_session(shell, self._policies[label], adapter, monitor, request)
        if _has_failed(result):  # the session itself may be the cause
            adapter.forget_session()
        scratch.latest = adapter
        return result._replace(agents=(label,))

    @contextmanager
    def _directory(
        self, shell: Shell, label: str, request: SessionRequest
    ) -> Iterator[SessionDirectory]:
        if self._first.session != "keep" or request.role != "round":  # a review starts fresh
            with scratch_directory(shell.env_marker) as path:
                yield SessionDirectory(path)
            return
        if label not in self._kept:
            path = self.at_end.enter_context(scratch_directory(shell.env_marker))
            self._kept[label] = SessionDirectory(path, is_kept=True)
        yield self._kept[label]

    def _announce(self, label: str, request: SessionRequest) -> None:
        previous, self._latest = self._latest, label
        if self.agents[label] is self._first and previous not in ("", label):
            self.events.info(f"trying {label} again")
        if request.role == "round":
            self.events.emit(SessionStarted(label))

    def _max_retry_seconds(self) -> float:
        if len(self.agents) > 1:
            return _FALLBACK_AFTER
        return max(min(self._first.idle_timeout, self._first.max_wait), _FALLBACK_AFTER)


@contextmanager
def open_agent(
    settings: Settings, events: EventBus, variables: Mapping[str, str], limits: Limits | None = None
) -> Iterator[Agent]:
    agents = {registry.label(each): each for each in registry.with_fallback(settings)}
    with ExitStack() as stack:
        yield CliAgent(agents, events, variables, limits or LocalLimits(events.warn), stack)


def _has_failed(result: SessionResult) -> bool:
    return result.failure is not None and result.failure.kind == "failed"
