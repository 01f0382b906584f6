"""The records that all parts share. A run's journal stores them as JSON: see docs/format.md."""

from typing import Any, Literal, get_args

from msgspec import Struct

Flag = Literal[
    "tamper", "discarded", "timeout", "interrupted", "dangerous",
    "ghost", "oscillation", "churn", "slow",
]  # fmt: skip
Outcome = Literal["done", "cap", "stalled", "budget", "agent-error", "blocked", "interrupted"]
Price = Literal["reported", "listed", "unknown"]  # by the agent; from a price list; neither


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Usage(Record, frozen=True):
    input: int = 0
    cache_write: int = 0
    output: int = 0
    cache_read: int = 0
    cost: float = 0.0  # US dollars, as far as they are known
    price: Price = "reported"
    estimated: bool = False  # the tokens, from the agent's bytes

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.output

    @property
    def cost_usd(self) -> float | None:
        return None if self.price == "unknown" else round(self.cost, 6)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cost=self.cost + other.cost,
            price=max(self.price, other.price, key=get_args(Price).index),
            estimated=self.estimated or other.estimated,
        )


class Fault(Record, frozen=True):
    """Why an agent's session came to no proper end."""

    kind: Literal[
        "login", "denied", "limit", "transient", "failed", "timeout", "budget", "interrupted"
    ]
    words: str
    until: float | None = None  # when a limit lifts, in Unix time


class Reply(Record, frozen=True):
    """What the agent's final message said. Reflection and decision are stored in the note."""

    summary: str = ""
    reflection: str = ""
    decision: str = ""
    resolved: tuple[str, ...] = ()
    blocked: str = ""
    promised: bool = False
    claims_edits: bool = False


class Check(Record, frozen=True):
    kind: Literal["verify", "plan", "metric", "tests", "files", "review"]
    name: str
    passed: bool
    result: str = ""  # in a few words
    report: str = ""  # of a failure: what a colleague would paste
    failing: int | None = None  # tests, where the runner says so
    seconds: float = 0.0
    reused: bool = False
    usage: Usage = Usage()


class Tasks(Record, frozen=True):
    open: int
    done: int
    optional: int
    next: str | None


class Verdict(Record, frozen=True):
    """What the gate said of one tree."""

    tree: str
    checks: tuple[Check, ...] = ()
    tasks: Tasks | None = None
    metric: float | None = None
    final: bool = False  # judged as a claim to be done, with all that this adds

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def holds(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def verified(self) -> bool:
        return self.holds and any(check.kind in ("verify", "metric") for check in self.checks)

    @property
    def word(self) -> str:
        return "pass" if self.verified else "none" if self.holds else "fail"


class Baseline(Record, frozen=True):
    """The tests that done is measured by."""

    tree: str
    ran: tuple[str, ...] = ()  # from --junit
    unrecorded: tuple[str, ...] = ()  # ignored runner configs, and edits in submodules


class Lines(Record, frozen=True):
    added: int = 0
    removed: int = 0
    rewritten: int = 0  # of those removed, the ones that this run had written


class Entry(Record, frozen=True, kw_only=True, tag_field="entry"):
    """One entry of a journal."""

    at: float = 0.0  # Unix time; the journal sets it


class Start(Entry, frozen=True, kw_only=True, tag="start"):
    """A run began, or went on after it had ended. The first one is round 0."""

    goal: str
    settings: dict[str, Any]  # every setting, by config key
    given: dict[str, Any] = {}  # those that came from flags and the environment
    goal_file: str = ""  # its name; none if the goal was an argument
    branch: str = ""  # none on a detached HEAD
    directory: str = ""  # where agent and checks run; like all paths here, from the top
    plan: str = ""
    frozen: tuple[str, ...] = ()  # goal, config and template files
    agent_settings: tuple[str, ...] = ()  # files that are frozen too, but not ours to commit
    template: str = ""  # the text of --template
    instructions: dict[str, str] = {}  # the project's own, by part
    skills: str = ""  # as the prompt shows them, for an agent that does not find them itself
    lessons: str = ""  # the text of --lessons
    inherits: tuple[str, ...] = ()  # the runs whose memory this one has, oldest first
    origin: str | None = None  # of a worktree run: the branch that it is meant for
    clean_slate: bool = False
    sandbox: str = "none"  # the kind that it got
    commit: str = ""
    baseline: Baseline = Baseline(tree="")
    verdict: Verdict = Verdict(tree="")
    planning: Usage | None = None
    seconds: float = 0.0


class Round(Entry, frozen=True, kw_only=True, tag="round"):
    number: int
    commit: str = ""
    before: str  # the tree that it started from
    tree: str  # the tree that the gate saw: of a discarded round, the attempt
    reply: Reply = Reply()
    fault: Fault | None = None
    verdict: Verdict | None = None  # None if the round was cut off before the gate could say
    usage: Usage = Usage()
    seconds: float = 0.0
    flags: dict[Flag, str] = {}  # each with what raised it
    closing: bool = False  # it was asked to promise, or do what remains
    progress: bool = False
    similarity: float | None = None
    back_to: int | None = None  # the earlier round that an oscillating one repeats
    lines: Lines = Lines()
    attempt: str = ""  # a commit of the files as the agent left them, where the round's differ
    agent_commits: tuple[str, ...] = ()
    dropped: bool = False  # rolled back or reverted

    @property
    def changed(self) -> bool:
        return self.tree != self.before

    @property
    def kept(self) -> bool:
        return not self.dropped and "discarded" not in self.flags

    @property
    def gate(self) -> str:
        return self.verdict.word if self.verdict else "none"

    @property
    def done(self) -> bool:
        return self.kept and self.verdict is not None and self.verdict.final and self.verdict.holds

    @property
    def only_old_tests_fail(self) -> bool:
        return self.verdict is not None and {c.kind for c in self.verdict.failures} == {"tests"}


class End(Entry, frozen=True, kw_only=True, tag="end"):
    outcome: Outcome
    reason: str = ""
    fault: str = ""  # the kind, where one of the agent's ended the run
    signal: int = 0


class State(Record, frozen=True):
    """A checkout: its commit, and the trees of what is staged and of its files."""

    head: str
    staged: str
    files: str


class Rollback(Entry, frozen=True, kw_only=True, tag="rollback"):
    """Written before a checkout is moved; a Sync follows once it has been."""

    before: State
    after: State
    undo: bool = False


class Sync(Entry, frozen=True, kw_only=True, tag="sync"):
    """Where the rounds are, after a rollback, a revert, a reset or a rebase."""

    dropped: tuple[int, ...] = ()
    rewritten: dict[int, str] = {}


RunEntry = Start | Round | End | Rollback | Sync


class Feedback(Entry, frozen=True, kw_only=True, tag="feedback"):
    id: str
    text: str
    run: str = ""  # none: for whichever run comes by
    resolved_by: str = ""
