"""A task, whatever kind of file it came from."""

from typing import NamedTuple


class Task(NamedTuple):
    title: str
    done: bool
    optional: bool = False
    id: str = ""
    priority: float = float("inf")
    needs: tuple[str, ...] = ()  # ids or titles
    terms: str = ""  # its description and acceptance criteria
