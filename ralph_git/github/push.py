"""Pushing a run to the branch of its pull request, without overwriting anyone's commits."""

import os
import shlex
from collections.abc import Collection

from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import commits, remotes, saved, worktrees
from ralph_git.git.repo import Commit, Repo
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.run import Run
from ralph_git.report.overview import Overview
from ralph_git.text import join_names, plural


def branch_name(overview: Overview) -> str:
    """Return a name that stays the same for all runs of an issue, and for a run that goes on."""
    issue = overview.run.first_start.issue
    return f"ralph/issue-{issue.number}" if issue else f"ralph/{overview.span.parts[0].name}"


def push_run(
    overview: Overview,
    remote: str,
    theirs: str | None,
    base: str | None,
    pushed_before: Collection[str],
    events: EventBus,
) -> str:
    """Push unless the remote's branch, at `theirs`, has it all. Return that branch's new tip."""
    repo, run, tip, branch = overview.repo, overview.run, overview.span.tip, branch_name(overview)
    replaced = list(repo.walk(theirs, *filter(None, (tip, base))))
    is_ours = theirs in pushed_before and all(_is_own(repo, commit) for commit in replaced)
    if theirs and (theirs == tip or (not is_ours and repo.contains(theirs, tip))):
        return theirs
    if theirs and replaced:
        if not is_ours:
            raise _diverged(repo, run, remote, branch, replaced)
        saved.save_commit(repo, run.name, theirs)
    replacing, with_hooks = theirs if is_ours else None, _may_run_hooks(overview, events)
    try:
        remotes.push_branch(repo, remote, tip, branch, replacing=replacing, with_hooks=with_hooks)
    except StorageError as error:
        raise RalphError(
            f"{remote} did not take the branch {branch}: {error}",
            f"The run is safe here. Once that is fixed: ralph pr --run {run.name}",
        ) from None
    if theirs and replaced:
        count = plural(len(replaced), "commit")
        events.info(f"replaced {count} that ralph had pushed to {branch}; they were {theirs[:10]}")
    return tip


def _may_run_hooks(overview: Overview, events: EventBus) -> bool:
    """A hook such as `npm test` must not run the agent's code with the token and no sandbox."""
    has_agents_files = overview.repo.branch == overview.run.branch or overview.span.is_merged
    if has_agents_files and os.access(overview.repo.hooks_dir / "pre-push", os.X_OK):
        events.info("your pre-push hook is skipped, since this checkout has the agent's files")
    return not has_agents_files


def _is_own(repo: Repo, commit: Commit) -> bool:
    is_from_a_run = parse_trailers(commit.message) or commits.is_agent(commit.committer)
    return bool(is_from_a_run) and commits.is_own_name(repo, commit.committer)


def _diverged(repo: Repo, run: Run, remote: str, branch: str, theirs: list[Commit]) -> RalphError:
    by_hand = [commit for commit in theirs if not _is_own(repo, commit)] or theirs
    names = join_names((f"{c.id[:7]} by {c.committer}" for c in by_hand), 3)
    path = worktrees.paths_by_branch(repo).get(run.branch)
    git = f"git -C {shlex.quote(str(path))}" if path else f"git switch {run.branch} && git"
    return RalphError(
        f"{branch} on {remote} has commits that this run lacks ({names}), so nothing was pushed.",
        f"Merge them ({git} pull --no-rebase {remote} {branch}), and have that checked: "
        f"ralph run --resume --run {run.name} --pr",
    )
