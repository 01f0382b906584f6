"""Writing a few files of a work tree, at a cost that the other files do not raise.

`git merge --ff-only` looks at every file. With an index of the changed ones alone, git still
applies the filters, and still refuses to overwrite a file that was edited after it was read.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from ralph_git.git import trees
from ralph_git.git.command import git
from ralph_git.git.partial_index import PLAIN, batches, cache_info, literal, using
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File


def write_files(repo: Repo, index: Path, files: Mapping[str, File | None]) -> None:
    """Turn the files of an index that `read_files` made into these."""

    def write() -> None:
        tree = trees.edit(repo, repo.empty_tree, files)
        git(repo.top, *PLAIN, "read-tree", "-m", "-u", tree, env=using(index))

    repo.gc.retry(write)


def stage(
    repo: Repo, index: Path, files: Mapping[str, File | None], written: Collection[str]
) -> None:
    """Set entries of a whole index. Those that were `written` get the times of their files."""
    for paths in batches(list(files)):
        new = {path: files[path] for path in paths if files[path]}
        checked_out = [path for path in new if path in written]
        sparse = [path for path in checked_out if not os.path.lexists(repo.top / path)]
        arguments = [*cache_info(new), *literal([p for p in checked_out if p not in sparse])]
        arguments += ["--force-remove", *literal([path for path in paths if path not in new])]
        git(repo.top, "update-index", "--add", "--replace", *arguments, env=using(index))
        if sparse:
            git(repo.top, "update-index", "--skip-worktree", *literal(sparse), env=using(index))
