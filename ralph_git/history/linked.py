"""Linked work trees: one for each --worktree run, outside the checkout."""

import hashlib
import os
from pathlib import Path

from ralph_git.errors import Refusal, StorageError
from ralph_git.events import Notice, Tell
from ralph_git.history import refs
from ralph_git.history.command import git
from ralph_git.history.locks import holding
from ralph_git.history.repo import Repo, open_repo
from ralph_git.run import Run

_FETCH_PATIENCE = 300.0  # seconds


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "ralph-git"


def resolve_base(repo: Repo, base: str, tell: Tell) -> str:
    """A remote's branch is fetched first."""
    remote, _, branch = base.partition("/")
    if branch and remote in repo.store.remotes.names():
        tell(Notice(f"fetching {base}"))
        try:
            wanted = [] if branch == "HEAD" else [f"+refs/heads/{branch}:refs/remotes/{base}"]
            git(repo.top, "fetch", "--quiet", remote, *wanted, timeout=_FETCH_PATIENCE)
        except StorageError as error:
            raise Refusal(f"--base {base} cannot be fetched.", str(error)) from None
    try:
        return repo.git("rev-parse", "--verify", "--end-of-options", f"{base or 'HEAD'}^{{commit}}")
    except StorageError:
        cure = "Name a branch, tag or commit." if base else "Commit first, or run in place."
        raise Refusal(f"{base or 'HEAD'} is no commit to start a work tree from.", cure) from None


def create(home: Repo, run: str, base: str) -> Repo:
    if refs.target(home, "refs/heads/ralph"):
        raise Refusal(
            "a branch named ralph is in the way of the run's branch ralph/RUN.",
            "Rename it: git branch -m ralph NEW",
        )
    return _add(home, run, "--no-track", "-b", f"ralph/{run}", base)


def checkout_of(repo: Repo, run: Run) -> Repo:
    """The work tree that has the run's branch. A worktree run's own is made again if it is gone."""
    branch = run.start.branch
    if repo.branch == branch:
        return repo
    if path := checkouts(repo).get(branch):
        return open_repo(path)
    if run.start.origin is not None:
        refs.ensure(repo, refs.of_branch(branch), lambda: run.tip)
        return _add(repo, run.name, branch)
    raise Refusal(
        f"{run.name} ran on {f'the branch {branch}' if branch else 'a detached HEAD'}, "
        "which is not checked out.",
        f"Go there first: git switch {branch or f'--detach {run.tip[:12]}'}",
    )


def every_work_tree(repo: Repo) -> list[Path]:
    return [Path(block["worktree"]) for block in _listed(repo) if "worktree" in block]


def _listed(repo: Repo) -> list[dict[str, str]]:
    with holding(repo.shared("worktrees.lock")):
        listed = repo.git("worktree", "list", "--porcelain").split("\n\n")
    return [dict(line.partition(" ")[::2] for line in block.splitlines()) for block in listed]


def checkouts(repo: Repo) -> dict[str, Path]:
    """By branch."""
    return {
        block["branch"].removeprefix("refs/heads/"): Path(block["worktree"])
        for block in _listed(repo)
        if "branch" in block and "prunable" not in block
    }


def is_unmerged(repo: Repo, run: Run) -> bool:
    """Has the run's branch anything that HEAD lacks?"""
    tip = refs.target(repo, refs.of_branch(run.start.branch))
    return tip is not None and not (repo.head and repo.contains(repo.head, tip))


def remove(repo: Repo, path: Path | None, branch: str = "") -> None:
    if path:
        with holding(repo.shared("worktrees.lock")):
            repo.git("worktree", "remove", "--force", "--force", str(path))
    if branch:
        refs.delete(repo, refs.of_branch(branch))


def _add(home: Repo, run: str, *what: str) -> Repo:
    project = hashlib.sha256(os.fsencode(home.common_dir)).hexdigest()[:8]
    path = state_directory() / "worktrees" / f"{home.home.name}-{project}" / run
    # Git reads the other work trees' records as it adds one, and fails on a half-written one.
    with holding(home.shared("worktrees.lock")):
        force = [] if path.exists() else ["--force"]  # someone deleted it behind git's back
        home.git("worktree", "add", "--quiet", *force, *what[:-1], str(path), what[-1])
    repo = open_repo(path)
    repo.private("home").write_bytes(os.fsencode(home.home))
    return repo
