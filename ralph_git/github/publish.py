"""From a run to its one pull request."""

from collections.abc import Iterator
from itertools import islice

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.github import body, pull_requests
from ralph_git.github.client import GitHub, Unavailable, connect
from ralph_git.github.pull_requests import PullRequest
from ralph_git.github.push import (
    Push,
    PushOptions,
    plan_push,
    published_commits,
    push_run,
    refuse_further_rounds,
    refuse_private_commits,
)
from ralph_git.github.repository import push_remote
from ralph_git.github.target import PushTarget, branch_name, default_branch, find_target
from ralph_git.history import runs
from ralph_git.history.link import PullRequestLink, write_link
from ralph_git.history.trailers import run_names
from ralph_git.history.unpublished import describe
from ralph_git.model.run import Run
from ralph_git.report.overview import Overview
from ralph_git.text import join_names, plural, without_closing_keywords


def check_before_run(repo: Repo, resumed: Run | None, events: EventBus) -> None:
    """Refuse a missing remote or login, and warn if a resumed run could not be pushed."""
    try:
        push_remote(repo)
        default_branch(github := connect(repo, events.warn))
    except Unavailable as error:
        events.warn(f"{error.message} The pull request is tried when the run ends.")
    except RalphError as error:
        raise RalphError(f"--pr: {error.message}", f"{error.hint} Or give --no-pr.") from None
    else:
        if resumed:
            _warn_if_it_cannot_be_pushed(github, Overview(repo, resumed), events)
        elif unpushed := describe(islice(repo.walk(repo.head, *published_commits(repo)), 100)):
            events.warn(
                f"--pr is going to wait for you, since these commits are not pushed: {unpushed}. "
                "Push them, or work from a remote's branch: --worktree --base origin/main"
            )


def _warn_if_it_cannot_be_pushed(github: GitHub, overview: Overview, events: EventBus) -> None:
    try:
        if pulls := pull_requests.find_all(github, overview.repo, branch_name(overview)):
            pull = pulls[0] if pulls[0].state == "open" else None
            refuse_further_rounds(overview, find_target(github, overview, pull), pulls)
    except Unavailable:
        return  # it may be back when the run ends
    except RalphError as error:
        events.warn(f"--pr is going to fail: {error.message} The run's end says how to fix that.")


def publish(overview: Overview, options: PushOptions, events: EventBus) -> None:
    """Push the run, and open or update its pull request, unless there is nothing to merge."""
    repo, run, tip = overview.repo, overview.run, overview.span.tip
    if not (overview.has_changes or run.first_start.inherits or overview.pull_request):
        events.info(f"{run.name} changed nothing, so there is no pull request")
        return
    github = connect(repo, events.warn)
    pulls = pull_requests.find_all(github, repo, branch_name(overview))
    pull = next((each for each in pulls if each.state == "open"), None)
    if pulls and not pull:
        is_same = _has_same_files(repo, pulls[0].pushed_commit, tip)
        detail = ", with all this work" if is_same else ""
        events.info(f"{pulls[0].html_url} is {pulls[0].status}{detail}")
        if is_same:
            save_link(overview, pulls[0])
            return
    target = find_target(github, overview, pull)
    if repo.contains(target.base_tip, tip) or not (overview.has_changes or target.tip):
        events.info(f"{target.base} has all changes of {run.name}, so there is no pull request")
        return
    push = plan_push(overview, target, pulls)
    refuse_private_commits(overview, target, options)
    pull = _push_and_describe(github, overview, target, push, options, pull, events)
    save_link(overview, pull)


def save_link(overview: Overview, pull: PullRequest) -> None:
    link = PullRequestLink(pull.html_url, pull.pushed_commit, pull.status)
    write_link(overview.repo, overview.run.name, link)


def _has_same_files(repo: Repo, pushed: str, tip: str) -> bool:
    return bool(pushed) and repo.has_object(pushed) and repo.tree_of(pushed) == repo.tree_of(tip)


def _push_and_describe(
    github: GitHub,
    overview: Overview,
    target: PushTarget,
    push: Push,
    options: PushOptions,
    pull: PullRequest | None,
    events: EventBus,
) -> PullRequest:
    run, old = overview.run, (pull and pull.body) or ""
    is_checked = run.verified and overview.repo.tree_of(push.head) == run.verdict.tree
    unfinished = _unfinished_earlier_runs(overview, target)
    is_draft = not is_checked or bool(unfinished)
    is_persons_draft = bool(pull and pull.is_persons_draft)
    if pull and pull.is_ready and is_draft:  # first, in case GitHub fails after the push
        pull_requests.update(github, pull, body.marked_as_draft(old), is_draft=True)
    push_run(overview, target, push, options, events)
    for note in (notes := list(_notes(overview, target, push.head, unfinished))):
        events.warn(note)
    marker = body.Marker(overview.span.tip, is_draft and not is_persons_draft)
    heading = body.issue_line(run.first_start.issue, str(github.repository), closes=not is_draft)
    text = body.description(overview, old, marker, heading, notes)
    if pull:
        result = pull_requests.update(github, pull, text, is_draft)
    else:
        result = _create(github, overview, target, text, is_draft)
    kind = "draft pull request" if is_draft or is_persons_draft else "pull request"
    events.info(f"{'updated' if pull else 'opened'} the {kind} {result.html_url}")
    return result


def _create(
    github: GitHub, overview: Overview, target: PushTarget, text: str, is_draft: bool
) -> PullRequest:
    owner = pull_requests.head_owner(github, overview.repo)
    fields: dict[str, object] = {
        "title": body.with_state(body.title(overview), is_draft),
        "body": text,
        "head": target.branch if owner == github.repository.owner else f"{owner}:{target.branch}",
        "base": target.base,
    }
    return pull_requests.create(github, fields, is_draft)


def _unfinished_earlier_runs(overview: Overview, target: PushTarget) -> list[str]:
    """Return the runs with commits in the pull request whose work no gate has passed."""
    repo = overview.repo
    names = run_names(repo.walk(overview.span.base, target.base_tip)) if target.base_tip else []
    known = [runs.load_without_notes(repo, name) for name in names if runs.exists(repo, name)]
    covering = (overview.run, *(run for run in known if run.verified))
    covered = {name for run in covering for name in (run.name, *run.first_start.inherits)}
    return [run.name for run in known if run.name not in covered and not run.changed_nothing]


def _notes(
    overview: Overview, target: PushTarget, head: str, unfinished: list[str]
) -> Iterator[str]:
    """Yield what a reviewer must know beyond the report."""
    repo, run, span = overview.repo, overview.run, overview.span
    if target.base_tip and (count := sum(1 for _ in repo.walk(span.base, target.base_tip))):
        yield (
            f"The pull request also has {plural(count, 'commit')} from before the run, which "
            f"{target.base} lacks. The report does not cover that."
        )
    if names := join_names(unfinished):
        yield f"It is a draft, since those commits have work that is not done, by {names}."
    if repo.tree_of(head) != repo.tree_of(run.tip):
        yield f"The branch has changed since {run.tip[:10]}, which the report is about."
    own = (repo.commit(id) for part in span.parts for r in part.rounds for id in r.agent_commits)
    closing = (c.id for c in own if without_closing_keywords(c.message) != c.message)
    if ids := [id[:7] for id in closing if repo.contains(head, id)]:
        yield (
            f"The agent made commits whose messages would close an issue: {join_names(ids)}. "
            "Squash them under a message of your own."
        )
