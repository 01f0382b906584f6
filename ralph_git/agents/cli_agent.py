"""The Agent that runs a command-line program, and another while that one is unavailable."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec import structs

from ralph_git.agents import guard, registry
from ralph_git.agents.adapter import Adapter, SessionOptions
from ralph_git.agents.advice import advice
from ralph_git.agents.base import Agent, SessionRequest, SessionResult, StopCondition
from ralph_git.agents.monitor import SessionLimits, SessionMonitor
from ralph_git.agents.retry import Limits, LocalLimits, Retries
from ralph_git.config.settings import Settings
from ralph_git.events import EventBus, SessionStarted
from ralph_git.git.workspace import Workspace
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import Policy, Sandbox
from ralph_git.sandbox.process import Output, Shell

_FALLBACK_AFTER = 30.0  # seconds for which a CLI may retry by itself if there is a fallback
_HOST_HINT = "If the sandbox refused the model's host, add that with --allow-host."
_FAILURE_SPACING = (0.0, 2.0, 10.0)  # seconds between starts, by the failed sessions in a row


@dataclass
class ResumedSession:
    """What --session keep carries from one round to the next."""

    scratch: Path
    latest: Adapter | None = None


@dataclass
class CliAgent:
    agents: Mapping[str, Settings]  # by label; the first, and then any fallback
    events: EventBus
    variables: Mapping[str, str]  # for every session
    limits: Limits
    resumed: Mapping[str, ResumedSession]  # by label; empty unless sessions are kept
    _latest: str = ""  # the label of the agent that ran last
    _failed_starts: list[float] = field(default_factory=list)  # of the latest sessions

    @property
    def max_system_bytes(self) -> int:
        return registry.max_system_bytes(self._first)

    def run(
        self, request: SessionRequest, workspace: Workspace, should_stop: StopCondition
    ) -> SessionResult:
        start, max_wait = max(self._next_start(), time.time()), self._first.max_wait
        retries = Retries(self.agents, start, self.limits, max_wait, self.events.warn)
        result = retries.run(partial(self._attempt, workspace.shell), request, should_stop)
        has_failed = result.failure and result.failure.kind == "failed"
        self._failed_starts = [*self._failed_starts, start] if has_failed else []
        agents = result.agents or ((self._latest,) if self._latest else ())
        return result._replace(agents=agents, fallback_error=retries.fallback_error)

    @property
    def _first(self) -> Settings:
        return next(iter(self.agents.values()))

    def _next_start(self) -> float:
        """Space failing sessions out, or a passing fault would end the run within a second."""
        starts = self._failed_starts[-2:]
        return starts[-1] + _FAILURE_SPACING[len(starts)] if starts else 0

    def _attempt(
        self,
        shell: Shell,
        label: str,
        request: SessionRequest,
        should_stop: Callable[[Usage], Failure | None],
    ) -> SessionResult:
        settings, previous, self._latest = self.agents[label], self._latest, label
        if settings is not self._first:
            request = request._replace(model=settings.model)
        elif previous not in ("", label):
            self.events.info(f"trying {label} again")
        if not request.read_only:
            self.events.emit(SessionStarted(label))
        resumed = None if request.read_only else self.resumed.get(label)  # a reviewer starts fresh
        limits = SessionLimits(should_stop, self._max_retry_seconds())
        with nullcontext(resumed.scratch) if resumed else _scratch_directory() as scratch:
            adapter = make_adapter(
                settings, request, shell.sandbox, shell.directory, Path(scratch), resumed
            )
            monitor = SessionMonitor(adapter, request.prompt, settings, self.events, limits)
            request = request._replace(variables={**request.variables, **self.variables})
            result = _run_session(shell, settings, adapter, monitor, request)
        if resumed:
            resumed.latest = adapter
            if result.failure and result.failure.kind == "failed":  # the session may be the cause
                adapter.forget_session()
        return result._replace(agents=(label,))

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
        kept = agents if settings.session == "keep" else ()
        resumed = {
            label: ResumedSession(Path(stack.enter_context(_scratch_directory()))) for label in kept
        }
        yield CliAgent(agents, events, variables, limits or LocalLimits(events.warn), resumed)


def make_adapter(
    settings: Settings,
    request: SessionRequest,
    sandbox: Sandbox,
    directory: Path,
    scratch: Path,
    resumed: ResumedSession | None = None,
) -> Adapter:
    adapter, patterns = registry.adapter_for(settings), settings.dangerous_commands
    has_own = sandbox.kind == "agents-own" and adapter.own_sandbox_covers
    options = SessionOptions(
        scratch=scratch,
        directory=directory,
        model=request.model,
        arguments=settings.agent_args,
        command=settings.agent_cmd,
        system_prompt=request.system_prompt,
        guard=guard.hook_command(scratch, patterns) if patterns else "",
        dangerous_commands=patterns,
        sandbox="ours" if sandbox.kind == "bwrap" else "own" if has_own else "none",
        writable=(sandbox.top, *sandbox.writable),
        read_only=request.read_only,
        dollars_left=request.dollars_left,
        keep=resumed is not None,
        resumed=resumed.latest if resumed else None,
    )
    return adapter(options)


def agent_policy(settings: Settings, shell: Shell, scratch: Path) -> Policy:
    """Return what the sandbox lets a session of this agent access."""
    adapter = registry.adapter_for(settings)
    return Policy(
        network=adapter.needs_network or not settings.no_network,
        agent_paths=registry.agent_paths(settings),
        clouds=registry.provider(settings, shell.sandbox.top, shell.directory).clouds,
        may_use_keyring=adapter.may_use_keyring,
        scratch=scratch,
    )


def _run_session(
    shell: Shell,
    settings: Settings,
    adapter: Adapter,
    monitor: SessionMonitor,
    request: SessionRequest,
) -> SessionResult:
    policy = agent_policy(settings, shell, adapter.options.scratch)
    policy = policy._replace(read_only=request.read_only)
    variables = {**request.variables, **adapter.prepare()}

    def on_output(output: Output) -> None:
        monitor.on_output(output)
        shell.report_failed_writes(output.lines, policy)

    with request.log.open("ab") as log:
        status = shell.run(
            adapter.argv(), policy, log, on_output, monitor.should_stop, variables, request.prompt
        )
    result = monitor.result(status)
    adapter.clean_up()
    if not (failure := result.failure) or failure.kind in ("budget", "interrupted"):
        return result
    causes = shell.explain(f"{failure.message}\n{monitor.stderr}", policy, failure.kind == "login")
    if shell.sandbox.allowed_hosts and not result.usage.tokens and "401" not in failure.message:
        causes += [_HOST_HINT] if failure.kind in ("login", "transient") else []
    hint = " ".join(filter(None, [*causes, advice(type(adapter), failure.kind)]))
    return result._replace(failure=structs.replace(failure, hint=hint))


def _scratch_directory() -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(prefix="ralph-", ignore_cleanup_errors=True)
