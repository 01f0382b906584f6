"""Pushing a run to the branch of its pull request, without overwriting anyone's commits."""

import os
import shlex
from collections.abc import Callable
from itertools import filterfalse
from typing import NamedTuple

from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import commits, refs, remotes, saved, worktrees
from ralph_git.git.repo import Commit, Repo
from ralph_git.github.pull_requests import PullRequest
from ralph_git.github.repository import base_repository, push_remote, repository_of
from ralph_git.github.target import PushTarget
from ralph_git.history import runs
from ralph_git.history.branch import branch_tip
from ralph_git.history.recorded import commits_by_people, runs_of
from ralph_git.history.trailers import is_for_a_run, parse_trailers, run_names
from ralph_git.history.unpublished import describe, refuse_leaks
from ralph_git.report.next_steps import resume_command
from ralph_git.report.overview import Overview
from ralph_git.text import join_names, plural


class Push(NamedTuple):
    head: str  # the tip of the remote's branch afterwards
    replaced: int = 0  # how many commits that branch loses


class PushOptions(NamedTuple):
    run_hook: Callable[[list[str], str], None]  # gets the command and its input; raises to refuse
    with_my_commits: bool = False


def plan_push(overview: Overview, target: PushTarget, pulls: list[PullRequest]) -> Push:
    """Raise RalphError if the push would replace a person's commits or finished work."""
    repo, tip, theirs = overview.repo, overview.span.tip, target.tip
    if pulls:
        _refuse_if_squashed(overview, target, pulls[0])
    if not theirs or repo.contains(tip, theirs):
        return Push(tip)
    replaced = list(repo.walk(theirs, *filter(None, (tip, target.base_tip))))
    pull = next((each for each in pulls if each.pushed_commit == theirs), None)
    if pull and all(_is_own(repo, commit) for commit in replaced):
        _refuse_if_continued(overview, theirs, replaced)
        _refuse_if_finished_by_another_run(overview, pull)
        return Push(tip, len(replaced))
    if repo.contains(theirs, tip):
        return Push(theirs)
    raise _diverged_error(overview, target, replaced or [repo.commit(theirs)], pulls)


def refuse_further_rounds(overview: Overview, target: PushTarget, pulls: list[PullRequest]) -> None:
    """Raise RalphError if the run could not be pushed once it has another commit."""
    head, tip = plan_push(overview, target, pulls).head, overview.span.tip
    if head != tip:
        raise _diverged_error(overview, target, list(overview.repo.walk(head, tip)), pulls)


def published_commits(repo: Repo) -> list[str]:
    """Return the tips of the branches where a pull request comes from and goes to, as last seen."""
    own, base = push_remote(repo), base_repository(repo)
    names = (
        name for name in remotes.names(repo) if name == own or repository_of(repo, name) == base
    )
    return [tip for name in names for tip in refs.under(repo, f"refs/remotes/{name}/").values()]


def refuse_private_commits(overview: Overview, target: PushTarget, options: PushOptions) -> None:
    """Raise RalphError if the push would publish a secret, or a person's commits unasked."""
    repo, run, span = overview.repo, overview.run, overview.span
    known = [*published_commits(repo), *filter(None, (target.tip, target.base_tip))]
    if not options.with_my_commits and (found := _persons_commits(overview, known)):
        raise RalphError(
            f"the pull request would publish commits that {target.remote} lacks: "
            f"{describe(found)}.",
            f"Push them yourself first, or send them along: "
            f"ralph pr --with-my-commits --run {run.name}",
        )
    new = list(repo.walk(span.tip, *known))
    for each in runs_of(repo, new):
        refuse_leaks(repo, each, new)


def push_run(
    overview: Overview, target: PushTarget, push: Push, options: PushOptions, events: EventBus
) -> None:
    repo, run, (remote, branch, theirs, *_) = overview.repo, overview.run, target
    if push.head == theirs:
        return
    # A hook such as `npm test` must not run the agent's code with the token and no sandbox.
    has_agents_files = repo.contains(repo.head, overview.span.parts[0].first_start.commit)
    if has_agents_files and os.access(hook := repo.hooks_dir / "pre-push", os.X_OK):
        line = f"{push.head} {push.head} refs/heads/{branch} {theirs or '0' * 40}\n"
        options.run_hook([str(hook), remote, remotes.push_url(repo, remote)], line)
    if theirs and push.replaced:
        saved.save_commit(repo, run.name, theirs)
    with_hooks = not has_agents_files
    try:
        remotes.push_branch(repo, remote, push.head, branch, theirs, with_hooks=with_hooks)
    except StorageError as error:
        raise RalphError(
            f"{remote} did not take the branch {branch}: {error}",
            f"The run is safe here. Once that is fixed: ralph pr --run {run.name}",
        ) from None
    if theirs and push.replaced:
        count = plural(push.replaced, "commit")
        events.info(f"replaced {count} that ralph had pushed to {branch}; they were {theirs[:10]}")


