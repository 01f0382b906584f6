"""The plan as one of the gate's checks."""

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.text import decode, plural


def read_plan(repo: Repo, spec: GateSpec, tree: str) -> bytes:
    """Return the plan as a tree has it, or as the agent has it if no commit may."""
    if spec.plan in spec.private:
        return spec.uncommitted.private_plan
    return trees.read(repo, tree, spec.plan) if spec.plan else b""


def with_plan_check(verdict: Verdict, plan: str, data: bytes, events: EventBus) -> Verdict:
    """Add the check that the plan has no open task, if the plan has any tasks."""
    try:
        if not data or not (items := parse_plan(decode(data, plan), plan)):
            return verdict
    except RalphError as error:  # a person has committed it so
        counts, result = None, CheckResult("plan", plan, False, "cannot be read", str(error))
    else:
        counts = count_items(items)
        summary = f"{counts.done} of {plural(counts.done + counts.open, 'task')} done"
        result = CheckResult("plan", plan, not counts.open, summary)
    events.emit(CheckEnded(result))
    return structs.replace(verdict, checks=(*verdict.checks, result), tasks=counts)
