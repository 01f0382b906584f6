"""The entries of a journal. docs/format.md describes how they are stored."""

from typing import Any, Literal

from msgspec import field

from ralph_git.model.record import Record
from ralph_git.model.review import Review
from ralph_git.model.session import Failure, Reply, Usage
from ralph_git.model.task import Issue
from ralph_git.model.verdict import Baseline, GateStatus, Verdict
from ralph_git.model.waivers import Doubt

Flag = Literal[
    "tamper", "discarded", "timeout", "interrupted", "dangerous",
    "ghost", "oscillation", "churn", "slow",
]  # fmt: skip
Outcome = Literal["done", "cap", "stalled", "budget", "agent-error", "blocked", "interrupted"]
JobState = Literal[
    "working", "finished", "queued", "returned", "landing", "landed", "parked", "cancelled"
]  # fmt: skip
KILLED = "the loop was killed"  # the reason for a run that crashed
_EXIT_CODES = {"done": 0, "cap": 1, "stalled": 3, "budget": 4, "agent-error": 5, "blocked": 6}


class Entry(Record, frozen=True, kw_only=True, tag_field="entry"):
    at: float = 0.0  # Unix time; set when the entry is appended


class Start(Entry, frozen=True, kw_only=True, tag="start"):
    """A run started or was resumed. Paths are relative to the top of the work tree."""

    goal: str
    settings: dict[str, Any]  # every setting, by config key
    overrides: dict[str, Any] = field(default={}, name="given")  # from flags and the environment
    goal_file: str = ""  # empty if the goal was an argument
    branch: str = ""  # empty on a detached HEAD
    own_branch: str = ""  # the agent's, if its rounds arrive on `branch` from there
    directory: str = ""  # where the agent and the checks run
    plan: str = ""
    frozen: tuple[str, ...] = ()  # goal, config and template files
    private: tuple[str, ...] = ()  # those of them, and the plan, that no commit may have
    agent_settings: tuple[str, ...] = ()  # also frozen, but never added to a commit by the loop
    template: str = ""  # the text of --template
    instructions: dict[str, str] = {}  # the text of .agents/ralph/PART.md, by PART
    skills: str = ""  # prompt text, for an agent that does not find skills itself
    lessons: str = ""  # the text of --lessons
    inherits: tuple[str, ...] = ()  # the runs whose memory this one has, oldest first
    target_branch: str | None = field(default=None, name="origin")  # set for a worktree run
    base: str = ""  # its --base, as typed
    issue: Issue | None = None
    client: str = ""  # the agent CLI whose own session plays the rounds, for /ralph:loop
    checks_in_checkout: bool = False  # since they do not work in a check tree
    clean_slate: bool = False
    sandbox: str = "none"
    commit: str = ""
    baseline: Baseline = Baseline(tree="")
    verdict: Verdict = Verdict(tree="")
    planning: Usage | None = None
    seconds: float = 0.0
    granted: tuple[str, ...] = ()  # what a person approved in the runs that it inherits from
    review: Review | None = None  # of an unfinished run for the same goal
    withheld: tuple[str, ...] = ()  # the keys of the settings that `ralph push` did not pass on


class LineCounts(Record, frozen=True):
    added: int = 0
    removed: int = 0
    rewritten: int = 0  # removed lines that this run had written


class TaskName(Record, frozen=True):
    """Names a task of the plan, even after the plan is edited."""

    title: str
    context: str = ""  # its heading, parent or id, if another task has the same title
    repeat: int = 0  # how many tasks before it have the same title and context

    @property
    def label(self) -> str:
        details = [self.context, f"number {self.repeat + 1} of that title" if self.repeat else ""]
        text = ", ".join(filter(None, details))
        return f"{self.title} ({text})" if text else self.title


class Round(Entry, frozen=True, kw_only=True, tag="round"):
    number: int
    commit: str = ""
    before: str  # the tree that the round started from
    tree: str  # the tree that the gate checked, even if the round was then discarded
    reply: Reply = Reply()
    failure: Failure | None = field(default=None, name="fault")
    verdict: Verdict | None = None  # None if the round was cancelled before the gate finished
    usage: Usage = Usage()
    seconds: float = 0.0
    flags: dict[Flag, str] = {}  # each with its reason
    closing: bool = False  # the prompt told the agent to promise or to do what remains
    progress: bool = False
    similarity: float | None = None  # of its decision to the previous round's
    repeats_round: int | None = field(default=None, name="back_to")  # set if it oscillates
    lines: LineCounts = LineCounts()
    attempt: str = ""  # a commit of the files as the agent left them, if any were restored
    agent_commits: tuple[str, ...] = ()
    dropped: bool = False  # rolled back or reverted
    baseline: Baseline | None = None  # the new tree and tests, if a person committed meanwhile
    task: TaskName | None = None  # that its prompt named
    last_feedback: int = 0  # the number of the latest feedback when it began
    moved_plan: str = ""  # the plan's new path, if the round moved it
    job: int = 0  # the id of the job that played it; 0 if it was played on the run's branch
    agents: tuple[str, ...] = ()  # who worked, as NAME or NAME:MODEL; the last one finished it
    fallback_error: str = ""  # why the fallback agent could not take over
    denials: tuple[str, ...] = ()  # what the sandbox denied for the first time, with the fixes
    unmerged: bool = False  # its job has not landed
    landing: "Job | None" = None  # on the last round of a job that has; never stored

    @property
    def changed(self) -> bool:
        return self.tree != self.before

    @property
    def kept(self) -> bool:
        return not self.dropped and "discarded" not in self.flags

    @property
    def committed_tree(self) -> str:
        return self.tree if self.kept else self.before

    @property
    def gate(self) -> GateStatus:
        return self.verdict.status if self.verdict else "none"

    @property
    def done(self) -> bool:
        return self.kept and self.verdict is not None and self.verdict.final and self.verdict.passed

    @property
    def awaits_approval(self) -> bool:
        return self.kept and self.verdict is not None and self.verdict.awaits_approval


