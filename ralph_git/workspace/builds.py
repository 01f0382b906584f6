"""Keeping from a check tree what was built from the project's code, so that the checks build it."""

import os
import posixpath
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from ralph_git.git import disk, excludes, trees, worktrees
from ralph_git.git.gc import GIT_ERRORS
from ralph_git.workspace import lending
from ralph_git.workspace.dependencies import (
    is_dependency,
    is_python_environment,
    read_manifest,
    script,
)
from ralph_git.workspace.work_tree import WorkTree

_MAX_PROGRAM = 200_000_000  # bytes
_MAX_WALKED = 100_000  # paths in one directory, which may be a data set
_ROOTS = ("src", "source", "java", "esm", "cjs", "es", "types", "classes")  # of modules
_RECORD = re.compile(
    r"(?i)\.?(last[._-]?)?(built|build[._-]?(hash|stamp|sum|cache)|stamp)"
    r"(\.(log|txt|json|hash|stamp|sum|md5|sha\d*))?$"
)


def withhold(tree: WorkTree, from_scratch: bool, has_lost_files: bool) -> None:
    """Remove the builds from what was just lent, and `from_scratch` also from the dependencies.

    The records of builds go too, whenever the files that they tell of may be gone.
    """
    top, ledger = tree.files, tree.ledger
    if not (ledger.just_lent or from_scratch or has_lost_files):
        return
    modules = cache(partial(_tracked_modules, tree))
    for root in sorted({*ledger.just_lent, *worktrees.untracked_roots(tree.repo.top)}):
        if disk.has_link_above(top, root):
            continue
        # An overlay has just dropped its changes, and with them what was removed from it.
        is_back = from_scratch and root in ledger.overlays and root in ledger.withheld
        if root in ledger.just_lent or is_back:
            programs = _programs(top, root, tree.site.checkout.top, modules)
            ledger.withheld |= programs
            _remove(tree, chain.from_iterable(programs.values()))
        elif from_scratch and is_dependency(top, root):
            _remove(tree, chain.from_iterable(_of_cargo(top, root).values()))
        _remove(tree, _records(tree, root))
    ledger.just_lent.clear()


def missing(tree: WorkTree) -> dict[str, list[str]]:
    """Return the builds that were withheld, and of which no check has made any file."""
    return {
        build: paths
        for build, paths in sorted(tree.ledger.withheld.items())
        if not any(os.path.lexists(tree.files / path) for path in paths)
    }


def named_in(output: str, builds: Mapping[str, list[str]]) -> str:
    """Return a build of which a command's output names a file, with or without its suffix."""
    for build, paths in builds.items():
        endings = {"/".join(path.split("/")[-2:]) for path in paths}
        modules = {posixpath.splitext(ending)[0] for ending in endings if "/" in ending}
        if any(name in output for name in endings | modules):
            return build
    return ""


@contextmanager
def lending_missing(tree: WorkTree) -> Iterator[None]:
    checkout, top, copied = tree.site.checkout.top, tree.files, []
    try:
        for path in chain.from_iterable(missing(tree).values()):
            if (checkout / path).is_file() and lending.make_parents(top, path):
                copied.append(path)
                shutil.copy2(checkout / path, top / path)
                tree.ledger.add(top, path)
        yield
    finally:
        _remove(tree, copied)


def lent(tree: WorkTree) -> list[str]:
    """List where a build may remain: its directories, and the project's installed packages."""
    top, roots = tree.site.checkout.top, sorted({*tree.ledger.copies, *tree.ledger.overlays})
    built = (path for path in roots if excludes.is_built_code(path) and (top / path).is_dir())
    environments = (path for path in roots if is_python_environment(top, path))
    installed = (copy for path in environments for copy in _installed_copies(top, path))
    return [*(path for path in built if not is_dependency(top, path)), *installed]


def _remove(tree: WorkTree, files: Iterable[str]) -> None:
    for path in files:
        if not disk.has_link_above(tree.files, path):
            disk.make_writable((tree.files / path).parent)
            disk.remove(tree.files / path)
            tree.ledger.stamps.pop(path, None)
            tree.ledger.copies.discard(path)


