"""Reading from a CLI's message when a limit resets."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

# Gemini: "reset after 8h44m7s", "retry in 3.2s".
_DELAY = re.compile(r"(?:reset after|retry after|retry in) ((?:\d+(?:\.\d+)?(?:h|ms?|s))+)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
# Codex: "again at Dec 28th, 2026 4:08 PM". Claude: "resets Aug 21 at 3pm (Europe/Paris)".
_MOMENT = re.compile(
    r"(?:again at|resets(?: at)?) "
    r"(?:(?P<day>[a-z]{3} \d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)


def reset_time(message: str, now: float) -> float | None:
    """Return the Unix time that the message names, if it names one."""
    if delay := _DELAY.search(message):
        parts = re.findall(r"([\d.]+)([a-z]+)", delay[1])
        return now + sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if moment := _MOMENT.search(message):
        with suppress(ValueError):
            today = datetime.fromtimestamp(now, _zone(moment["zone"]))
            return _next_moment(moment, today).timestamp() + 60  # it gives no seconds
    return None


def _next_moment(named: re.Match[str], today: datetime) -> datetime:
    day = f"{named['day'] or f'{today:%b %d}'} {named['year'] or today.year}"
    text = f"{day} {named['hour']}:{named['minute'] or '00'} {named['half']}"
    moment = datetime.strptime(text, "%b %d %Y %I:%M %p").replace(tzinfo=today.tzinfo)
    # A time that has only just passed is a limit that resets late, and not tomorrow's.
    if named["year"] or moment > today - timedelta(hours=1):
        return moment
    return moment.replace(year=moment.year + 1) if named["day"] else moment + timedelta(days=1)


def _zone(name: str | None) -> tzinfo | None:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name) if name else None
    return None
