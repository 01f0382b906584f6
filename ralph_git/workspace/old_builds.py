"""What a tree was lent that the person's code has made, and that could stand in for a commit's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path, PurePosixPath

from ralph_git.git import disk, excludes, trees
from ralph_git.git.gc import GIT_ERRORS
from ralph_git.workspace import lending, programs
from ralph_git.workspace.dependencies import is_dependency, is_python_environment
from ralph_git.workspace.work_tree import WorkTree

_ROOTS = ("src", "source", "java", "esm", "cjs", "es", "types", "classes")  # of modules


def lent_builds(tree: WorkTree) -> list[str]:
    """List the directories of build output, and the project's packages that are installed."""
    top, lent = tree.site.checkout.top, sorted({*tree.ledger.copies, *tree.ledger.overlays})
    built = (path for path in lent if excludes.is_built_code(path) and (top / path).is_dir())
    environments = (path for path in lent if is_python_environment(top, path))
    installed = (copy for path in environments for copy in _installed_copies(top, path))
    return [*(path for path in built if not is_dependency(top, path)), *installed]


def missing_builds(tree: WorkTree) -> dict[str, list[str]]:
    """Return the builds that were withheld, and of which no check has made any program."""
    return {
        build: paths
        for build, paths in sorted(tree.ledger.withheld.items())
        if not any(os.path.lexists(tree.files / path) for path in paths)
    }


@contextmanager
def lending_missing_builds(tree: WorkTree) -> Iterator[None]:
    checkout, top, lent = tree.site.checkout.top, tree.repo.top, []
    for path in chain.from_iterable(missing_builds(tree).values()):
        if lending.make_parents(top, path) and not disk.copy(checkout / path, top / path):
            tree.ledger.add(top, path)
            lent.append(path)
    try:
        yield
    finally:
        for path in lent:
            tree.ledger.forget(path)
            if not disk.has_link_above(top, path):
                disk.remove(top / path)


def remove_build_records(tree: WorkTree) -> None:
    """Keep a compiler that goes by content from skipping a build whose output was withheld."""
    modules = (path for path in tree.ledger.overlays if path.endswith("node_modules"))
    for root in (*tree.ledger.copies, *modules) if missing_builds(tree) else ():
        for path in programs.build_records(tree.files, root):
            disk.remove(tree.files / path)


def remove_orphans(tree: WorkTree, shown: str) -> None:
    """Remove what was built from a source that is gone. Compilers leave it, and it still loads."""
    if not (builds := [*lent_builds(tree), *filter(excludes.is_build_output, tree.ledger.copies)]):
        return
    gone = []
    with suppress(*GIT_ERRORS):  # gc may have pruned a tree that was rewritten since
        gone = [c.path for c in trees.changes(tree.repo, tree.ledger.lent_for, shown) if not c.new]
    if not gone:
        return
    orphans = set(map(_module, gone)) - set(map(_module, trees.paths(tree.repo, shown)))
    for root in (root for root in builds if not disk.has_link_above(tree.files, root)):
        for path, status in list(disk.walk(tree.files, root)):
            has_suffix = PurePosixPath(path).suffix  # a program without one may be any tool
            if disk.is_file_or_link(status) and has_suffix and _module(path) in orphans:
                (tree.files / path).unlink()


def _module(path: str) -> str:
    """Return what a source has in common with its output: a/b for src/a/b.ts and dist/a/b.d.ts."""
    file = PurePosixPath(path)
    folder = file.parent.name
    is_root = folder in _ROOTS or excludes.is_built_code(folder)
    return f"{'' if is_root else folder}/{file.name.partition('.')[0] or file.name}"


def _installed_copies(top: Path, environment: str) -> Iterator[str]:
    """Yield what `pip install .` has copied from beside an environment into it."""
    project = (top / environment).parent
    markers = (*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py"))
    for packages in (top / environment).glob("lib/python*/site-packages"):
        copies = (packages / marker.parent.name for marker in markers)
        yield from (copy.relative_to(top).as_posix() for copy in copies if copy.is_dir())
