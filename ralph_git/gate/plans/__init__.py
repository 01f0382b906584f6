"""Plan files: how many tasks are open, which is next, and whether an edit was fair."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

from ralph_git.errors import Refusal
from ralph_git.gate.plans import markdown, structured
from ralph_git.gate.plans.task import Task
from ralph_git.rounds import Tasks
from ralph_git.text import decode, listing, one_line

# By file ending. Anything else is Markdown.
FORMATS: dict[str, Callable[[str, str], Iterator[Task]]] = {
    ".json": structured.json_tasks,
    ".yaml": structured.yaml_tasks,
    ".yml": structured.yaml_tasks,
}


@lru_cache(maxsize=4)
def parse(text: str, name: str) -> tuple[Task, ...]:
    tasks = tuple(FORMATS.get(PurePath(name).suffix.lower(), markdown.tasks)(text, name))
    _refuse_cycles(tasks, name)
    return tasks


def tally(tasks: tuple[Task, ...]) -> Tasks:
    needed = _needed(tasks, "the plan")
    blocking = [n for n, task in enumerate(tasks) if not task.done and not task.optional]
    ready = (tasks[n] for n in blocking if all(tasks[other].done for other in needed[n]))
    upcoming = min(ready, key=lambda task: task.priority, default=None)
    done = sum(task.done for task in tasks)
    optional = len(tasks) - done - len(blocking)
    return Tasks(len(blocking), done, optional, upcoming.title if upcoming else None)


def unfair_edit(before: bytes, after: bytes, name: str) -> str:
    """Ticking and adding are fair. In a plan with no tasks, every line is a requirement."""
    try:
        old_text, new_text = decode(before, name), decode(after, name)
        old, new = parse(old_text, name), parse(new_text, name)
    except Refusal as refusal:
        return f"it was left unreadable: {str(refusal).splitlines()[0]}"
    if not old:
        lost = set(map(str.strip, old_text.split("\n"))) - set(map(str.strip, new_text.split("\n")))
        return "requirements were removed or reworded" if lost - {""} else ""
    if gone := Counter(map(_wording, old)) - Counter(map(_wording, new)):
        return f"tasks were removed, reworded or made optional: {listing(k[0] for k in gone)}"
    return ""


def _wording(task: Task) -> tuple[str, str, bool]:
    return " ".join(task.title.split()), task.terms, task.optional


def _needed(tasks: tuple[Task, ...], name: str) -> dict[int, list[int]]:
    """By position: what each open task waits for."""
    known = {task.title.casefold(): n for n, task in enumerate(tasks)}
    known |= {task.id.casefold(): n for n, task in enumerate(tasks) if task.id}
    needs = {n: () if task.done else task.needs for n, task in enumerate(tasks)}
    for n, wanted in needs.items():
        if unknown := [need for need in wanted if need.casefold() not in known]:
            raise Refusal(
                f'{name}: "{one_line(tasks[n].title)}" depends on {listing(unknown)}, '
                "but no task has that id or title.",
                "Correct the dependency, or add the task.",
            )
    return {n: [known[need.casefold()] for need in wanted] for n, wanted in needs.items()}


def _refuse_cycles(tasks: tuple[Task, ...], name: str) -> None:
    try:
        TopologicalSorter(_needed(tasks, name)).prepare()
    except CycleError as error:
        members = (tasks[n].id or tasks[n].title for n in sorted(set(error.args[1])))
        raise Refusal(
            f"{name}: these tasks wait for each other: {listing(members)}.",
            "Remove one of the dependencies.",
        ) from None
