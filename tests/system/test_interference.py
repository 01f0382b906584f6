"""A sample of the trials in interference.py. benchmarks/interfere.py runs thousands."""

from itertools import cycle, product

import pytest
from harness import slow_except
from interference import COMMANDS, run_trial, steps, trials
from person import ACTIONS

SEED = 1
QUICK = [*zip(cycle(COMMANDS), ACTIONS), *product(COMMANDS, ["commit", "kill"])]


@pytest.mark.parametrize("pair", slow_except(QUICK, product(COMMANDS, ACTIONS)), ids=": ".join)
def test_a_person_beside_ralph_loses_nothing(pair):
    command, action = pair
    plans = (plan for name, plan in trials(SEED) if (name, plan[0][1]) == pair)
    # How many steps a run with jobs has depends on their timing.
    early = (plan for plan in plans if command != "jobs" or plan[0][0] < steps(command) * 0.7)
    assert action in run_trial(command, next(early))
