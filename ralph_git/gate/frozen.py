"""Files that the agent may not change, and putting them back if it did."""

import posixpath
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from ralph_git.gate import plans
from ralph_git.history import trees
from ralph_git.history.repo import Repo
from ralph_git.run import Run
from ralph_git.text import listing


class Restoration(NamedTuple):
    tree: str
    paths: list[str]
    reason: str


def restore(repo: Repo, run: Run, before: str, left: str) -> Restoration:
    """The tree that the agent left, with its unfair edits undone."""
    start = run.start
    is_protected = matcher(run.settings.protect, start.directory)
    touched = trees.changed_paths(repo, before, left)
    named = (*start.frozen, *start.agent_settings)
    frozen = [p for p in touched if p != start.plan and (p in named or is_protected(p))]
    reasons = [f"{listing(frozen)} may not change"] if frozen else []
    if start.plan in touched:
        old, new = (trees.read(repo, tree, start.plan) for tree in (before, left))
        if unfair := plans.unfair_edit(old, new, start.plan):
            frozen.append(start.plan)
            reasons.append(f"in {start.plan}, {unfair}")
    return Restoration(trees.graft(repo, left, before, frozen), frozen, "; ".join(reasons))


@cache
def matcher(globs: Iterable[str], directory: str) -> Callable[[str], bool]:
    """Patterns as in a .gitignore that lies in the run's directory."""
    if not globs:
        return lambda _: False
    import pathspec

    spec = pathspec.GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs)
    return lambda path: spec.match_file(posixpath.relpath(f"/{path}", f"/{directory}"))
