"""The agent's claim to be done, as each final check is given it."""

from collections.abc import Callable
from typing import NamedTuple

from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.checks import CheckRunner
from ralph_git.model.verdict import GateSpec, Verdict
from ralph_git.workspace.check_tree import CheckPlace


class Claim(NamedTuple):
    runner: CheckRunner
    place: CheckPlace
    trial: BaselineTrial  # it has the outputs of the checks on the claimed tree
    files: BaselineFiles

    @property
    def spec(self) -> GateSpec:
        return self.runner.spec


FinalCheck = Callable[[Claim, Verdict], Verdict]  # returns the verdict with what it has found
