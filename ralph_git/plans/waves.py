"""Which tasks of a plan can be worked on side by side."""

import re
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from ralph_git.errors import RalphError
from ralph_git.plans.item import Items
from ralph_git.plans.plan import dependencies_with_parents
from ralph_git.text import join_names

_PARALLEL = re.compile(r"(?<!\w)\[P\]")  # spec-kit's tag


@lru_cache(maxsize=2)
def waves(items: Items) -> list[list[int]]:
    """Group the open tasks' positions, so that each task waits only for those of earlier groups.

    The first group is ready now. Within a group, the lowest priority comes first.
    """
    found = []
    try:
        graph = _graph(items, _stages(items))
    except RalphError:  # a task depends on one of a later section
        graph = _graph(items, stages=[])
    while graph.is_active():
        wave: list[int] = []
        while ready := graph.get_ready():
            wave += (node for node in ready if node >= 0)
            graph.done(*(node for node in ready if node < 0))
        graph.done(*wave)
        found.append(sorted(wave, key=lambda n: (items[n].priority, n)))
    return list(filter(None, found))


def _prerequisites(items: Items, stages: list[list[int]]) -> Iterator[tuple[int, int]]:
    """Yield each open task with one that it waits for. The node ~N is the end of stage N."""
    needs = dependencies_with_parents(items)
    nearest_open: list[int | None] = []  # of each task and the tasks that it is a part of
    for n, item in enumerate(items):
        above = None if item.parent is None else nearest_open[item.parent]
        nearest_open.append(n if item.is_open else above)
        if item.is_open:
            yield from ((n, other) for other in needs[n] if items[other].is_open)
            yield from [] if above is None else [(above, n)]
    for number, stage in enumerate(stages):
        yield from ((~number, n) for n in stage)
        yield from [(~number, ~(number - 1))] if number else []
        yield from ((n, ~(number - 1)) for n in stage if number and not needs[n])


def _stages(items: Items) -> list[list[int]]:
    """Split the open tasks into groups that go in order."""
    has_tags = any(_PARALLEL.search(item.title) for item in items)
    stages: list[list[int]] = []
    previous: object = None
    for position, outermost in _parts_first(items):
        is_alone = has_tags and not _PARALLEL.search(items[position].title)
        key = position if is_alone else (items[outermost].section,)
        stages += [[]] if key != previous else []
        stages[-1] += [position] if items[position].is_open else []
        previous = key
    return list(filter(None, stages))


def _parts_first(items: Items) -> Iterator[tuple[int, int]]:
    """Yield each task after its subtasks, with the outermost task that it is a part of."""
    above: list[int] = []
    for position, parent in [*enumerate(item.parent for item in items), (-1, None)]:
        while above and above[-1] != parent:
            yield above[-1], above[0]
            above.pop()
        above.append(position)


def _graph(items: Items, stages: list[list[int]]) -> TopologicalSorter[int]:
    graph = TopologicalSorter[int]({n: () for n, item in enumerate(items) if item.is_open})
    for node, needed in _prerequisites(items, stages):
        graph.add(node, needed)
    try:
        graph.prepare()
    except CycleError as error:
        cycle = sorted({n for n in error.args[1] if n >= 0})
        members = join_names(items[n].id or items[n].title for n in cycle)
        raise RalphError(
            f"side by side, a task follows its subtasks, so these wait for each other: {members}.",
            "Remove one of the dependencies, or run without --jobs.",
        ) from None
    return graph
