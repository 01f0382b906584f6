"""One task of a plan, in any file format."""

from typing import NamedTuple

# A line's index in Markdown. Otherwise the keys and indexes that lead to the task.
Place = tuple[int | str, ...]

MAX_TITLE = 2000  # characters


class PlanItem(NamedTuple):
    title: str
    done: bool = False
    optional: bool = False
    id: str = ""
    priority: float = float("inf")
    depends_on: tuple[str, ...] = ()  # ids or titles
    details: str = ""  # its description and acceptance criteria
    place: Place = ()
    parent: int | None = None  # the position of the task that it is a part of
    context: tuple[str, ...] = ()  # such as its heading, to tell it from a task with its title
    section: int | str = ""  # the same for the tasks of one section or phase
    notes: tuple[str, ...] = ()  # what stands with it: its heading, lines below, other fields
    source: str = ""  # as its format writes it, to copy it into another version of the plan

    @property
    def is_open(self) -> bool:
        return not (self.done or self.optional)


Items = tuple[PlanItem, ...]
