"""Writing refs beside a `git gc`."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import git_with_reftable

from ralph_git.errors import StorageError
from ralph_git.git import commits, refs
from ralph_git.git.command import git
from ralph_git.git.locks import is_locked, lock
from ralph_git.git.ref_stores import LibraryRefs
from ralph_git.git.repo import create_repo, open_repo


def test_libgit2_never_rewrites_the_packed_refs(tmp_path, monkeypatch):
    repo, by_library = create_repo(tmp_path), []
    commit = commits.write(repo, repo.empty_tree, [], "first\n")
    refs.move(repo, "refs/packed", None, commit, "test")
    git(tmp_path, "pack-refs", "--all")
    refs.move(repo, "refs/loose", None, commit, "test")
    monkeypatch.setattr(LibraryRefs, "delete", lambda _store, name: by_library.append(name))
    for name in ("refs/packed", "refs/loose"):
        refs.delete(repo, name)
    assert by_library == ["refs/loose"] and not refs.target(repo, "refs/packed")


def test_a_lock_is_released_although_a_new_process_still_shares_its_file(tmp_path):
    with lock(tmp_path / "lock") as file:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[file])
        assert is_locked(tmp_path / "lock")
    with child:
        assert not is_locked(tmp_path / "lock")


@pytest.mark.skipif(not git_with_reftable(), reason="needs git 2.45")
def test_a_new_git_does_not_let_a_ref_name_a_pruned_object(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(git_with_reftable()).parent}:{os.environ['PATH']}")
    repo = open_repo(project.dir)
    refs.move(repo, "refs/ralph/before", None, project.head, "test")
    pruned = commits.write(repo, repo.tree_of(project.head), [], "unreachable")
    project.git("gc", "-q", "--prune=now")
    with pytest.raises(StorageError, match=pruned):
        refs.move(repo, "refs/ralph/after", None, pruned, "test")
    assert not refs.target(repo, "refs/ralph/after")
