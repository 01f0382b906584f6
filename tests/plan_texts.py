"""Reading and editing a plan's text, for the tests of each format."""

import pytest

from ralph_git.errors import RalphError
from ralph_git.plans.plan import format_of, parse_plan
from ralph_git.plans.steering import PlanRequest, carry_out


def states(text, name="a.md"):
    """The plan as "x done, - open, ? optional"."""
    marks = (("x" if i.done else "?" if i.optional else "-", i) for i in parse_plan(text, name))
    return ", ".join(f"{mark} {item.title}" for mark, item in marks)


def refusal(text, name):
    with pytest.raises(RalphError) as error:
        parse_plan(text, name)
    return str(error.value)


def with_tick(text, name, title):
    """The plan after the loop has ticked a task."""
    [item] = (item for item in parse_plan(text, name) if item.title == title)
    return format_of(name).with_states(text, name, {item: format_of(name).ticked(item)})


def changed(text, name, kind, argument):
    return carry_out(PlanRequest(kind, argument), text, name)[0]
