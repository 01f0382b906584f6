"""All that a job's worker and the run's coordinator say to each other. It is plain data."""

from typing import Literal, NamedTuple, Protocol

from ralph_git.errors import RalphError
from ralph_git.events import Event
from ralph_git.history.branch import RoundBase
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import Feedback, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.model.verdict import Verdict

# A job's rounds, the checks on a merge, or the whole gate after the last job.
WorkKind = Literal["rounds", "merge", "final"]


class ClusterError(RalphError):
    """The cluster does no work, which is no job's fault."""


class Assignment(NamedTuple):
    kind: WorkKind
    run: Run  # its tip is the commit to check out
    name: str  # such as task-3, which no other worker of the run has meanwhile
    slot: int
    variables: dict[str, str]
    checkout: str = ""  # the run's, if the worker shares its disk
    pack: bytes = b""  # otherwise, the objects that it needs

    @property
    def owner(self) -> str:
        return f"{self.run.name}/{self.name}"

    @property
    def tree_name(self) -> str:
        return f"{self.run.name}+slot-{self.slot}"

    @property
    def branch(self) -> str:
        return self.run.job.branch if self.run.job else ""


class Orders(NamedTuple):
    cancel: CancelToken
    limits: dict[str, Failure]  # by agent


class Upload(NamedTuple):
    """What a worker with a disk of its own sends along with a result."""

    pack: bytes = b""
    files: tuple[tuple[str, bytes], ...] = ()  # a round's, by kind


class Link(Protocol):
    """The coordinator, as one worker sees it."""

    def assignment(self) -> Assignment:
        """Return the work as it stands now. A worker that replaces a lost one asks again."""

    def heartbeat(self, events: list[Event]) -> Orders: ...

    def feedback(self) -> list[Feedback]: ...

    def begin_round(self) -> Run | None:
        """Return the job's run with a round's number reserved, or None if it has to stop."""

    def add_limit(self, agent: str, limit: Failure, announcement: str) -> None:
        """Tell all jobs that an agent is at a limit."""

    def record_round(self, round: Round, base: RoundBase, upload: Upload) -> tuple[str, bytes]:
        """Return the round's commit, and a pack of it if the worker needs one."""

    def record_verdict(self, verdict: Verdict, usage: Usage, upload: Upload) -> None: ...
