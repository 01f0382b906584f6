"""Loading a run's queue of work from its plan and its feedback."""

from collections.abc import Callable
from contextlib import suppress

from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo
from ralph_git.history import feedback, plan_edits
from ralph_git.model.run import Run
from ralph_git.plans.item import Items
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue, build_queue


def load_queue(
    repo: Repo, run: Run, read_plan: Callable[[Repo, Run], str] = plan_edits.upcoming_text
) -> TaskQueue:
    """Return the queue. A plan that cannot be read has no tasks here, and fails the gate."""
    items: Items = ()
    with suppress(RalphError):
        items = parse_plan(text, run.plan) if (text := read_plan(repo, run)) else ()
    return build_queue(run, items, run.own_feedback(feedback.load_all(repo, run)))
