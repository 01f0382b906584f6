"""A cron schedule in words. `ralph cron list --json` prints these, so keep the wording."""

import calendar
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple


class _Wording(NamedTuple):
    """How one field reads as a step (*/N), as a range (A-B), and as a value or a list."""

    step: str
    range: str
    values: str
    show: Callable[[str], str] = str
    show_range_end: Callable[[str], str] | None = None


def _name(names: Sequence[str], value: str) -> str:
    """Look up a month or a weekday by its number or its first three letters."""
    by_prefix = {name[:3].lower(): name for name in names}
    return names[int(value)] if value.isdecimal() else by_prefix[value.lower()]


_month = partial(_name, list(calendar.month_name))
_weekday = partial(_name, ["Sunday", *calendar.day_name])  # 0 and 7 are both Sunday

_PAST = "past the hour"
_MINUTE = _Wording("every {} minutes", "minutes {} through {} " + _PAST, "at {} minutes " + _PAST)
_HOUR = _Wording(
    "every {} hours", "between {} and {}", "at {}", "{:0>2}:00".format, "{:0>2}:59".format
)
_DAY = _Wording("every {} days", "between day {} and {} of the month", "on day {} of the month")
_MONTH = _Wording("every {} months", "{} through {}", "only in {}", _month)
_WEEKDAY = _Wording("every {} days of the week", "{} through {}", "only on {}", _weekday)


def describe(schedule: str) -> str:
    """Describe five valid fields: "0 2 * * 1-5" is "At 02:00, Monday through Friday"."""
    minute, hour, day, month, weekday = map(_simplified, schedule.split())
    weekdays = _field(weekday, _WEEKDAY)
    if not (day.startswith("*") or weekday.startswith("*")):  # cron then fires if either matches
        weekdays = f"or on {weekdays.removeprefix('only on ')}"
    parts = [*_time(minute, hour), _field(day, _DAY), weekdays, _field(month, _MONTH)]
    text = ", ".join(filter(None, parts))
    return text[0].upper() + text[1:]


def _simplified(field: str) -> str:
    """Drop a list's repeats. python-crontab writes the weekdays 0-7 as "0,*"."""
    items = dict.fromkeys(field.split(","))
    return "*" if "*" in items else ",".join(items)


def _time(minute: str, hour: str) -> list[str]:
    if minute.isdecimal() and hour.replace(",", "").isdecimal():
        *others, last = (f"{each:0>2}:{minute:0>2}" for each in hour.split(","))
        return [f"at {', '.join(others)} and {last}" if others else f"at {last}"]
    if (minutes := re.fullmatch(r"(\d+)-(\d+)", minute)) and hour.isdecimal():
        return [f"every minute between {hour:0>2}:{minutes[1]:0>2} and {hour:0>2}:{minutes[2]:0>2}"]
    if minute == "0" and (hour == "*" or "/" in hour):
        return [_field(hour, _HOUR) or "every hour"]
    if hour.isdecimal() and (minute == "*" or "/" in minute):
        hour = f"{hour}-{hour}"
    return [_field(minute, _MINUTE) or "every minute", _field(hour, _HOUR)]


def _field(field: str, wording: _Wording) -> str:
    if "," in field:
        *others, last = (_list_item(item, wording) for item in field.split(","))
        return wording.values.format(f"{', '.join(others)}{',' if others[1:] else ''} and {last}")
    span, _, step = field.partition("/")
    parts = [wording.step.format(step)] if step else []
    if span != "*":
        pattern = wording.range if "-" in span else wording.values
        parts.append(pattern.format(*_ends(span, wording)))
    return ", ".join(parts)


def _list_item(item: str, wording: _Wording) -> str:
    return _field(item, wording) if "/" in item else " through ".join(_ends(item, wording))


def _ends(span: str, wording: _Wording) -> list[str]:
    first, *last = span.split("-")
    return [wording.show(first), *map(wording.show_range_end or wording.show, last)]
