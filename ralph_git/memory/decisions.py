"""Parsing a decision into labelled items, and comparing decisions."""

import math
import re
from functools import cache
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from ralph_git.text import says_nothing

Label = Literal["constraint", "ruled out", "lifted", "next", "remark"]

_LABEL_PATTERNS: dict[Label, str] = {
    "constraint": "constraints?|invariants?|约束|限制",
    "ruled out": "ruled?[ _-]?out(?: paths?)?|rejected|dead[ -]ends?|已?排除",
    "lifted": "lift(?:ed)?(?: constraints?)?|解除",
    "next": "next(?: steps?)?|下一步",
}
_BULLET = re.compile(r"\s*(?:[-*+•‣◦–—]\s+|[•‣◦]|\d{1,3}[.)、]\s*|#{1,6}\s+)")
_LABEL = re.compile(
    r"[-*_`\[]*(?:" + "|".join(f"({names})" for names in _LABEL_PATTERNS.values()) + r")"
    r"(?:[*_`]*(?:\s*[:：]|\s+[-–—]\s|\]:?|\s*$)|[*_]{2})(?:[*_`]+(?=\s|$))?\s*",
    re.IGNORECASE,
)
_ID = r"[*_`(\[]*[Cc]\d{1,9}\b[*_`)\]]*"
_LEADING_IDS = re.compile(rf"(?:constraints? )?{_ID}(?:(?:[\s,;&+/]|and){{1,6}}{_ID})*")
_ORIGIN = re.compile(r"\s*\((?:rounds? \d+|lesson)[^()]{0,60}\)\s*$")  # as the prompt shows it
_FILLERS = {"a", "an", "the", "is", "are", "be", "it", "that", "because", "since", "as", "please"}


class DecisionItem(NamedTuple):
    label: Label
    text: str
    normalized: tuple[str, ...]

    @property
    def is_lesson(self) -> bool:
        return self.label in ("constraint", "ruled out")


@cache
def items(decision: str) -> tuple[DecisionItem, ...]:
    """Parse a decision into its items.

    A label alone on a line applies to the list below it. An indented line continues the one above.
    """
    found: list[tuple[Label, str]] = []
    heading: Label = "remark"
    depth = 0.0  # a line that is indented further continues the last item
    for line in filter(str.strip, decision.split("\n")):
        bullet = _BULLET.match(line)
        text = line[bullet.end() if bullet else 0 :].strip()
        indent = len(line) - len(line.lstrip())
        label, text = _split_label(text)
        if label and not text:
            heading, depth = label, math.inf
        elif not label and found and indent > depth:
            found[-1] = (found[-1][0], f"{found[-1][1]} {text}")
        elif not label and line.startswith("#"):
            heading = "remark"
        else:
            heading, depth = ("remark" if label else heading), indent
            found.append((label or heading, text))
    return tuple(item(label, text) for label, text in found if not _is_empty(text))


def item(label: Label, text: str) -> DecisionItem:
    text = _ORIGIN.sub("", text)
    return DecisionItem(label, text, _normalize(text))


def leading_ids(text: str) -> list[str]:
    """Return the ids that start a `lifted:` line. One in its reason is not lifted."""
    match = _LEADING_IDS.match(text)
    return re.findall(r"C\d+", re.sub(r"(?<=\d) \(C\d+$", "", match[0].upper())) if match else []


def _split_label(text: str) -> tuple[Label | None, str]:
    """Return a line's label and the rest, without an id that was copied from the prompt."""
    if lift := re.match(rf"(?i)lift(?:ed)? (?={_ID})", text):
        return "lifted", text[lift.end() :]
    match = _LABEL.match(bare := re.sub(rf"^{_ID}:? ", "", text))
    if not match or not match.lastindex:
        return None, text
    label, rest = list(_LABEL_PATTERNS)[match.lastindex - 1], bare[match.end() :]
    return label, rest if label == "lifted" else re.sub(r"^(C\d+:|\[C\d+\]) ", "", rest)


def _is_empty(text: str) -> bool:
    return text.startswith("```") or (len(text) < 40 and says_nothing(text))


def _normalize(text: str) -> tuple[str, ...]:
    """Reduce text to the words that matter, so that a repeat compares equal.

    Numbers, names, operators and the order of words are kept.
    """
    words = re.findall(r"-?\d+(?:\.\d+)*|[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[<>=!+#]+", text)
    lowered = (word if len(word) == 1 and word.isupper() else word.casefold() for word in words)
    return tuple(word for word in lowered if word not in _FILLERS and word != "!")


def similarity(earlier: str, later: str) -> float | None:
    """Return how alike two decisions are, from 0 to 1, ignoring lessons that both repeat."""
    before, after = items(earlier), items(later)
    if not before or not after:
        return None
    lessons = {each.normalized for each in before if each.is_lesson}
    shared = lessons & {each.normalized for each in after}
    texts = [
        " ".join(each.text for each in side if each.normalized not in shared).casefold()
        for side in (before, after)
    ]
    return round(fuzz.ratio(*texts) / 100, 3)  # by characters, so Chinese needs no word breaks


@cache
def normalized_items(decision: str) -> frozenset[tuple[str, ...]]:
    return frozenset(each.normalized for each in items(decision))


def lift_score(lift: DecisionItem, lesson: DecisionItem) -> float:
    """Return how well a `lifted:` line matches a lesson, from 0 to 1.

    The line may add a reason to the lesson's text, or leave one out.
    """
    lifted, target = " ".join(lift.normalized), " ".join(lesson.normalized)
    shorter, longer = sorted((lift.normalized, lesson.normalized), key=len)
    if not shorter or not {word for word in shorter if re.search(r"\d", word)} <= set(longer):
        return 0
    contained = fuzz.partial_ratio(f" {lifted} ", f" {target} ")
    # If several lessons contain the line, the one that is most like it as a whole wins.
    return (contained * 0.99 + fuzz.ratio(lifted, target) * 0.01) / 100
