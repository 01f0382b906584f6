"""Classifying the errors that agent CLIs report."""

import re

from ralph_git.model.session import Failure
from ralph_git.text import one_line

_LOGIN = re.compile(
    r"\b401\b|unauthori[sz]ed|not logged in|please (run /|log ?in)|authenticat|auth method"
    r"|api[ _]key|environment variable|credit balance",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"\b429\b|too many requests|hit your .{0,30}limit|usage limit|rate.?limit|quota", re.IGNORECASE
)
_TRANSIENT = re.compile(
    r"\b5(0[0234]|29)\b|overloaded|high demand|disconnected|connection|ECONN|fetch failed"
    r"|timed out",
    re.IGNORECASE,
)


def classify(message: str, status: int = 0, until: float | None = None) -> Failure:
    """Classify a CLI's own error message.

    Never pass the agent's output, which may mention errors that it is working on.
    """
    message = one_line(message, 400)
    if re.search(r"(?i)disk quota|insufficient_quota|quota exceeded\. check your plan", message):
        return Failure("failed", message)  # waiting does not help
    if status == 429 or (not status and _LIMIT.search(message)):
        return Failure("limit", message, until)
    if status in (401, 403) or _LOGIN.search(message):
        return Failure("login", message)
    if status >= 500 or _TRANSIENT.search(message):
        return Failure("transient", message)
    return Failure("failed", message)
