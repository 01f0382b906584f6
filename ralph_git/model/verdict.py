"""What the gate is asked to check, and its results."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from msgspec import field, structs

from ralph_git.config.settings import Settings
from ralph_git.model.found import FoundChecks
from ralph_git.model.record import Record
from ralph_git.model.review import Point, Proof, Review
from ralph_git.model.session import Usage
from ralph_git.model.waivers import Doubt, Waiver

GateStatus = Literal["pass", "approval", "fail", "none"]
RESULTS_SUBJECT = "ralph: test results"  # of the commit that has each test's outcome


class TestRun(Record, frozen=True):
    """The tests of one run of one check. Each list of ids has only the first few."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    outcomes: str = ""  # a commit that has each test's outcome
    exit_status: int = 0
    problem: str = ""  # why the results may be incomplete
    fixed: int = 0  # failed at the start, and pass
    missing: int = 0  # ran at the start, and did not run
    broken: tuple[str, ...] = ()  # passed in the last kept round, and do not
    old_failures: tuple[str, ...] = ()  # set if every failed test also failed at the start
    edited_files: frozenset[str] = frozenset()  # by a person since, so their tests may be gone


class CheckResult(Record, frozen=True):
    kind: Literal["verify", "plan", "metric", "tests", "files", "holdout", "review", "finding"]
    name: str
    passed: bool
    result: str = ""  # in a few words
    report: str = ""  # for a failure: the failing tests and an excerpt of the output
    failing: int | None = None  # the number of failing tests, if the runner reports it
    seconds: float = 0.0
    reused: bool = False  # taken from an earlier run of the check on the same tree
    usage: Usage = Usage()
    tests: TestRun | None = None  # None if the exit status alone decided
    flaky: tuple[str, ...] = ()  # the tests, or else the command, with two outcomes on this tree
    waivable: bool = False  # it failed, and passes once its waivers are granted
    waivers: tuple[Waiver, ...] = ()

    @property
    def blocks(self) -> bool:
        """Whether it failed in a way that no approval makes up for."""
        return not (self.passed or self.waivable)

    @property
    def has_open_tasks(self) -> bool:
        """Whether this is the plan with work left, which keeps a run going but is no failure."""
        return self.kind == "plan" and not self.passed and not self.report


class PlanCounts(Record, frozen=True):
    open: int
    done: int
    optional: int
    next: str | None  # the title of the task to do next

    def __str__(self) -> str:
        return f"{self.done}/{self.done + self.open}"


class Verdict(Record, frozen=True):
    """The gate's results for one tree."""

    tree: str
    checks: tuple[CheckResult, ...] = ()
    tasks: PlanCounts | None = None
    metric: float | None = None
    final: bool = False  # the agent claimed to be done, so the final checks applied
    doubts: tuple[Doubt, ...] = ()
    found_checks: tuple[str, ...] = ()  # all checks, if they were found and are others now
    denials: tuple[str, ...] = ()  # what the sandbox denied the checks of a start or a merge
    before: str = ""  # the tree that the agent changed; a person's edits up to that are not its own
    proof: Proof | None = None  # one of the final checks looks for it
    review: Review | None = None  # with all earlier ones
    reviews: int = 0  # the sessions of review that this verdict took

    def result_of(self, kind: str, name: str) -> CheckResult | None:
        return next((c for c in self.checks if (c.kind, c.name) == (kind, name)), None)

    def with_grants(self, digests: Collection[str]) -> "Verdict":
        """Return the verdict with these waivers and doubts granted."""
        if not digests:
            return self
        doubts = tuple(doubt.granted_by(digests) for doubt in self.doubts)
        checks = tuple(_with_grants(check, digests) for check in self.checks)
        return structs.replace(self, checks=checks, doubts=doubts)

    @property
    def waivers(self) -> list[Waiver]:
        return list({w.digest: w for check in self.checks for w in check.waivers}.values())

    @property
    def pending(self) -> list[Waiver | Doubt]:
        """What `ralph approve` has to grant."""
        waivers = (waiver for waiver in self.waivers if not waiver.granted)
        return [*waivers, *(doubt for doubt in self.doubts if doubt.is_pending)]

    @property
    def unexplained(self) -> list[Waiver | Doubt]:
        return [finding for finding in self.pending if finding.needs_reason]

    @property
    def passes_if_approved(self) -> bool:
        return not any(check.blocks for check in self.checks)

    @property
    def awaits_approval(self) -> bool:
        return self.final and self.passes_if_approved and not self.passed

    @property
    def old_failures(self) -> list[str]:
        """The first few tests that keep a check from passing, if all failed at the start too."""
        runs = (check.tests for check in self.checks if check.blocks and check.tests)
        return [id for tests in runs for id in tests.old_failures]

    @property
    def flaky(self) -> list[str]:
        return [name for check in self.checks for name in check.flaky]

    @property
    def stored_results(self) -> list[str]:
        return [check.tests.outcomes for check in self.checks if check.tests]

    @property
    def commits(self) -> list[str]:
        """What a journal has to keep for this verdict."""
        return [*self.stored_results, self.review.files if self.review else ""]

    @property
    def points(self) -> list[Point]:
        return self.review.points_on(self.tree) if self.review else []

    @property
    def failures(self) -> list[CheckResult]:
        return [check for check in self.checks if not check.passed]

    @property
    def failed_checks(self) -> list[CheckResult]:
        return [check for check in self.failures if not check.has_open_tasks]

    @property
    def passed(self) -> bool:
        return not self.failures and not any(doubt.is_pending for doubt in self.doubts)

    @property
    def has_commands(self) -> bool:
        return any(check.kind in ("verify", "metric") for check in self.checks)

    @property
    def passes_its_checks(self) -> bool:
        return self.passed and self.has_commands

    @property
    def status(self) -> GateStatus:
        """What the checks say, whatever is left of the plan."""
        if any(check.blocks for check in self.failed_checks):
            return "fail"
        if self.pending:
            return "approval"
        return "pass" if self.has_commands else "none"


