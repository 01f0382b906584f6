"""The plan as one of the gate's checks."""

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.text import decode, plural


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
