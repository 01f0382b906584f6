"""Whether a goal is about a check. Only then may one that is red at the start stand in its way."""

import re

from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.tools import Kind

_SUBJECTS: dict[Kind, str] = {
    "lint": r"lint\w*|formatter|(compiler|clippy) warnings",
    "types": r"type.?(check|error)\w*|types",
    "build": r"build|compil\w+",
    "tests": r"tests?|specs?|suite",
}
_COMMON_WORDS = ("go", "cargo", "mix", "node", "build", "make", "test", "check", "standard", "next")
_BEFORE = r"fix\w*|repair|resolve|clean up|satisfy|failing|broken|red|get rid of"
_AFTER = r"pass\w*|green|clean|happy|fail\w*|errors?|warnings|is broken|again|succeeds?"
_HANG = re.compile(r"(?i)\b(hangs?|hanging|deadlock\w*|(infinite|endless) loop)\b")


def is_about(goal: str, candidate: CheckCandidate) -> bool:
    """Look for words such as "fix the lint errors" or "make mypy pass"."""
    programs = (each[1] for each in candidate.does if each[1] not in _COMMON_WORDS)
    names = "|".join(map(re.escape, (candidate.name, *programs)))
    subject = rf"({_SUBJECTS[candidate.kind]}|CI|checks|{names})"
    gap = r"\W+(\w+\W+){0,3}?"
    pattern = rf"(?i)(?<!\w)(({_BEFORE}){gap}{subject}|{subject}\W+(\w+ )?({_AFTER}))(?!\w)"
    return bool(re.search(pattern, goal))


def is_about_a_hang(goal: str) -> bool:
    return bool(_HANG.search(goal))
