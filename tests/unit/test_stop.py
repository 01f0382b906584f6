"""The order of the rules that end a run."""

import pytest

from ralph_git.loop.stop import decide
from ralph_git.model import replay
from ralph_git.model.journal import End, Round, Start
from ralph_git.model.session import Failure, Reply, Usage
from ralph_git.model.verdict import Verdict

DONE = {"verdict": Verdict("new", final=True)}
SPENT = {"usage": Usage(input=100)}
FAILED = {"failure": Failure("failed", "exit 1")}


def run_with(*rounds):
    settings = {"loop.maxRounds": 3, "budget.maxTokens": 100}
    run = replay.from_start("job", Start(goal="g", settings=settings))
    for fields in rounds:
        run = replay.apply(run, Round(number=run.next_number, before="old", tree="new", **fields))
    return run


@pytest.mark.parametrize(
    ("rounds", "signal", "outcome"),
    [
        ([{}, {}], 0, None),
        ([{}, {}, {}], 0, "cap"),
        ([{}, {}, {}], 2, "interrupted"),
        ([{}, {}, SPENT], 2, "budget"),
        ([{}, {}, DONE | SPENT], 2, "done"),
        ([DONE | {"flags": {"discarded": "worse"}}], 0, None),
        ([FAILED, FAILED], 0, None),
        ([FAILED, FAILED, FAILED], 0, "agent-error"),
        ([{"failure": Failure("login", "401")}], 0, "agent-error"),
        ([{"reply": Reply(blocked="a key")}], 0, "blocked"),
        ([{"reply": Reply(blocked="a key"), "progress": True}], 0, None),
    ],
)
def test_the_first_rule_that_applies_ends_the_run(rounds, signal, outcome):
    end = decide(run_with(*rounds), signal)
    assert (end and end.outcome) == outcome


def test_a_resumed_run_is_not_ended_again_by_its_old_rounds():
    run = run_with({"reply": Reply(blocked="a key")})
    assert decide(replay.apply(replay.apply(run, End(outcome="blocked")), run.latest_start)) is None
