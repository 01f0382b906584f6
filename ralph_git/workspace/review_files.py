"""A review's scripts and pictures. They are kept as a commit, so no copy on disk can be edited."""

import posixpath
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ralph_git.git import commits, disk, excludes, trees
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets
from ralph_git.model.review import FILES_SUBJECT
from ralph_git.text import parent_directories

VARIABLE = "RALPH_REVIEW_DIR"
_MAX_FILES, _MAX_BYTES = 200, 10_000_000


def save(repo: Repo, directory: Path, earlier: str, secrets: Secrets) -> str:
    """Return a commit of the earlier files and these, or an empty string if there are none."""
    files, size = {}, 0
    for path, is_executable in islice(_files(directory), _MAX_FILES):
        if size + (length := (directory / path).stat().st_size) <= _MAX_BYTES:
            size += length
            data = (directory / path).read_bytes()
            if b"\0" not in data:
                text = secrets.redact(data.decode(errors="surrogateescape"))
                data = text.encode(errors="surrogateescape")
            files[path] = trees.new_file(repo, data, is_executable)
    if not files:
        return earlier
    tree = trees.edit(repo, repo.tree_of(earlier or None), files)
    return commits.write(repo, tree, [], f"{FILES_SUBJECT}\n")


def restore(repo: Repo, commit: str, directory: Path) -> None:
    """Write the stored files anew. The tools that a review has installed beside them stay."""
    directory.mkdir(parents=True, exist_ok=True)
    for path, file in _stored(repo, commit):
        for parent in (directory / each for each in parent_directories(path)):
            if parent.is_symlink() or parent.is_file():
                parent.unlink()
            parent.mkdir(exist_ok=True)
        disk.remove(directory / path)
        (directory / path).write_bytes(trees.content(repo, file))
        (directory / path).chmod(stat.S_IMODE(file.mode))


def contents(repo: Repo, commit: str) -> dict[str, bytes]:
    return {path: trees.content(repo, file) for path, file in _stored(repo, commit)}


def texts(repo: Repo, commit: str) -> dict[str, str]:
    found = contents(repo, commit).items()
    return {path: data.decode(errors="replace") for path, data in found if b"\0" not in data}


def _stored(repo: Repo, commit: str) -> Iterator[tuple[str, trees.File]]:
    """A fetched run's commit may have any paths."""
    for path, _, file in trees.changes(repo, repo.empty_tree, repo.tree_of(commit or None)):
        if file and stat.S_ISREG(file.mode) and not {"", ".", ".."} & set(path.split("/")):
            yield path, file


def _files(directory: Path) -> Iterator[tuple[str, bool]]:
    """Yield the outermost first, each with whether it is executable. A link could lead anywhere."""

    def is_left_out(path: str) -> bool:
        return posixpath.basename(path) == ".git" or excludes.is_never_committed(path)

    modes: dict[str, int] = {}
    for child in directory.iterdir() if directory.is_dir() else ():
        below = list(islice(disk.walk(directory, child.name, is_left_out), _MAX_FILES))
        if len(below) < _MAX_FILES:  # or it is a tool that the review has installed
            modes.update((path, status.st_mode) for path, status in below)
    for path in sorted(modes, key=lambda path: (path.count("/"), path)):
        if stat.S_ISREG(modes[path]) and path.isprintable():
            yield path, bool(modes[path] & stat.S_IXUSR)
