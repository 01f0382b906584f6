"""Finding the programs that were built from the person's code. A check tree is lent none."""

import posixpath
import stat
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from ralph_git.git import disk, excludes
from ralph_git.workspace.dependencies import is_dependency, read_manifest, script

_MAX_PROGRAM = 200_000_000  # bytes


def find(top: Path, root: str, checkout: Path) -> dict[str, list[str]]:
    """List the programs in a lent copy, by build directory. Downloaded tools do not count."""
    if is_dependency(top, root):
        return of_cargo(top, root)
    folder = (top / root).parent
    is_package = excludes.is_built_code(root) and script(read_manifest(folder), "build")
    found = []
    for path, status in disk.walk(top, root):
        if not stat.S_ISREG(status.st_mode):
            continue
        if is_package and path.endswith("js"):
            found.append(path)
        elif status.st_mode & stat.S_IXUSR and status.st_size < _MAX_PROGRAM:
            data = (top / path).read_bytes()  # a compiler records where the source was
            found += [path] if b"\0" in data and bytes(checkout) in data else []
    return {root: found} if found else {}


def of_cargo(top: Path, root: str) -> dict[str, list[str]]:
    """List the programs in a `target`, by profile. Cargo can restore them without compiling."""
    if posixpath.basename(root) != "target":
        return {}
    found: dict[str, list[str]] = {}
    for marker in chain((top / root).glob("*/.fingerprint"), (top / root).glob("*/*/.fingerprint")):
        profile = marker.parent
        for file in chain(profile.glob("*"), profile.glob("examples/*")):
            path, mode = file.relative_to(top).as_posix(), file.lstat().st_mode
            if stat.S_ISREG(mode) and mode & stat.S_IXUSR and not disk.has_link_above(top, path):
                found.setdefault(profile.relative_to(top).as_posix(), []).append(path)
    return found


def build_records(top: Path, root: str) -> list[str]:
    """List the files in which TypeScript records what it has built."""
    if posixpath.basename(root) == "node_modules":
        files = (top / root).glob(".*/*tsbuildinfo*")
        paths = [file.relative_to(top).as_posix() for file in files]
    else:
        walked = disk.walk(top, root, lambda path: is_dependency(top, path))
        paths = [path for path, _ in walked if "tsbuildinfo" in posixpath.basename(path)]
    return [path for path in paths if not disk.has_link_above(top, path)]


def remove(top: Path, builds: Mapping[str, list[str]]) -> None:
    for path in chain.from_iterable(builds.values()):
        (top / path).unlink()
