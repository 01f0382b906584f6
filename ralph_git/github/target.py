"""Where a run is pushed to, and which branch its pull request merges into."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from ralph_git.errors import RalphError, StorageError
from ralph_git.git import remotes
from ralph_git.github.client import GitHub, Refused
from ralph_git.github.pull_requests import PullRequest, head_owner
from ralph_git.github.repository import push_remote
from ralph_git.model.task import Issue
from ralph_git.report.overview import Overview


class PushTarget(NamedTuple):
    remote: str
    branch: str
    tip: str | None  # None if the remote lacks that branch
    base: str
    base_tip: str | None  # None if this clone cannot get that commit


class _Repository(Struct):
    default_branch: str = "main"


class _Commit(Struct):
    sha: str = ""


class _BranchInfo(Struct):
    commit: _Commit


def issue_branch(issue: Issue) -> str:
    return f"ralph/issue-{issue.number}"


def branch_name(overview: Overview) -> str:
    """Return a name that stays the same for all runs of an issue, and for a run that goes on."""
    issue = overview.run.first_start.issue
    return issue_branch(issue) if issue else f"ralph/{overview.span.parts[0].name}"


def default_branch(github: GitHub) -> str:
    return github.get("", _Repository).default_branch


def find_target(github: GitHub, overview: Overview, pull: PullRequest | None) -> PushTarget:
    """Take the branch that the run started from as the base, or else the default branch."""
    repo, first, branch = overview.repo, overview.span.parts[0].first_start, branch_name(overview)
    remote, default = push_remote(repo), default_branch(github)
    prefix, _, rest = first.base.partition("/")
    started = rest if prefix in remotes.names(repo) else first.base
    started = started or first.target_branch or first.branch
    wanted = (pull and pull.base.ref) or (started if started not in ("", branch) else default)
    try:
        tips = remotes.fetch_tips(repo, remote, {branch, wanted, default})
    except StorageError as error:
        raise RalphError(
            f"{remote} cannot be read: {error}",
            "Check that git can reach it without a prompt; `gh auth setup-git` may help.",
        ) from None
    is_fork = head_owner(github, repo) != github.repository.owner
    bases = _upstream_tips(github, {wanted, default}) if is_fork else tips
    base = wanted if wanted in bases else default
    base_tip = bases[base] if bases.get(base) and repo.has_object(bases[base]) else None
    return PushTarget(remote, branch, tips.get(branch), base, base_tip)


def _upstream_tips(github: GitHub, branches: set[str]) -> dict[str, str]:
    """Ask GitHub, since the clone of a fork may have no remote for the upstream."""
    tips = {}
    for branch in branches:
        with suppress(Refused):
            tips[branch] = github.get(f"/branches/{quote(branch)}", _BranchInfo).commit.sha
    return tips
