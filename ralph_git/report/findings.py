"""Waivers and doubts as a person reads them: grouped, and each waiver beside its diff."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ralph_git import templates
from ralph_git.gate.syntax import is_source
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import Verdict
from ralph_git.model.waivers import Waiver
from ralph_git.text import plural, sanitize, shorten

_MAX_UNGROUPED = 5
_MAX_GROUPS = 8


class DiffExcerpt(NamedTuple):
    lines: list[str]
    more: int  # lines that are not shown


@dataclass(frozen=True)
class ShownWaiver:
    waiver: Waiver
    repo: Repo
    old: trees.File | None
    new: trees.File | None
    clean: Callable[[str], str]

    @property
    def action(self) -> str:
        if not self.waiver.moved_to:
            return self.verb
        return self.verb.replace("moved", f"moved to {self.waiver.moved_to}")

    @property
    def verb(self) -> str:
        if self.waiver.moved_to:
            return "moved" if self.old == self.new else "moved and changed"
        if self.waiver.is_file:
            return trees.FileChange(self.waiver.subject, self.old, self.new).verb
        actions = {
            "changed": "no longer run",
            "failing": "still failing",
            "finding": "still broken",
            "unrecorded": "in no commit",
        }
        return actions[self.waiver.kind]

    @property
    def state(self) -> str:
        if self.waiver.allowed_by:
            return f"allowed by {self.waiver.allowed_by}"
        return "approved" if self.waiver.granted else "needs approval"

    def diff(self, limit: int) -> DiffExcerpt:
        """Start with the hunks that name a test which the waiver is about, or that remove lines."""
        names = {
            re.split(r"::| > |\.", re.split(r": |\[", test)[0])[-1] for test in self.waiver.tests
        }

        def order(hunk: list[str]) -> tuple[bool, bool]:
            is_named = any(name in line for name in names for line in hunk)
            return not any(line.startswith("-") for line in hunk), not is_named

        hunks = sorted(trees.hunks(self.repo, self.old, self.new), key=order)
        lines = [line for hunk in hunks for line in hunk if not line.startswith("\\")]
        lines = self.clean("\n".join(lines)).split("\n") if lines else []
        shown = [sanitize(shorten(line, 160)).replace("\n", " ") for line in lines[:limit]]
        return DiffExcerpt(shown, len(lines) - len(shown))


class WaiverGroup(NamedTuple):
    members: list[ShownWaiver]

    @property
    def title(self) -> str:
        first, subjects = self.members[0], [member.waiver.subject for member in self.members]
        noun = "file" if first.waiver.is_file or first.waiver.kind == "unrecorded" else "test"
        noun = "finding" if first.waiver.kind == "finding" else noun
        shared = posixpath.commonprefix([_place(subject) + "/" for subject in subjects])
        place = shared.rpartition("/")[0]
        return f"{plural(len(subjects), noun)} {first.verb}" + (f" in {place}" if place else "")

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(member.waiver.reason for member in self.members))


def as_text(repo: Repo, baseline: str, verdict: Verdict, has_agent: bool = True) -> str:
    """Return the doubts and the waivers for a terminal. `baseline` is a tree."""
    if not (verdict.doubts or verdict.waivers):
        return ""
    values = template_values(repo, baseline, verdict)
    return templates.render("findings.txt.j2", has_agent=has_agent, **values)


def template_values(
    repo: Repo, baseline: str, verdict: Verdict, clean: Callable[[str], str] = str
) -> dict[str, Any]:
    def shown(waiver: Waiver) -> ShownWaiver:
        path = waiver.subject if waiver.is_file else ""
        new = trees.find(repo, verdict.tree, waiver.moved_to or path)
        old = trees.find(repo, waiver.against or baseline, path)
        return ShownWaiver(waiver, repo, old, new, clean)

    return {"verdict": verdict, "waiver_groups": _grouped(list(map(shown, verdict.waivers)))}


def _grouped(waivers: list[ShownWaiver]) -> list[WaiverGroup]:
    """Group no more than it takes. Small groups come first, so that an odd one out is seen."""
    for key in _GROUP_KEYS[len(waivers) > _MAX_UNGROUPED :]:
        groups = defaultdict(list)
        for each in waivers:
            groups[each.state, each.verb, key(each.waiver)].append(each)
        if len(groups) <= _MAX_GROUPS:
            break
    ordered = sorted(groups.values(), key=lambda group: (group[0].waiver.granted, len(group)))
    return list(map(WaiverGroup, ordered))


def _place(subject: str) -> str:
    """Return a test's file, or a file's directory."""
    return subject.partition("::")[0] if "::" in subject else posixpath.dirname(subject)


def _reader(waiver: Waiver) -> str:
    """Return the test that a fixture belongs to, without its parameters."""
    is_fixture = waiver.is_file and waiver.tests and not is_source(waiver.subject)
    return re.split(r": |\[", waiver.tests[0])[0] if is_fixture else ""


def _suffix(waiver: Waiver) -> str:
    return posixpath.splitext(waiver.subject)[1] if waiver.is_file else ""


_GROUP_KEYS: tuple[Callable[[Waiver], Hashable], ...] = (
    lambda waiver: waiver.digest,
    lambda waiver: (_suffix(waiver), waiver.reason, _reader(waiver) or _place(waiver.subject)),
    lambda waiver: (_suffix(waiver), waiver.reason),
    lambda waiver: (_suffix(waiver), bool(waiver.reason), _place(waiver.subject)),
    lambda waiver: (_suffix(waiver), bool(waiver.reason)),
)
