"""Finding the tests that ran at the start and no longer run, without those that were renamed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from ralph_git.gate.runners.results import Outcomes, with_status


class MissingTests(NamedTuple):
    lost: list[str]
    other_parameters: list[str]  # failed at the start, and cases with other ids took their place


def find_missing(
    start: Outcomes,
    now: Outcomes,
    declares_skips: Callable[[str], bool],
    proven: Collection[str] = (),
) -> MissingTests:
    """Compare two runs. `proven` has the tests that pass on the new code as they were.

    `declares_skips` tells whether a baseline file skips some of its own tests.
    """
    ran = with_status(start, "passed", "failed")
    skipped = [id for id in ran if id in now and now[id].status == "skipped"]
    absent = [id for id in ran if id not in now]
    new = [id for id in with_status(now, "passed", "failed") if id not in start]
    unmatched, new = _unmatched(absent, new, without_parameters)
    unproven = {id for id in absent if start[id].status == "failed" and id not in proven}
    renamed = [id for id in unmatched if id not in unproven]
    both = now | start
    kept_files = {t.file for t in start.values()} & {t.file for t in now.values()}
    for key in (short_name, _suite):
        renamed, new = _unmatched(renamed, new, key)
    moved, new = _unmatched(
        [id for id in renamed if id in proven],
        new,
        lambda id: both[id].file if both[id].file in kept_files else "",
    )
    lost = [
        *skipped,
        *moved,
        *(id for id in renamed if id not in proven),
        *(id for id in unmatched if id in unproven),
    ]
    lost += _never_loaded(start, now, declares_skips, proven if new else ())
    return MissingTests(lost, sorted(unproven.difference(unmatched)))


def short_name(id: str) -> str:
    """Return a test's own name, without its file, its suite and its parameters."""
    name = re.split(r"::| > ", without_parameters(id))[-1]
    return name if " " in name else name.rpartition(".")[2]


def _suite(id: str) -> str:
    return without_parameters(id).removesuffix(short_name(id))


def without_parameters(id: str) -> str:
    place, separator, name = id.partition("[")[0].rpartition("::")
    return place + separator + name.partition("/")[0]  # Go's subtests follow a slash


def _unmatched(
    old: list[str], new: list[str], key: Callable[[str], str]
) -> tuple[list[str], list[str]]:
    """Pair old and new tests that have the same key, and return the rest of each."""
    spare = defaultdict(list)
    for id in new if old else ():
        spare[key(id)].append(id)
    paired = {id: spare[key(id)].pop() for id in old if spare[key(id)]}
    taken = set(paired.values())
    return [id for id in old if id not in paired], [id for id in new if id not in taken]


def _never_loaded(
    start: Outcomes, now: Outcomes, declares_skips: Callable[[str], bool], proven: Collection[str]
) -> list[str]:
    """List what does not run in the files that could not be loaded at the start."""
    unloaded = {start[id].file: id for id in with_status(start, "unloaded") if start[id].file}
    by_file = defaultdict[str, Outcomes](dict)
    for id, outcome in now.items():
        if outcome.file in unloaded:
            by_file[outcome.file][id] = outcome
    lost = []
    for file, id in unloaded.items():
        if not (tests := by_file[file]):
            was_moved = any(each.startswith(f"{file}::") for each in proven)
            lost += [] if was_moved else [id]
        elif not (with_status(tests, "passed") and declares_skips(file)):
            lost += with_status(tests, "skipped")
    return lost