def merge_command(overview: Overview, remote: str, branch: str) -> str:
    """Return the command that brings a remote's branch into the run's."""
    path = worktrees.paths_by_branch(overview.repo).get(own := overview.run.branch)
    git = f"git -C {shlex.quote(str(path))}" if path else f"git switch {shlex.quote(own)} && git"
    return f"{git} pull --no-rebase {remote} {branch}"


def _diverged_error(
    overview: Overview, target: PushTarget, missing: list[Commit], pulls: list[PullRequest]
) -> RalphError:
    by_hand = [commit for commit in missing if not _is_own(overview.repo, commit)] or missing
    names = join_names((f"{c.id[:7]} by {c.committer}" for c in by_hand), 3)
    if pulls and pulls[0].merged_at:
        hint = f"If {pulls[0].html_url} has merged them all, delete that branch, and then: "
        hint += f"ralph pr --run {overview.run.name}"
    else:
        hint = f"Merge them ({merge_command(overview, target.remote, target.branch)}), "
        hint += f"and have that checked: {resume_command(overview, with_pr=True)}"
    return RalphError(
        f"{target.branch} on {target.remote} has commits that this run lacks ({names}), "
        "so it is not pushed.",
        hint,
    )


def _refuse_if_squashed(overview: Overview, target: PushTarget, pull: PullRequest) -> None:
    """After a squash or a rebase, a new pull request would have all the merged commits again."""
    repo, tip, pushed = overview.repo, overview.span.tip, pull.pushed_commit
    merge = pull.merged_at and pull.merge_commit_sha
    if not (merge and pushed and all(map(repo.has_object, (merge, pushed)))):
        return
    is_rewritten = repo.contains(target.base_tip, merge) and not repo.contains(merge, pushed)
    if is_rewritten and repo.contains(tip, pushed) and not repo.contains(tip, merge):
        command = merge_command(overview, target.remote, target.base)
        raise RalphError(
            f"{pull.html_url} was merged as other commits, which this run's branch lacks.",
            f"Start a new run from {target.base}, or first merge that into this one: {command}",
        )


def _refuse_if_continued(overview: Overview, theirs: str, replaced: list[Commit]) -> None:
    """Refuse to take back a later run's work on top of this one, unless that was rolled back."""
    repo, own = overview.repo, {part.name for part in overview.span.parts}
    later = next((name for name in run_names(replaced) if name not in own), "")
    if not (later and repo.contains(theirs, overview.run.first_start.commit)):
        return
    run = runs.load_without_notes(repo, later) if runs.exists(repo, later) else None
    if not run or repo.contains(branch_tip(repo, run), theirs):
        raise RalphError(
            f"{later} has continued this run and is pushed, so nothing was pushed.",
            f"Go on with that one: ralph status --run {later}",
        )


def _refuse_if_finished_by_another_run(overview: Overview, pull: PullRequest) -> None:
    start = overview.span.parts[0].first_start.commit
    is_finished = pull.state == "open" and pull.is_ready
    if is_finished and not (
        overview.run.verified or overview.repo.contains(pull.pushed_commit, start)
    ):
        raise RalphError(
            f"{pull.html_url} has another run's finished work, and this run is not done and "
            "verified, so nothing was pushed.",
            "Finish this run, or make that pull request a draft.",
        )


def _persons_commits(overview: Overview, known: list[str]) -> list[Commit]:
    """Return the unpushed commits that the run builds on, or that a person made beside it."""
    repo, span = overview.repo, overview.span
    start = repo.commit(span.parts[0].first_start.commit)

    def is_for_the_run(commit: Commit) -> bool:
        is_on_its_branch = overview.run.is_worktree_run and repo.contains(commit.id, start.id)
        return is_on_its_branch or len(commit.parents) > 1 or is_for_a_run(commit)

    beside = commits_by_people(repo, span.tip, start.id, *known)
    return [*filterfalse(is_for_the_run, beside), *repo.walk(start.first_parent, *known)]


def _is_own(repo: Repo, commit: Commit) -> bool:
    is_from_a_run = parse_trailers(commit.message) or commits.is_agent(commit.committer)
    return bool(is_from_a_run) and commits.is_own_name(repo, commit.committer)
