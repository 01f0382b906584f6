"""Taking a review's answer into what earlier ones have said. Nothing here runs a command."""

import re
from collections.abc import Iterable, Mapping

from msgspec import structs

from ralph_git.loop.review_reply import Answer
from ralph_git.model.review import Point
from ralph_git.model.waivers import Doubt

_NOT_FOR_A_REVIEW = ("review", "holdout")  # the doubts that only a person can settle


def merged(earlier: Iterable[Point], new: Iterable[Point]) -> tuple[Point, ...]:
    """Return all points. One that a later review speaks of again keeps its place."""
    rest, points = list(new), list[Point]()
    for old in earlier:
        again = next((point for point in rest if _is_same(old, point)), None)
        if again:
            rest.remove(again)
            points += _updated(old, again)
        elif old.is_complaint:
            points.append(old.not_shown("it was broken, and the next review did not name it again"))
        else:
            points.append(old)
    return (*points, *rest)


def _is_same(old: Point, new: Point) -> bool:
    words = [re.findall(r"\w+", point.text.lower()) for point in (old, new)]
    has_same_command = old.is_finding and old.command == new.command
    return words[0] == words[1] or old.id in words[1] or has_same_command


def _updated(old: Point, new: Point) -> list[Point]:
    if not old.is_finding:
        return [new]
    if old.status != "broken":  # its command stays a check
        return [old, new] if new.claim == "broken" else [old]
    if new.claim == "unchecked":
        return [old]
    if new.claim == "met":
        note = f'a review withdrew this finding, on the objection "{old.dispute}"'
        shown = new if new.status == "shown" else Point(text=old.text, claim="met")
        return [structs.replace(shown, text=old.text, note=note)]
    upheld = new if new.is_finding else old
    return [structs.replace(upheld, text=old.text, dispute=old.dispute, is_upheld=True)]


def may_be_cleared(doubts: Iterable[Doubt]) -> list[Doubt]:
    return [doubt for doubt in doubts if doubt.kind not in _NOT_FOR_A_REVIEW]


def cleared_by(answer: Answer, doubts: Iterable[Doubt]) -> dict[str, str]:
    """Return the review's reason for each doubt that it clears, by the doubt's digest."""
    has_tried_all = all(point.claim != "unchecked" for point in answer.points)
    cleared = {}
    for doubt in may_be_cleared(doubts):
        if doubt.kind == "unchecked" and has_tried_all:
            cleared[doubt.digest] = "it has left nothing unchecked"
        for subject, reason in answer.cleared.items():
            if doubt.id in subject or subject == doubt.place:
                cleared[doubt.digest] = reason
    return cleared


def with_cleared(doubts: Iterable[Doubt], reasons: Mapping[str, str]) -> tuple[Doubt, ...]:
    return tuple(
        structs.replace(doubt, holds=False, cleared=reasons[doubt.digest])
        if doubt.digest in reasons
        else doubt
        for doubt in doubts
    )
