"""Linked work trees. Those that ralph adds lie outside the user's checkout."""

import hashlib
import os
import shutil
from contextlib import AbstractContextManager, suppress
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

from ralph_git.errors import RalphError, StorageError
from ralph_git.git import disk, index
from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.locks import lock
from ralph_git.git.pins import Pins
from ralph_git.git.repo import Repo, open_repo
from ralph_git.sandbox.policy import env_directory

_MAX_NEIGHBOURS = 2000


def state_directory() -> Path:
    return (env_directory("XDG_STATE_HOME", ".local/state") / "ralph-git").resolve()


def roots() -> tuple[Path, Path]:
    """Return the two directories in which each project's work trees have a directory."""
    return state_directory() / "worktrees", Path.home().resolve() / "ralph-git-trees"


def path_of(repo: Repo, name: str) -> Path:
    return _directory(repo) / name


def side_directory(path: Path) -> Path:
    """Return the directory for what belongs to a work tree, and must lie outside of it."""
    return path.with_name(f"{path.name}@side")


def add(repo: Repo, name: str, commit: str, branch: str = "") -> Repo:
    """Add a work tree at a commit, in place of any other. A branch is set to that commit."""
    path = path_of(repo, name)
    if path.is_dir() and not path.is_symlink() and any(path.iterdir()) and not _open(path):
        path.rename(mkdtemp(prefix=f"kept-{name}-", dir=path.parent))  # an earlier repository's
    discard(repo, path)
    _make_directory(repo)
    options = ["--no-track", "-B", branch] if branch else ["--detach"]
    options += ["--force", "--force"]  # git may still list one that was deleted
    with _locked(repo):
        git(repo.top, "worktree", "add", "--quiet", "--no-checkout", *options, str(path), commit)
    added = open_repo(path)
    side_directory(path).mkdir()
    shutil.copy(path / ".git", side_directory(path) / "link")
    added.private_file("home").write_bytes(os.fsencode(repo.home))
    if (repo.common_dir / "git-crypt").is_dir():  # it looks for its key in each work tree's own
        (added.git_dir / "git-crypt").symlink_to("../../git-crypt")
    git(path, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit)
    if branch:  # an agent's, whose files are looked through after each round
        index.cache_directories(added)
    return added


def find(path: Path) -> Repo | None:
    """Open a work tree, unless it is missing or a kill came before git had written its files."""
    repo = _open(path)
    return repo if repo and (repo.git_dir / "index").exists() else None


def repair(path: Path) -> None:
    """Put back a tree's .git file, which an agent without a sandbox can remove or replace."""
    link, copy = path / ".git", side_directory(path) / "link"
    if not copy.is_file() or (link.is_file() and link.read_bytes() == copy.read_bytes()):
        return
    disk.remove(link)
    path.mkdir(exist_ok=True)
    shutil.copy(copy, link)


def reset_files(repo: Repo, tree: str) -> None:
    """Make the index and the tracked files those of a tree. Only what differs is written."""
    git(repo.top, "read-tree", "--reset", "-u", tree)


def named(repo: Repo, prefix: str) -> list[Path]:
    """List the work trees that ralph has added, or begun to add, whose names start like this."""
    found = (path for path in _directory(repo).glob("*") if path.name.startswith(prefix))
    return sorted(path for path in found if not path.is_symlink() and "@side" not in path.name)


def discard(repo: Repo, path: Path) -> None:
    """Remove a work tree if it is there, with all its files."""
    was_there = path.exists() and not path.is_symlink()
    if opened := _open(path):
        Pins(repo, opened.work_tree_id).release()  # a kill may have left some
    disk.remove(side_directory(path))
    disk.remove(path)
    if not was_there:
        return
    with _locked(repo):
        with suppress(StorageError):  # git may never have finished adding it
            git(repo.top, "worktree", "remove", "--force", "--force", str(path))
        if all(each.is_symlink() for each in path.parent.iterdir()):
            _remove_directory(repo, path.parent)


def link_neighbours(repo: Repo) -> None:
    """Let `../NAME` lead from each added work tree to what it means in the checkout."""
    neighbours = []
    with suppress(OSError):
        neighbours = list(repo.home.parent.iterdir())
    _make_directory(repo)
    for neighbour in neighbours[:_MAX_NEIGHBOURS]:
        leads_back = neighbour == repo.home or any(r.is_relative_to(neighbour) for r in roots())
        if not (leads_back or neighbour.name == ".git"):
            with suppress(FileExistsError):
                path_of(repo, neighbour.name).symlink_to(neighbour)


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


def unignored_files(top: Path) -> list[str]:
    return split_paths(git(top, "ls-files", "-z", "--others", "--exclude-standard"))


def untracked_roots(top: Path) -> list[str]:
    """List the outermost paths that the index lacks, ignored or not, empty directories too."""
    found = split_paths(git(top, "ls-files", "-z", "--others", "--directory"))
    return [path.rstrip("/") for path in found]


def ignored_roots(top: Path) -> list[str]:
    """List the paths that an ignore rule matches, without what is below them."""
    options = ("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=all")
    status = git(top, "--no-optional-locks", "status", "--porcelain", "-z", *options)
    return [record[3:].rstrip("/") for record in split_paths(status) if record.startswith("!! ")]


def _open(path: Path) -> Repo | None:
    if path.is_symlink() or not path.is_dir():
        return None
    with suppress(RalphError):
        if (path / ".git").is_file():
            return open_repo(path)
    repair(path)
    with suppress(RalphError):
        return open_repo(path) if (path / ".git").is_file() else None
    return None


def _directory(repo: Repo) -> Path:
    """A hidden one may be a link to the real one. Node needs that: see docs/worktrees.md."""
    hidden = _hidden_directory(repo)
    if hidden.is_symlink():
        return hidden.readlink()
    visible, top = roots()[1] / hidden.name, repo.home
    if hidden.exists() or "/." not in str(hidden) or visible.is_relative_to(top):
        return hidden
    has_node = any(chain(top.glob("package.json"), top.glob("*/package.json")))
    return visible if has_node and os.access(Path.home(), os.W_OK) else hidden


def _hidden_directory(repo: Repo) -> Path:
    project = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:8]
    return roots()[0] / f"{repo.home.name}-{project}"


def _make_directory(repo: Repo) -> None:
    directory, hidden = _directory(repo), _hidden_directory(repo)
    directory.mkdir(0o700, parents=True, exist_ok=True)  # its trees will be lent secrets
    hidden.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        hidden.symlink_to(directory)


def _remove_directory(repo: Repo, directory: Path) -> None:
    disk.remove(directory)
    if (hidden := _hidden_directory(repo)).is_symlink():
        hidden.unlink()
        with suppress(OSError):  # another project has trees there
            directory.parent.rmdir()


def _list(repo: Repo) -> list[dict[str, str]]:
    with _locked(repo):
        blocks = git_text(repo.top, "worktree", "list", "--porcelain").split("\n\n")
    return [dict(line.partition(" ")[::2] for line in block.splitlines()) for block in blocks]


def _locked(repo: Repo) -> AbstractContextManager[int]:
    """Lock out other runs: git fails if it reads a work tree's half-written record."""
    return lock(repo.shared_file("worktrees.lock"))
