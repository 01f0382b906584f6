"""Linked work trees. Those that ralph adds lie outside the user's checkout."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import disk, refs
from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo, open_repo
from ralph_git.sandbox.policy import env_directory

_FETCH_TIMEOUT = 600.0  # seconds


def state_directory() -> Path:
    return env_directory("XDG_STATE_HOME", ".local/state") / "ralph-git"


def add(repo: Repo, name: str, branch: str, base: str | None = None) -> Repo:
    """Add a work tree for a branch. With `base`, the branch is created there."""
    options = ["--no-track", "-b", branch] if base else []
    return _add(repo, _directory(repo) / name, options, base or branch)


def add_at(repo: Repo, name: str, branch: str, commit: str) -> Repo:
    """Add a work tree with its branch set to a commit, or with no branch, in place of any other."""
    discard(repo, path := _directory(repo) / name)
    return _add(repo, path, ["--no-track", "-B", branch] if branch else ["--detach"], commit)


def named(repo: Repo, prefix: str) -> list[Path]:
    """List the work trees that ralph has added, or begun to add, whose names start like this."""
    return sorted(path for path in _directory(repo).glob("*") if path.name.startswith(prefix))


@contextmanager
def scratch(repo: Repo, commit: str) -> Iterator[Repo]:
    """Yield a temporary work tree at a commit. The caller must have locked `repo`'s work tree."""
    remove_scratch(repo)
    try:
        yield _add(repo, _scratch_path(repo), ["--detach"], commit)
    finally:
        remove_scratch(repo)


def remove_scratch(repo: Repo) -> None:
    """Remove the temporary work tree, which a kill may have left."""
    discard(repo, _scratch_path(repo))


def discard(repo: Repo, path: Path) -> None:
    """Remove a work tree if it is there, with all its files."""
    if path.exists():
        with suppress(StorageError):  # git may never have finished adding it
            remove(repo, path)
        disk.remove(path)


def remove(repo: Repo, path: Path | None, branch: str = "") -> None:
    if path:
        with _locked(repo):
            git(repo.top, "worktree", "remove", "--force", "--force", str(path))
    if branch:
        refs.delete(repo, refs.of_branch(branch))


def paths(repo: Repo) -> list[Path]:
    return [Path(entry["worktree"]) for entry in _list(repo) if "worktree" in entry]


def paths_by_branch(repo: Repo) -> dict[str, Path]:
    return {
        entry["branch"].removeprefix("refs/heads/"): Path(entry["worktree"])
        for entry in _list(repo)
        if "branch" in entry and "prunable" not in entry
    }


def untracked_files(top: Path) -> list[str]:
    """List every file of a checkout that its index lacks, ignored or not."""
    return split_paths(git(top, "ls-files", "-z", "--others"))


def fetch_submodules(repo: Repo) -> Iterator[str]:
    """Fetch the submodules that no local checkout had, and yield an error for each that fails.

    Each address is from the user's own checkout, since an agent may have edited this one's.
    """
    for name, path in submodules(repo.top):
        if not (repo.top / path / ".git").exists() and (url := _submodule_url(repo.home, name)):
            command = ("submodule", "update", "--quiet", "--recursive", "--init", "--", path)
            try:
                git(repo.top, "-c", f"submodule.{name}.url={url}", *command, timeout=_FETCH_TIMEOUT)
            except StorageError as error:
                yield f"the submodule {path} is missing: {error}"


def frozen_submodules_config(repo: Repo) -> dict[str, str]:
    """Return the git config with which `git submodule update --init` writes nothing."""
    names = [name for name, _ in submodules(repo.top)]
    values = {name: {"update": "none", "url": _submodule_url(repo.home, name)} for name in names}
    return {
        f"submodule.{name}.{key}": value for name in names for key, value in values[name].items()
    }


def submodules(directory: Path) -> list[tuple[str, str]]:
    """Return the name and path of each entry of .gitmodules."""
    if not (directory / ".gitmodules").exists():
        return []
    with suppress(StorageError):
        query = ("--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
        entries = (entry.partition("\n") for entry in split_paths(git(directory, "config", *query)))
        return [(key[len("submodule.") : -len(".path")], path) for key, _, path in entries]
    return []


def _add(repo: Repo, path: Path, options: list[str], revision: str) -> Repo:
    with _locked(repo):
        force = [] if path.exists() else ["--force", "--force"]  # git may still list a deleted one
        git(repo.top, "worktree", "add", "--quiet", *options, *force, str(path), revision)
    added = open_repo(path)
    added.private_file("home").write_bytes(os.fsencode(repo.home))
    _clone_submodules(path, (repo.top, repo.home))
    return added


def _clone_submodules(directory: Path, sources: Sequence[Path]) -> None:
    """Check out the submodules that one of the source checkouts has, from there."""
    for name, path in submodules(directory):
        inner = [source / path for source in sources if (source / path / ".git").exists()]
        for source in inner:
            config = (f"submodule.{name}.url={source}", "protocol.file.allow=always")
            options = (word for entry in config for word in ("-c", entry))
            with suppress(StorageError):  # that checkout lacks the commit
                git(directory, *options, "submodule", "update", "--quiet", "--checkout", "--", path)
                _clone_submodules(directory / path, inner)
                break


def _submodule_url(home: Path, name: str) -> str:
    """Return a submodule's address. One that starts with ../ is relative to that of origin."""

    def config(key: str, *options: str) -> str:
        return git_text(home, "config", *options, "--default", "", "--get", key)

    key = f"submodule.{name}.url"
    url = config(key) or config(key, "--file", ".gitmodules")
    if not url.startswith(("./", "../")):
        return url
    base = (config("remote.origin.url") or str(home)).rstrip("/") + "/"
    for step in (step for step in url.split("/") if step != "."):
        base = re.sub(r"[^/:]*/$", "", base) if step == ".." else f"{base}{step}/"
    return base.rstrip("/")


def _directory(repo: Repo) -> Path:
    project = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:8]
    return state_directory() / "worktrees" / f"{repo.home.name}-{project}"


def _scratch_path(repo: Repo) -> Path:
    return _directory(repo) / f"scratch@{repo.work_tree_id}"  # no run can have this name


def _list(repo: Repo) -> list[dict[str, str]]:
    with _locked(repo):
        blocks = git_text(repo.top, "worktree", "list", "--porcelain").split("\n\n")
    return [dict(line.partition(" ")[::2] for line in block.splitlines()) for block in blocks]


def _locked(repo: Repo) -> AbstractContextManager[int]:
    """Lock out other runs: git fails if it reads a work tree's half-written record."""
    return lock(repo.shared_file("worktrees.lock"))
