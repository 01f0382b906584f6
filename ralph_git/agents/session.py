"""One fresh session of an agent, from its prompt to what came of it."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ralph_git.agents import prices, registry
from ralph_git.agents.base import Agent, Launch, json_lines
from ralph_git.agents.process import Clock, Output, Shell, Tail
from ralph_git.agents.sandbox import Access
from ralph_git.events import Activity, Tell
from ralph_git.rounds import Fault, Usage
from ralph_git.settings import Settings
from ralph_git.text import listing, one_line, plain
from ralph_git.units import show_duration

_BYTES_PER_TOKEN = 4
_LINGERING = 3.0  # seconds that it gets to exit after its result
_POLL = 0.5  # seconds

# Given what has been spent so far: why whatever is running must end now, if it must.
Brake = Callable[[Usage], Fault | None]


@dataclass(frozen=True)
class Task:
    prompt: Path
    log: Path
    variables: dict[str, str]
    model: str
    system: Path | None = None
    read_only: bool = False
    dollars_left: float | None = None


@dataclass(frozen=True)
class Session:
    message: str = ""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    fault: Fault | None = None
    dangerous: tuple[str, ...] = ()  # commands that were refused, or seen too late
    denied: tuple[str, ...] = ()  # by the agent's own settings


@dataclass
class Kept:
    """--session keep: what lasts from round to round."""

    scratch: Path
    latest: Agent | None = None


@dataclass(frozen=True)
class Runner:
    kind: type[Agent]
    settings: Settings
    shell: Shell
    tell: Tell
    kept: Kept | None = None

    def run(self, task: Task, brake: Brake) -> Session:
        kept = None if task.read_only else self.kept  # a reviewer needs fresh eyes
        with nullcontext(kept.scratch) if kept else scratch_directory() as scratch:
            agent = self.agent(task, Path(scratch), kept)
            session = self._supervise(_Watch(agent, task, self, brake))
        if kept:  # a failure may be the session's own, so it is not resumed
            kept.latest = None if session.fault and session.fault.kind == "failed" else agent
        return session

    def agent(self, task: Task, scratch: Path, kept: Kept | None = None) -> Agent:
        settings = self.settings
        guard = (sys.executable, "-P", "-m", "ralph_git.agents.guard", str(scratch))
        launch = Launch(
            scratch=scratch,
            model=task.model,
            arguments=settings.agent_args,
            command=settings.agent_cmd,
            system=task.system,
            guard=(*guard, *settings.dangerous_commands) if settings.dangerous_commands else (),
            own_sandbox=self.shell.sandbox.kind == "agents-own" and bool(self.kind.confines),
            dollars_left=task.dollars_left,
            keep=kept is not None,
            earlier=kept.latest if kept else None,
        )
        return self.kind(launch)

    def _supervise(self, watch: "_Watch") -> Session:
        agent, task = watch.agent, watch.task
        access = Access(
            is_agent=True,
            network=agent.hosted or not self.settings.no_network,
            read_only=task.read_only,
            homes=registry.homes(self.kind, self.settings.agent_cmd),
            scratch=agent.launch.scratch,
        )
        variables = task.variables | agent.prepare()
        with task.log.open("ab") as log:
            status = self.shell.run(
                agent.argv(), access, log, watch.hear, watch.should_stop, variables, task.prompt
            )
        return watch.conclude(status)


def scratch_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ralph-", ignore_cleanup_errors=True)


class _Watch:
    def __init__(self, agent: Agent, task: Task, runner: Runner, brake: Brake) -> None:
        self.agent, self.task = agent, task
        self._settings, self._tell, self._brake = runner.settings, runner.tell, brake
        self._prompt_bytes, self._output_bytes = task.prompt.stat().st_size, 0
        self._errors = Tail(2000)
        self._dangerous: list[str] = []
        self._cut: Fault | None = None
        self._polled = self._worked = time.monotonic()

    def hear(self, output: Output) -> None:
        self._output_bytes += len(output.lines)
        if output.is_error:
            self._errors.add(output.lines)
            self.agent.read_errors(output.lines.decode(errors="replace"))
            return
        self.agent.stuck_on = None
        for activity in filter(None, self.agent.read(output.lines)):
            self._tell(Activity(activity))
        while self.agent.commands:
            self._look_at(self.agent.commands.pop(0))

    def should_stop(self, clock: Clock) -> bool:
        now = time.monotonic()
        if self.agent.finished:
            return now - self._worked > _LINGERING
        if now - self._polled > _POLL:
            self.agent.poll()
            self._polled = now
        self._worked = now
        self._cut = self._brake(self._usage()) or self._timeout(clock)
        return self._cut is not None

    def conclude(self, status: int) -> Session:
        agent = self.agent
        agent.poll()
        last_words = plain(str(self._errors)).strip().rpartition("\n")[2]
        fault = self._cut or agent.fault or agent.fault_at_exit(status, last_words)
        session = self._with_denials(Session(agent.message, self._usage(), fault))
        if fault and fault.kind in ("login", "limit") and session.usage.estimated:
            return replace(session, usage=Usage())  # no model was reached
        return session

    def _with_denials(self, session: Session) -> Session:
        log = self.agent.launch.scratch / "refused.jsonl"
        for refused in json_lines(log.read_bytes() if log.is_file() else b""):
            self._look_at(str(refused.get("command")))
        log.unlink(missing_ok=True)
        denied = tuple(
            one_line(denial)
            for denial in self.agent.denials
            if "ralph refused" not in denial and one_line(denial) not in self._dangerous
        )
        fault = session.fault
        if denied and len(denied) >= self.agent.calls and not fault:
            said = one_line(session.message)
            fault = Fault("denied", f"every tool call was denied: {listing(denied, 3)}. {said}")
        return replace(session, fault=fault, denied=denied, dangerous=tuple(self._dangerous))

    def _look_at(self, command: str) -> None:
        from ralph_git.agents.guard import danger  # loads a parser

        line = one_line(command)
        if line not in self._dangerous and danger(command, self._settings.dangerous_commands):
            self._dangerous.append(line)

    def _usage(self) -> Usage:
        if self.agent.usage is not None:
            return prices.priced(self.agent.usage, self.agent.model)
        tokens = (size // _BYTES_PER_TOKEN for size in (self._prompt_bytes, self._output_bytes))
        return Usage(input=next(tokens), output=next(tokens), price="unknown", estimated=True)

    def _timeout(self, clock: Clock) -> Fault | None:
        settings, stuck_on = self._settings, self.agent.stuck_on
        if clock.running > settings.round_timeout:
            words = f"still running after {show_duration(settings.round_timeout)} (--round-timeout)"
        elif clock.silent > settings.idle_timeout:
            words = f"silent for {show_duration(settings.idle_timeout)} (--idle-timeout)"
        else:
            return None
        return stuck_on if stuck_on and stuck_on.kind == "limit" else Fault("timeout", words)
