"""The Agent that runs a command-line program, through its adapter."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ralph_git.agents import registry
from ralph_git.agents.base import Agent, SessionRequest, SessionResult, StopCondition
from ralph_git.agents.monitor import SessionMonitor
from ralph_git.agents.retry import Pause, run_with_retries
from ralph_git.agents.stream import Adapter, SessionOptions
from ralph_git.config.settings import Settings
from ralph_git.events import EventBus
from ralph_git.git.workspace import Workspace
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import Policy, Sandbox
from ralph_git.sandbox.process import Shell


@dataclass
class ResumedSession:
    """What --session keep carries from one round to the next."""

    scratch: Path
    latest: Adapter | None = None


@dataclass(frozen=True)
class CliAgent:
    settings: Settings
    events: EventBus
    variables: Mapping[str, str]  # for every session
    pause: Pause
    resumed: ResumedSession | None = None

    @property
    def max_system_bytes(self) -> int:
        return registry.adapter_for(self.settings).max_system_bytes

    def run(
        self, request: SessionRequest, workspace: Workspace, should_stop: StopCondition
    ) -> SessionResult:
        attempt, max_wait = partial(self._attempt, workspace.shell), self.settings.max_wait
        return run_with_retries(
            attempt, request, should_stop, max_wait, self.pause, self.events.warn
        )

    def _attempt(
        self, shell: Shell, request: SessionRequest, should_stop: Callable[[Usage], Failure | None]
    ) -> SessionResult:
        resumed = None if request.read_only else self.resumed  # a reviewer must start fresh
        with nullcontext(resumed.scratch) if resumed else _scratch_directory() as scratch:
            adapter = make_adapter(self.settings, request, shell.sandbox, Path(scratch), resumed)
            monitor = SessionMonitor(
                adapter, request.prompt, self.settings, self.events, should_stop
            )
            with request.log.open("ab") as log:
                status = shell.run(
                    adapter.argv(),
                    self._policy(adapter, request),
                    log,
                    monitor.on_output,
                    monitor.should_stop,
                    {**request.variables, **self.variables, **adapter.prepare()},
                    stdin=request.prompt,
                )
            result = monitor.result(status)
        if resumed:  # the session itself may be what failed, so a failed one is not resumed
            resumed.latest = None if result.failure and result.failure.kind == "failed" else adapter
        return result

    def _policy(self, adapter: Adapter, request: SessionRequest) -> Policy:
        return Policy(
            is_agent=True,
            network=adapter.needs_network or not self.settings.no_network,
            read_only=request.read_only,
            agent_paths=registry.agent_paths(self.settings),
            scratch=adapter.options.scratch,
        )


@contextmanager
def open_agent(
    settings: Settings, events: EventBus, variables: Mapping[str, str], pause: Pause | None = None
) -> Iterator[Agent]:
    with _scratch_directory() as scratch:
        resumed = ResumedSession(Path(scratch)) if settings.session == "keep" else None
        yield CliAgent(settings, events, variables, pause or Pause(events.warn), resumed)


def make_adapter(
    settings: Settings,
    request: SessionRequest,
    sandbox: Sandbox,
    scratch: Path,
    resumed: ResumedSession | None = None,
) -> Adapter:
    adapter = registry.adapter_for(settings)
    guard = (sys.executable, "-P", "-m", "ralph_git.agents.guard", str(scratch))
    options = SessionOptions(
        scratch=scratch,
        model=request.model,
        arguments=settings.agent_args,
        command=settings.agent_cmd,
        system_prompt=request.system_prompt,
        guard=(*guard, *settings.dangerous_commands) if settings.dangerous_commands else (),
        own_sandbox=sandbox.kind == "agents-own" and bool(adapter.own_sandbox_covers),
        dollars_left=request.dollars_left,
        keep=resumed is not None,
        resumed=resumed.latest if resumed else None,
    )
    return adapter(options)


def _scratch_directory() -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(prefix="ralph-", ignore_cleanup_errors=True)
