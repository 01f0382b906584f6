"""Classifying the errors that agent CLIs report. The wordings are from their source."""

import re
import time
from collections.abc import Container
from typing import NamedTuple

from ralph_git.agents.reset_times import reset_time
from ralph_git.model.session import Failure, FailureKind
from ralph_git.text import one_line


class _Rule(NamedTuple):
    kind: FailureKind
    statuses: Container[int]
    wordings: str = ""


# The first match decides. Wordings that contradict their HTTP status come first.
_RULES = (
    _Rule("failed", (), r"output token maximum|content_filter|prompt is too long|disk quota"),
    _Rule("transient", (), r"another Claude Code process is refreshing|no capacity available"),
    _Rule("limit", (), r"out of extra usage"),
    _Rule(
        "billing",
        (402,),
        r"credit balance|out of (usage )?credits|spend(ing)? (cap|limit)|insufficient_quota"
        r"|quota exceeded\. check your plan|upgrade to plus|limit: 0(?![.\d]\d|\d)"
        r"|allocation has been disabled|seat type doesn.t include",
    ),
    _Rule("transient", (408, *range(499, 600))),
    _Rule(
        "config",
        (),
        r"disabled organization|organization has (been )?disabled|account is on hold"
        r"|issue with the selected model|model( provider \S+)? not found|model is not supported"
        r"|model \S+ does not exist|models/\S+ is not found|model_not_found"
        r"|is not available (with|on) |certificate (verification failed|has )|self.signed cert"
        r"|unknown (option|arguments?)\b|unexpected argument|error loading config"
        r"|config file .{0,200}is (not valid|invalid)|blocked by cloudflare"
        r"|requires setting the GOOGLE_CLOUD_PROJECT",
    ),
    _Rule("limit", (429,)),
    _Rule("login", (401, 403)),
    _Rule("config", (404,)),
    _Rule(
        "limit",
        (),
        r"\b429\b|too many requests|hit your .{0,30}limit|usage limit|rate.?limit|quota"
        r"|temporarily limiting",
    ),
    _Rule(
        "login",
        (),
        r"\b401\b|unauthori[sz]ed|not logged in|please (run /|log ?in)|authenticat|auth method"
        r"|api[ _]key|missing environment variable|could not be refreshed|token refresh failed"
        r"|(AWS|Google OAuth|default) credentials|signature has expired",
    ),
    _Rule(
        "transient",
        (),
        r"\b5(0[0234]|29)\b|overloaded|high (demand|load)|at capacity|capacity (is )?unavailable"
        r"|disconnected|connection|(cannot|unable to) connect|can.t reach|ECONN|fetch failed"
        r"|network.error|timed out|server.error|reading the server response|died unexpectedly"
        r"|may be incomplete|(before a|no) response was produced|transient|decompression failed",
    ),
)
_LONGEST = 100 * 365 * 86400  # seconds; a later reset could not be shown as a date
_STATUS = re.compile(r"(?:status:?|API Error:) ([45]\d\d)\b")


def classify(message: str, status: int = 0, until: float | None = None, body: str = "") -> Failure:
    """Classify a CLI's own error message, with the HTTP status and body if they are known.

    Never pass the agent's output, which may mention errors that it is working on.
    """
    text = f"{one_line(message, 2000)} {body[:2000]}"
    status = status or int(next(iter(_STATUS.findall(text)), 0))
    rule = next((rule for rule in _RULES if _applies(rule, text, status)), None)
    kind: FailureKind = rule.kind if rule else "failed"
    if kind == "limit" or (kind == "billing" and until):  # an allowance that is renewed
        until = until or reset_time(text, time.time())
        return Failure(
            "limit", one_line(message, 400), until and min(until, time.time() + _LONGEST)
        )
    return Failure(kind, one_line(message, 400))


def _applies(rule: _Rule, text: str, status: int) -> bool:
    return status in rule.statuses or bool(rule.wordings and re.search(rule.wordings, text, re.I))