class End(Entry, frozen=True, kw_only=True, tag="end"):
    outcome: Outcome
    reason: str = ""
    failure_kind: str = field(default="", name="fault")  # of a session, a service or the plan
    hint: str = ""  # the fix for that
    denials: tuple[str, ...] = ()  # of a round that was not recorded
    signal: int = 0
    usage: Usage = Usage()  # of a round that could not be recorded
    seconds: float = 0.0  # that such a round took, as when it only waited for a limit
    saved: str = ""  # a commit of that round's files
    stopped_at: float = 0.0  # Unix time, if a later command wrote this entry, as after a crash
    granted: tuple[str, ...] = ()  # the digests that `ralph approve` granted with this entry

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.outcome, 128 + self.signal)


class Job(Entry, frozen=True, kw_only=True, tag="job"):
    """A task or an attempt on a branch of its own. A later entry replaces one with the same id."""

    id: int
    task: TaskName | None = None  # None for an attempt
    context: str = ""  # its task's, to find that again if the tasks with its title change
    attempt: int = 0  # from 1; 0 for a task
    branch: str
    state: JobState = "working"
    base: str  # the commit of the run's branch that it builds on
    base_verdict: Verdict
    tip: str
    tree: str  # of its tip
    end: End | None = None  # of its loop, unless that is to go on
    rounds_at_last_end: int = 0
    last_feedback: int = 0  # the number of the latest feedback when its loop ended
    rejection: str = ""  # why the merge queue last sent it back
    rejections: int = 0  # how often that was its own fault
    conflicts: tuple[str, ...] = ()  # the files that it has to resolve, or last had to
    doubts: tuple[Doubt, ...] = ()  # about how it resolved earlier conflicts
    tree_before_merge: str = ""  # its own files, before the merge with those conflicts
    merge: str = ""  # its commit on the run's branch
    merge_verdict: Verdict | None = None
    usage: Usage = Usage()  # of a round that was lost since its previous entry
    run_seconds: float = 0.0  # the run's time so far, in which jobs overlap

    @property
    def title(self) -> str:
        return self.task.label if self.task else f"attempt {self.attempt}"

    @property
    def is_open(self) -> bool:
        return self.state not in ("landed", "cancelled")

    @property
    def is_finished(self) -> bool:
        """Whether its agent has promised, and its own gate has confirmed that."""
        return self.end is not None and self.end.outcome == "done"

    @property
    def part(self) -> str:
        """Its name within the run, such as task-3."""
        return self.branch.rpartition("+")[2]

    @property
    def has_work(self) -> bool:
        return self.tip != self.base


class BranchCheck(Entry, frozen=True, kw_only=True, tag="check"):
    """The gate ran with no round, on a person's commit between jobs or after the last job."""

    commit: str
    verdict: Verdict
    baseline: Baseline | None = None  # as in a round
    usage: Usage = Usage()  # of a review
    run_seconds: float = 0.0


class CheckoutState(Record, frozen=True):
    """HEAD's commit, the tree of the index, and the tree of the files on disk."""

    head: str
    staged: str
    files: str


class Rollback(Entry, frozen=True, kw_only=True, tag="rollback"):
    """A checkout is about to be moved. A Sync entry follows once it has been."""

    before: CheckoutState
    after: CheckoutState
    undo: bool = False
    ignored: tuple[str, ...] = ()  # the paths that git ignored before, if a .gitignore changes


class Sync(Entry, frozen=True, kw_only=True, tag="sync"):
    """Which rounds a rollback, revert or reset dropped, and which a rebase gave new commits."""

    dropped: tuple[int, ...] = ()
    rewritten: dict[int, str] = {}
    tree: str = ""  # of the run's latest commit on the branch


RunEntry = Start | Round | End | Rollback | Sync | Job | BranchCheck


class Feedback(Entry, frozen=True, kw_only=True, tag="feedback"):
    id: str
    text: str
    run: str = ""  # empty until a run has been told
    resolved_by: str = ""
    source: str = ""  # the comment or check of a pull request that it was made from

    @property
    def number(self) -> int:
        return int(self.id.removeprefix("F"))
