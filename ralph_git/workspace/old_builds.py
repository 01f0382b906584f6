"""What a tree was lent that the person's code has made, and that could stand in for a commit's."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ralph_git.git import disk, excludes, trees
from ralph_git.git.gc import GIT_ERRORS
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
