"""One task of a plan, in any file format."""

from typing import NamedTuple


class PlanItem(NamedTuple):
    title: str
    done: bool
    optional: bool = False
    id: str = ""
    priority: float = float("inf")
    depends_on: tuple[str, ...] = ()  # ids or titles
    details: str = ""  # its description and acceptance criteria
