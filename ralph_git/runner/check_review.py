"""`ralph check --review`: a review of any branch, with no run that would record it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ralph_git.agents.cli_agent import open_agent
from ralph_git.config.settings import as_layer
from ralph_git.gate.claim import Claim
from ralph_git.gate.gate import Gate
from ralph_git.gate.waivers import with_doubt
from ralph_git.history.files import RunFiles, create_ignored_directory
from ralph_git.loop.budget import Budget
from ralph_git.loop.reviewer import Reviewer
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model import replay
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import Start
from ralph_git.model.verdict import Verdict
from ralph_git.text import join_names, one_line
from ralph_git.workspace import review_files
from ralph_git.workspace.workplace import Workplace
from ralph_git.workspace.workspace import Workspace


@contextmanager
def reviewing(gate: Gate, workspace: Workspace, goal: str, cancel: CancelToken) -> Iterator[Gate]:
    """Yield the gate with a review of this goal as its last check."""
    settings, files = gate.spec.settings, _files(workspace)
    files.remove()  # those of the last one
    create_ignored_directory(files.directory)
    run = replay.from_start(files.run, Start(goal=goal, settings=as_layer(settings)))
    with open_agent(settings, gate.events, {}) as agent:
        place, budget = Workplace(workspace, None, gate.place), Budget(run, cancel, gate.events)
        reviewer = Reviewer(run, SessionRunner(agent, place, files, budget), feedback=[])
        spec = gate.spec._replace(goal=goal, reviews_left=run.reviews_left)
        yield replace(gate, spec=spec, last_check=partial(_review, reviewer))


def _review(reviewer: Reviewer, claim: Claim, verdict: Verdict) -> Verdict:
    """A run would end unverified for an unsettled point. Here only the exit status can tell."""
    verdict = reviewer(claim, verdict)
    if texts := join_names(point.text for point in verdict.points if point.is_unsettled):
        return with_doubt(claim.spec, verdict, "review", one_line(f"unsettled: {texts}", 400))
    return verdict


def keep_scripts(gate: Gate, workspace: Workspace, verdict: Verdict) -> None:
    if verdict.review and verdict.review.files:
        directory = _files(workspace).directory / "review"
        review_files.restore(workspace.repo, verdict.review.files, directory)
        gate.events.info(f"the review's scripts and pictures: {review_files.VARIABLE}={directory}")


def _files(workspace: Workspace) -> RunFiles:
    return RunFiles(workspace.repo.home, f"@{workspace.id}")  # no run can have this name
