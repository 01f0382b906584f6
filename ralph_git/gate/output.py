"""Reading a check's output: how many tests failed, the metric, and a missing program."""

import math
import re

from ralph_git.text import head_and_tail, shorten
from ralph_git.units import NUMBER

MAX_REPORT = 4000  # characters

# The numbers that a pattern finds are added up. The first pattern that finds any counts.
_SUMMARIES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^FAILED \((?:failures=(\d+))?(?:, )?(?:errors=(\d+))?",  # unittest
        r"^[= ]*(?=.* in [\d.]+s)(?:(\d+) failed)?(?:.*?\b(\d+) errors?)?.* in [\d.]+s",  # pytest
        r"^\s*Tests:?\s+(\d+) failed",  # Jest, Vitest
        r"^(?:#|ℹ) fail +(\d+)",  # node --test, TAP
        r"^\s*(\d+) (?:failing|tests? failed)$",  # Mocha, AVA
        r"^test result: FAILED\. \d+ passed; (\d+) failed",  # cargo
        r"Tests run: \d+, Failures: (\d+), Errors: (\d+), Skipped: \d+$",  # Maven
        r"^\d+ tests? completed, (\d+) failed",  # Gradle
        r"^\d+ (?:examples?|runs, \d+ assertions), (\d+) failures?(?:, (\d+) errors)?",  # Ruby
        r"^(?:\d+ passed, )?(\d+) failed\b",
    )
]
# An import error hides any number of failures, so after one there is no count.
_NEVER_RAN = re.compile(r"errors? during collection|unittest\.loader\._FailedTest")
# The lines of Go and Mocha for each test that passes, which would crowd out the failures.
_PASSED = re.compile(r"(?m)^(=== (RUN|PAUSE|CONT) | *--- PASS: | *✔ ).*\n")
_METRIC = re.compile(
    rf"(?<![\w.])(?:[-+]?\d+(?:,\d+)+(?:\.\d+)?|{NUMBER}|-?(?:nan|inf(?:inity)?)\b)", re.IGNORECASE
)
_MISSING = re.compile(
    r"([^\s:]+): (?:(?:command )?not found|No such file|Permission denied)"
    r"|cannot open (\S+): No such|python[\d.]*: No module named (\S+)|can't open file '(.+)'"
)


def count_failures(output: str) -> int | None:
    if _NEVER_RAN.search(output):
        return None
    lines = "\n".join(line for line in output.split("\n") if len(line) < 300)
    for pattern in _SUMMARIES:
        numbers = (number for match in pattern.finditer(lines) for number in match.groups())
        if total := sum(map(int, filter(None, numbers))):
            return total
    return len(re.findall(r"^--- FAIL: ", lines, re.MULTILINE)) or None  # Go has no summary


def last_number(stdout: str) -> float:
    if not (numbers := _METRIC.findall(stdout)):
        raise ValueError("printed no number on standard output")
    last = numbers[-1]
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", last):
        last = last.replace(",", "")
    if not re.fullmatch(NUMBER, last) or math.isinf(float(last)):
        raise ValueError(f"printed {last}, which is not a number like 12.5")
    return float(last)


def missing_program(command: str, status: int, output: str) -> str:
    """Return the missing program, if the command itself names it.

    A test may well call a program that the agent has yet to write.
    """
    match = _MISSING.search(output[-500:].rpartition("\n")[2])
    if not match or (match[1] and status not in (126, 127)):
        return ""
    name = next(filter(None, match.groups()))
    words = re.findall(r"[^\s;&|()'\"]+", command)
    return next((word for word in words if name == word or name.endswith(f"/{word}")), "")


def failure_report(output: str, failures: list[str]) -> str:
    """List the failing tests with their messages, followed by both ends of the output."""
    named = "\n".join(shorten(failure, 300) for failure in failures[:10])
    if len(failures) > 10:
        named += f"\n… and {len(failures) - 10} more"
    output = _PASSED.sub("", output)
    return f"{named}\n\n{head_and_tail(output, MAX_REPORT - len(named))}".strip()
