"""Parsing and formatting counts, durations and metric targets."""

import operator
import re
from typing import NamedTuple

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def parse_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]?)", text.strip().lower())
    count = round(float(match[1]) * _SCALES[match[2]], 6) if match else None
    if count is None or not count.is_integer():
        raise ValueError("a whole number, such as 20, 500k or 5M")
    return int(count)


def parse_duration(text: str) -> float:
    part = r"(\d{1,9}(?:\.\d+)?) ?([smhd]) ?"
    text = re.sub(r"^[\d.]+$", r"\g<0>s", text.strip().lower())
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError("a duration, such as 90s, 30m or 1h30m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text))


class Target(NamedTuple):
    comparison: str
    value: float

    def met_by(self, metric: float) -> bool:
        return bool(_COMPARISONS[self.comparison](metric, self.value))

    def score(self, metric: float) -> float:
        """Return the metric with its sign chosen so that higher is better."""
        return metric if self.comparison.startswith(">") else -metric


def parse_target(text: str) -> Target:
    if not (match := re.fullmatch(rf"([<>]=?) *({NUMBER})%?", text.strip())):
        raise ValueError("a comparison in quotes, such as '>=0.95' or '<120'")
    return Target(match[1], float(match[2]))


def format_count(count: float) -> str:
    if count < 1000:
        return f"{count:.0f}"
    return f"{count / 1e3:.3g}k" if count < 999_500 else f"{round(count / 1e6, 2):g}M"


def format_duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes, "m"), (rest, "s")]
    if minutes >= 60:
        parts = [(minutes // 60, "h"), (minutes % 60, "m")]
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)
