"""What shows that a goal is met, as a person reads it: the points, the tests and the pictures."""

import base64
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ralph_git import templates
from ralph_git.git.repo import Repo
from ralph_git.model.review import Point, Review, TestNames
from ralph_git.model.verdict import Verdict
from ralph_git.text import head_and_tail, plural, sanitize
from ralph_git.workspace import review_files

_ORDER = ("broken", "not shown", "shown")
_MAX_PICTURES = 12
_MAX_SCRIPT = 20_000  # characters
_PICTURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


class Picture(NamedTuple):
    name: str
    url: str  # that has its data


def as_text(verdict: Verdict, points: list[Point], hint: str = "") -> str:
    """Return the points and the evidence for a terminal, with what is wrong first."""
    ordered = sorted(points, key=lambda point: _ORDER.index(point.status))
    lines = evidence(verdict, hint)
    return templates.render("goal.txt.j2", points=ordered, evidence=lines, gist=_gist)


def _gist(output: str) -> str:
    """Return the last line that names an error, since Node and test runners print more after it."""
    lines = output.strip().splitlines()
    errors = [line for line in lines if re.search(r"(?i)error\b|panic|\b(got|expected)\b", line)]
    return (errors or lines)[-1]


def evidence(verdict: Verdict, hint: str = "") -> list[str]:
    """Say what shows the change, once the work is finished. `hint` is for want of a review."""
    if not (verdict.final and verdict.passes_if_approved):
        return []
    lines = list(_of_tests(verdict))
    if not (verdict.review or verdict.reviews):
        lines.append(f"There was no review{hint}.")
    return lines


def _of_tests(verdict: Verdict) -> Iterator[str]:
    if not (proof := verdict.proof):
        return
    if proof.fixed.count:
        yield f"Failed at the start, and passing now: {_listed(proof.fixed)}"
    if proof.new.count:
        yield f"New or changed, and failing without the change: {_listed(proof.new)}"
    if proof.untried.count:
        yield f"New and passing, but not tried without the change: {_listed(proof.untried)}"
    elif not (proof.shows_change or any(check.kind == "holdout" for check in verdict.checks)):
        yield "No test shows the change: the checks tell only that nothing broke."
    if proof.own_tests:
        passed = sum(check.tests.passed for check in verdict.checks if check.tests)
        yield f"The agent wrote {proof.own_tests} of the {plural(passed, 'passing test')}."


def _listed(names: TestNames) -> str:
    more = f" and {names.count - 3} more" if names.count > 3 else ""
    return ", ".join(names.first[:3]) + more


def pictures(repo: Repo, review: Review | None) -> list[Picture]:
    found = []
    for name, data in review_files.contents(repo, review.files if review else "").items():
        if kind := next((kind for start, kind in _PICTURES.items() if data.startswith(start)), ""):
            found.append(
                Picture(name, f"data:image/{kind};base64,{base64.b64encode(data).decode()}")
            )
    return found[:_MAX_PICTURES]


def scripts(repo: Repo, review: Review | None, clean: Callable[[str], str]) -> dict[str, str]:
    """Return the files that the points' commands name, and those that these name."""
    if not review:
        return {}
    texts = review_files.texts(repo, review.files)
    commands = "\n".join(point.command for point in review.points)
    named = "\n".join([commands, *(text for name, text in texts.items() if name in commands)])
    used = (name for name in texts if name in named)
    return {name: head_and_tail(sanitize(clean(texts[name])), _MAX_SCRIPT) for name in used}
