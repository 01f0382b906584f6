"""A whole `ralph run`: the start, the loop, and what follows its end."""

from contextlib import closing
from typing import Any

from ralph_git import aftermath, interrupt
from ralph_git.errors import Refusal
from ralph_git.events import Audience, Notice
from ralph_git.gate.commands import Cut
from ralph_git.history.repo import open_repo
from ralph_git.loop import run_loop
from ralph_git.report import data
from ralph_git.report.console import Console, ConsoleLog
from ralph_git.rounds import End
from ralph_git.start.begin import begin
from ralph_git.start.request import Project, Request
from ralph_git.start.round_zero import AlreadyGreen


def conduct(project: Project, request: Request, console: Console) -> dict[str, Any]:
    """Returns what --json prints, the exit code among it."""
    with interrupt.catching() as interrupted:
        audience = Audience(console)
        try:
            with (
                begin(project, request, interrupted, audience) as job,
                closing(console),
                closing(ConsoleLog(job.history.files)) as log,
            ):
                audience.listeners.append(log)
                run = run_loop(job)
                evidence = aftermath.evidence(job)
        except AlreadyGreen:
            console(Notice("the gate already holds, so there is nothing to do (--skip-if-green)"))
            return data.no_run(End(outcome="done", reason="the gate already held"))
        except Cut as cut:
            end = _end_before_round_one(cut, interrupted.signal)
            console.say(f"{end.outcome} before round 1; nothing was recorded")
            return data.no_run(end)
        except Refusal as refusal:
            aftermath.tell_of_refusal(project, request, data.refused(refusal), console)
            raise
        summary = data.summary(run)
        aftermath.wind_up(open_repo(project.repo.home), run, summary, console)
        console.ending(run, evidence)
    return summary


def _end_before_round_one(cut: Cut, signal: int) -> End:
    if cut.fault.kind == "interrupted":
        return End(outcome="interrupted", signal=signal)
    return End(outcome="budget", reason=cut.fault.words)
