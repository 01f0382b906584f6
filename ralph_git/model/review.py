"""What shows that a goal is met: tests that need the change, and the points of a review."""

from typing import Literal

from msgspec import structs

from ralph_git.model.record import Record
from ralph_git.model.waivers import digest_of

MAX_REVIEWS = 3
FILES_SUBJECT = "ralph: a review's files"  # of the commit that has them


class TestNames(Record, frozen=True):
    count: int = 0
    first: tuple[str, ...] = ()


class Proof(Record, frozen=True):
    """What passes now and fails without the change: tests, or checks that name no tests."""

    fixed: TestNames = TestNames()  # failed at the start
    new: TestNames = TestNames()  # the run wrote or extended them
    untried: TestNames = TestNames()  # new, but never run without the change
    own_tests: int = 0  # how many of all passing tests the run has added

    @property
    def shows_change(self) -> bool:
        return bool(self.fixed.count or self.new.count)


class Point(Record, frozen=True, kw_only=True):
    """One thing that the goal asks for, as a review saw it and as its command ended."""

    text: str
    claim: Literal["met", "broken", "unchecked"]
    command: str = ""
    status: Literal["shown", "broken", "not shown"] = "not shown"
    tree: str = ""  # on which the command last ran
    note: str = ""  # why it is not shown, how the command failed, or how a finding ended
    output: str = ""  # of a command that failed
    is_unsettled: bool = False  # there is a sign of a fault, neither confirmed nor refuted
    is_finding: bool = False  # it was broken, so its command is a check
    dispute: str = ""  # the agent's reason why the finding is wrong
    is_upheld: bool = False  # by a review that knew of that dispute

    @property
    def digest(self) -> str:
        return digest_of("finding", self.text, self.command)

    @property
    def id(self) -> str:
        return self.digest[:7]

    @property
    def is_complaint(self) -> bool:
        """Whether it is broken on the review's word alone, which makes it feedback."""
        return self.status == "broken" and not self.is_finding

    @property
    def is_unconfirmed(self) -> bool:
        """Whether its command did not bear out what the review said."""
        return self.status == "not shown" and bool(self.command) and self.claim != "unchecked"

    @property
    def is_disputed(self) -> bool:
        return self.status == "broken" and bool(self.dispute) and not self.is_upheld

    def not_shown(self, note: str) -> "Point":
        return structs.replace(self, status="not shown", note=note)


class Review(Record, frozen=True, kw_only=True):
    """What a run's reviews have said so far."""

    tree: str  # that the latest one saw
    points: tuple[Point, ...] = ()
    veto: str = ""  # of the latest one
    cleared: dict[str, str] = {}  # the reason for each doubt that is none, by its digest
    how_to_try: str = ""
    files: str = ""  # a commit of their scripts and pictures
    last_feedback: int = 0  # the number of the latest feedback that they know

    @property
    def findings(self) -> list[Point]:
        return [point for point in self.points if point.is_finding]

    @property
    def complaints(self) -> list[str]:
        """What the latest one wants changed, with no command to show it."""
        texts = [point.text for point in self.points if point.is_complaint]
        return list(filter(None, (self.veto, *texts)))

    @property
    def has_checked(self) -> bool:
        return not self.points or any(point.claim != "unchecked" for point in self.points)

    def points_on(self, tree: str) -> list[Point]:
        """Return the points as they stand for a tree. A pass on other files shows nothing."""
        return [
            point.not_shown("the files have changed since")
            if point.status == "shown" and point.tree != tree
            else point
            for point in self.points
        ]