def _with_grants(check: CheckResult, digests: Collection[str]) -> CheckResult:
    waivers = tuple(waiver.granted_by(digests) for waiver in check.waivers)
    if check.waivable and all(waiver.granted for waiver in waivers):
        check = structs.replace(check, passed=True, waivable=False)
    return structs.replace(check, waivers=waivers)


class LocalFiles(Record, frozen=True):
    """The paths that stay out of a run's commits, even if the agent drops an ignore rule."""

    ignored: tuple[str, ...] = ()  # at the start; a slash stands for all below a directory
    written_by_checks: tuple[str, ...] = ()  # build output that git does not ignore


class Baseline(Record, frozen=True):
    """The tests as they were before the agent's work, which must pass for a run to be done."""

    tree: str
    test_ids: tuple[str, ...] = field(default=(), name="ran")  # what format 1 had for `tests`
    unrecorded: tuple[str, ...] = ()  # the edits inside submodules at the start
    local: LocalFiles = LocalFiles()
    tests: dict[str, TestRun] = {}  # by the command that ran them
    without_probes: tuple[str, ...] = ()  # the commands that the probes' variables make fail
    found: FoundChecks | None = None  # None if the user has named the checks, or wants none
    of_run: str = ""  # for a task, whose `tree` has the tests of earlier tasks: the run's own

    @property
    def stored_results(self) -> list[str]:
        return [tests.outcomes for tests in self.tests.values()]


class History(NamedTuple):
    """The verdicts that came before the one to be made."""

    previous: Verdict | None = None  # on the files before this change
    kept: tuple[Verdict, ...] = ()  # the start's and each kept round's, oldest first
    same_tree: tuple[Verdict, ...] = ()  # latest first
    flaky: frozenset[str] = frozenset()
    before: str = ""  # the new verdict's


class Uncommitted(NamedTuple):
    """What the agent's work tree has beside its commit, and the checks therefore never see."""

    files: tuple[str, ...] = ()  # such as ignored ones; a directory ends in a slash
    held_back: Mapping[str, str] = {}  # for a secret or for their size, with the cause and the fix
    in_submodules: tuple[str, ...] = ()
    private_plan: bytes = b""


class GateSpec(NamedTuple):
    """All that defines a gate. Paths are relative to the top of the work tree."""

    settings: Settings
    baseline: Baseline
    directory: str = ""  # where the checks run
    plan: str = ""
    frozen: tuple[str, ...] = ()  # goal, config and template files
    agent_settings: tuple[str, ...] = ()  # also frozen
    goal: str = ""  # empty if the change need not meet it, as for one task of a plan
    reasons: Mapping[str, str] = {}  # the agent's, by test id, path or glob
    granted: frozenset[str] = frozenset()  # the digests of what a person has approved
    of_jobs: tuple[Verdict, ...] = ()  # the final verdict of each job that has landed
    private: tuple[str, ...] = ()  # the input files that are on disk and in no commit
    uncommitted: Uncommitted = Uncommitted()
    is_job: bool = False  # it judges one task or attempt, and not a run's work as a whole
    review: Review | None = None  # what the reviews so far have said
    reviews_left: int = 0
    disputes: Mapping[str, str] = {}  # the reasons of this round alone

    @property
    def input_files(self) -> list[str]:
        """The files that the user wrote for the run."""
        return [path for path in (*self.frozen, self.plan) if path]

    @property
    def commands(self) -> list[str]:
        return [command for command in (*self.settings.verify, self.settings.metric) if command]

    @property
    def has_commands(self) -> bool:
        return bool(self.commands)

    def with_checks(self, commands: Iterable[str]) -> "GateSpec":
        return self._replace(settings=replace(self.settings, verify=tuple(commands)))
