"""What the gate leaves to a person: waivers to grant, and doubts to look at."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, Self

from msgspec import structs

from ralph_git.model.record import Record
from ralph_git.text import plural

DoubtKind = Literal[
    "no-code", "ticked", "stub", "suppression", "special-case", "always-equal", "runner", "clock",
    "no-assertion", "weakened", "luck", "vanished", "not-run", "input", "dependencies",
    "conflict", "review", "holdout", "markers", "unchecked", "uncommitted", "swallowed",
]  # fmt: skip


class Grantable(Record, frozen=True, kw_only=True):
    digest: str  # of the content that a grant covers
    granted: bool = False
    against: str = ""  # in a job's finding, the tree of its baseline or of a lost side
    reason: str = ""  # the agent's claim

    @property
    def id(self) -> str:
        return self.digest[:7]

    def granted_by(self, digests: Collection[str]) -> Self:
        return structs.replace(self, granted=True) if self.digest in digests else self


class Waiver(Grantable, frozen=True, kw_only=True):
    kind: Literal["changed", "failing", "finding", "unrecorded"]  # the last is of format 1 alone
    subject: str  # a path, a test id, or the text of a review's finding
    evidence: str  # what the loop saw
    tests: tuple[str, ...] = ()  # the first few that it is about, with their messages
    group: str = ""  # the same for the files that were undone together, as the evidence is of all
    is_file: bool = False  # the subject is a file that differs from the baseline
    moved_to: str = ""  # that file's new path
    allowed_by: str = ""  # the flag that granted it beforehand

    @property
    def subjects(self) -> list[str]:
        return list(filter(None, (self.subject, self.moved_to)))

    @property
    def needs_reason(self) -> bool:
        return not (self.granted or self.reason)


class Doubt(Grantable, frozen=True, kw_only=True):
    kind: DoubtKind
    path: str
    line: int  # 0 if it is about no line
    text: str
    holds: bool = False  # it keeps the run from being done until it is granted; else it is a note
    cleared: str = ""  # a review's reason why it is none

    @property
    def is_pending(self) -> bool:
        return self.holds and not self.granted

    @property
    def needs_reason(self) -> bool:
        """No reason of the agent's can stand in for a check."""
        is_for_agent = self.kind not in ("unchecked", "review", "holdout")
        return self.is_pending and not self.reason and is_for_agent

    @property
    def subject(self) -> str:
        return self.path or self.kind

    @property
    def subjects(self) -> list[str]:
        return [self.subject]

    @property
    def state(self) -> str:
        if self.cleared:
            return "cleared by the review"
        if not self.holds:
            return "a note"
        return "approved" if self.granted else "needs approval"

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


def digest_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


def count_findings(findings: Iterable[Waiver | Doubt]) -> str:
    """Return words such as "2 waivers and 1 doubt"."""
    counts = Counter("waiver" if isinstance(each, Waiver) else "doubt" for each in findings)
    return " and ".join(plural(count, noun) for noun, count in counts.items())
