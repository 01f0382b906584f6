"""What the gate is asked to check, and its results."""

from typing import Literal, NamedTuple

from msgspec import field

from ralph_git.config.settings import Settings
from ralph_git.model.record import Record
from ralph_git.model.session import Usage

# Journals and --json name these checks like this, so scripts may depend on it.
BASELINE_TESTS = "the tests as they were at the start"
UNRECORDED_FILES = "new files that git ignores"
_TITLES = {BASELINE_TESTS: "the baseline tests", UNRECORDED_FILES: "files that the run wrote"}


class CheckResult(Record, frozen=True):
    kind: Literal["verify", "plan", "metric", "tests", "files", "review"]
    name: str
    passed: bool
    result: str = ""  # in a few words
    report: str = ""  # for a failure: the failing tests and an excerpt of the output
    failing: int | None = None  # the number of failing tests, if the runner reports it
    seconds: float = 0.0
    reused: bool = False  # taken from an earlier run of the check on the same tree
    usage: Usage = Usage()

    @property
    def title(self) -> str:
        """The name to show to people and agents."""
        return _TITLES.get(self.name, self.name)


class PlanCounts(Record, frozen=True):
    open: int
    done: int
    optional: int
    next: str | None  # the title of the task to do next


class Verdict(Record, frozen=True):
    """The gate's results for one tree."""

    tree: str
    checks: tuple[CheckResult, ...] = ()
    tasks: PlanCounts | None = None
    metric: float | None = None
    final: bool = False  # the agent claimed to be done, so the final checks applied
    period: tuple[float, ...] = ()  # when the checks started and ended, in Unix time

    @property
    def failures(self) -> list[CheckResult]:
        return [check for check in self.checks if not check.passed]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def verified(self) -> bool:
        """Whether the gate passed, and had a command or a metric to go by."""
        return self.passed and any(check.kind in ("verify", "metric") for check in self.checks)

    @property
    def status(self) -> str:
        return "pass" if self.verified else "none" if self.passed else "fail"


class LocalFiles(Record, frozen=True):
    """What tells the user's files that are in no commit from those that the run wrote."""

    ignored: tuple[str, ...] = ()  # at the start; a slash stands for all below a directory
    written_by_checks: tuple[str, ...] = ()  # those of them that the checks write
    periods: tuple[float, ...] = ()  # when the run started, ended, was resumed and so on
    set_up_at: float = 0.0  # when its work tree was fresh and --setup had ended


class Baseline(Record, frozen=True):
    """The tests as they were before the agent's work, which must pass for a run to be done."""

    tree: str
    test_ids: tuple[str, ...] = field(default=(), name="ran")  # the tests that ran, from --junit
    unrecorded: tuple[str, ...] = ()  # ignored runner configs and submodule edits at the start
    local: LocalFiles = LocalFiles()


class GateSpec(NamedTuple):
    """All that defines a gate. Paths are relative to the top of the work tree."""

    settings: Settings
    baseline: Baseline
    directory: str = ""  # where the checks run
    plan: str = ""
    frozen: tuple[str, ...] = ()  # goal, config and template files
    agent_settings: tuple[str, ...] = ()  # also frozen

    @property
    def input_files(self) -> list[str]:
        """The files that the user wrote for the run. They are committed even if ignored."""
        return [path for path in (*self.frozen, self.plan) if path]

    @property
    def has_commands(self) -> bool:
        return bool(self.settings.verify or self.settings.metric)
