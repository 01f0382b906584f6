"""A sample of the trials in interference.py. benchmarks/interfere.py runs thousands."""

import pytest
from interference import COMMANDS, run_trial, trials
from person import ACTIONS

SEED = 1


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_person_beside_ralph_loses_nothing(command, action):
    plans = (plan for name, plan in trials(SEED) if (name, plan[0][1]) == (command, action))
    assert action in run_trial(command, next(plans))
