"""git blame, for one line."""

from typing import NamedTuple

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.command import git_text
from ralph_git.git.repo import Repo


class BlamedLine(NamedTuple):
    commit: str | None  # None if the line is not committed
    path: str  # in that commit
    number: int  # in that commit
    text: str


def blame_line(repo: Repo, path: str, number: int, *revision: str) -> BlamedLine:
    arguments = ("--porcelain", f"-L{number},{number}", *revision, "--", path)
    try:
        output = git_text(repo.top, "-c", "core.quotePath=false", "blame", *arguments)
    except StorageError as error:
        cause = str(error).rpartition("fatal: ")[2]
        raise RalphError(f"{cause}.", "Name a line of a committed file.") from None
    header, _, text = output.partition("\n\t")
    id, original_number, *_ = header.split(maxsplit=2)
    original_path = header.rpartition("\nfilename ")[2]
    return BlamedLine(id if id.strip("0") else None, original_path, int(original_number), text)