def _programs(
    top: Path, root: str, checkout: Path, modules: Callable[[], set[str]]
) -> dict[str, list[str]]:
    """List the built files, by build directory. Downloaded tools and settings are none."""
    if is_dependency(top, root):
        return _of_cargo(top, root)
    is_build = excludes.is_built_code(root)
    is_of_package = is_build and _has_build_script(top, root)

    def is_built(path: str, status: os.stat_result) -> bool:
        suffix = PurePosixPath(path).suffix
        if is_of_package and suffix.endswith("js"):
            return True
        # A server's tests often need a front end's page, and none of its code.
        is_output = suffix in (".o", ".class") or (is_build and suffix not in ("", ".html"))
        if is_output and _module(path) in modules():
            return True
        if suffix in excludes.EXTENSION_MODULES and not is_build:
            return False
        return _is_compiled_in(checkout, top / path, status)

    walked = islice(disk.walk(top, root), _MAX_WALKED)
    files = (each for each in walked if stat.S_ISREG(each[1].st_mode))
    found = [path for path, status in files if is_built(path, status)]
    return {root: found} if found else {}


def _is_compiled_in(checkout: Path, file: Path, status: os.stat_result) -> bool:
    if not status.st_mode & stat.S_IXUSR or status.st_size > _MAX_PROGRAM:
        return False
    data = file.read_bytes()
    return b"\0" in data and bytes(checkout) in data  # a compiler records where the source was


def _of_cargo(top: Path, root: str) -> dict[str, list[str]]:
    """List the programs in a `target`, by profile. Cargo can restore them without compiling."""
    if posixpath.basename(root) != "target":
        return {}
    found: dict[str, list[str]] = {}
    for marker in chain((top / root).glob("*/.fingerprint"), (top / root).glob("*/*/.fingerprint")):
        profile = marker.parent
        for file in chain(profile.glob("*"), profile.glob("examples/*")):
            path, mode = file.relative_to(top).as_posix(), file.lstat().st_mode
            if stat.S_ISREG(mode) and mode & stat.S_IXUSR:
                found.setdefault(profile.relative_to(top).as_posix(), []).append(path)
    return found


def _records(tree: WorkTree, root: str) -> list[str]:
    """List the files by which a build that goes by content would know its work as done."""
    top = tree.files
    if posixpath.basename(root) == "node_modules":
        return [file.relative_to(top).as_posix() for file in (top / root).glob(".*/*tsbuildinfo*")]
    is_of_package, found = _has_build_script(top, root), []

    def is_skipped(path: str) -> bool:
        return f"{path}/" in tree.ledger.whole or is_dependency(top, path)

    for path, status in disk.walk(top, root, is_skipped):
        name = posixpath.basename(path)
        is_record = "tsbuildinfo" in name or (is_of_package and _RECORD.match(name))
        if is_record and stat.S_ISREG(status.st_mode):
            found.append(path)
    return found


def _has_build_script(top: Path, root: str) -> bool:
    return bool(script(read_manifest((top / root).parent), "build"))


def _tracked_modules(tree: WorkTree) -> set[str]:
    """Name the tracked files, also those that the run has deleted: their output still loads."""
    paths = trees.paths(tree.repo, tree.repo.tree_of(tree.repo.head))
    with suppress(*GIT_ERRORS):  # gc may have pruned a tree that was rewritten since
        paths += trees.paths(tree.repo, tree.ledger.lent_for)
    return set(map(_module, paths))


def _module(path: str) -> str:
    """Return what a source has in common with its output: a/b for src/a/b.ts and dist/a/b.d.ts."""
    folder, _, name = path.rpartition("/")
    folder = posixpath.basename(folder)
    is_root = folder in _ROOTS or excludes.is_built_code(folder)
    return f"{'' if is_root else folder}/{name.partition('.')[0] or name}"


def _installed_copies(top: Path, environment: str) -> Iterator[str]:
    """Yield what `pip install .` has copied from beside an environment into it."""
    project = (top / environment).parent
    markers = (*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py"))
    for packages in (top / environment).glob("lib/python*/site-packages"):
        copies = (packages / marker.parent.name for marker in markers)
        yield from (copy.relative_to(top).as_posix() for copy in copies if copy.is_dir())
