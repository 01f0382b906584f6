"""Writing refs beside a `git gc`."""

import subprocess

from ralph_git.git import commits, refs
from ralph_git.git.command import git
from ralph_git.git.locks import is_locked, lock
from ralph_git.git.ref_stores import LibraryRefs
from ralph_git.git.repo import create_repo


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
