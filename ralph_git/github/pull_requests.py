"""Opening or updating the one pull request of a run."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import remotes
from ralph_git.git.repo import Repo
from ralph_git.github import body
from ralph_git.github.branch import branch_name, push_run
from ralph_git.github.client import GitHub, Refused, Unavailable, connect
from ralph_git.github.repository import push_remote, repository_of
from ralph_git.history.files import PULL_REQUEST, RunFiles
from ralph_git.report.overview import Overview
from ralph_git.text import join_names, plural, without_closing_keywords


class _Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    label: str = ""  # OWNER:BRANCH


class PullRequest(Struct, frozen=True):
    number: int
    html_url: str = ""
    node_id: str = ""
    state: str = "open"
    title: str = ""
    body: str | None = None
    draft: bool = False
    head: _Branch = _Branch()
    base: _Branch = _Branch()


class _RepositoryInfo(Struct):
    default_branch: str = "main"


def refuse_if_not_set_up(repo: Repo, events: EventBus) -> None:
    """Find a missing remote or login before a run and not after it."""
    try:
        push_remote(repo)
        connect(repo, events.warn).get("", _RepositoryInfo)
    except Unavailable as error:
        events.warn(f"{error.message} The pull request is tried when the run ends.")
    except RalphError as error:
        raise RalphError(f"--pr: {error.message}", f"{error.hint} Or give --no-pr.") from None


def find_all(github: GitHub, overview: Overview) -> list[PullRequest]:
    """Return the pull requests from the run's branch, starting with the open one."""
    owner, branch = _head_owner(github, overview.repo), branch_name(overview)
    pages = github.pages("/pulls", list[PullRequest], state="all", head=f"{owner}:{branch}")
    labels = ("", branch.lower(), f"{owner}:{branch}".lower())  # Gitea ignores `head`
    found = (p for p in chain(*pages) if p.head.ref == branch and p.head.label.lower() in labels)
    return sorted(found, key=lambda pull: (pull.state != "open", -pull.number))


def publish(overview: Overview, events: EventBus) -> str:
    """Push the run, and return its pull request's URL, or nothing if there is no change."""
    repo, run, tip, branch = overview.repo, overview.run, overview.span.tip, branch_name(overview)
    if not (overview.has_changes or run.first_start.inherits):
        events.info(f"{run.name} changed nothing, so there is no pull request")
        return ""
    github, remote = connect(repo, events.warn), push_remote(repo)
    pulls = find_all(github, overview)
    pull = next((each for each in pulls if each.state == "open"), None)
    base, tips = _base_and_tips(github, overview, remote, pull)
    theirs, base_tip = tips.get(branch), tips.get(base)
    if repo.contains(base_tip, tip) or not (overview.has_changes or theirs):
        events.info(f"{run.name} has no change that {base} lacks, so there is no pull request")
        return ""
    pushed_before = [body.pushed_commit(each.body or "") for each in pulls]
    head = push_run(overview, remote, theirs, base_tip, pushed_before, events)
    is_draft = not (run.done and repo.tree_of(head) == run.verdict.tree)
    notes = list(_notes(overview, head, base, base_tip))
    for note in notes:
        events.warn(note)
    fields: dict[str, object] = {
        "title": body.title(overview, pull.title if pull else "", is_draft),
        "body": body.description(overview, (pull and pull.body) or "", notes, not is_draft),
    }
    if pull:
        url = _update(github, pull, fields, is_draft)
    else:
        owner = _head_owner(github, repo)
        source = branch if owner == github.repository.owner else f"{owner}:{branch}"
        url = _create(github, fields | {"head": source, "base": base}, is_draft)
    RunFiles(repo.home, run.name).write_attachment(PULL_REQUEST, url)
    events.info(f"{'updated' if pull else 'opened'} the {'draft ' * is_draft}pull request {url}")
    return url


def _head_owner(github: GitHub, repo: Repo) -> str:
    return (repository_of(repo, push_remote(repo)) or github.repository).owner


def _base_and_tips(
    github: GitHub, overview: Overview, remote: str, pull: PullRequest | None
) -> tuple[str, dict[str, str]]:
    """Return the branch to merge into, and the remote's tips of that and of the run's branch.

    It is the one that the run started from if the remote has that, or else the default branch.
    """
    first, branch = overview.span.parts[0].first_start, branch_name(overview)
    started = first.base.removeprefix(f"{remote}/") or first.target_branch or first.branch
    default = github.get("", _RepositoryInfo).default_branch
    wanted = (pull and pull.base.ref) or (started if started != branch else default)
    try:
        tips = remotes.fetch_tips(overview.repo, remote, {branch, wanted, default})
    except StorageError as error:
        raise RalphError(
            f"{remote} cannot be read: {error}",
            "Check that git can reach it without a prompt; `gh auth setup-git` may help.",
        ) from None
    return wanted if wanted in tips else default, tips


def _notes(overview: Overview, head: str, base: str, base_tip: str | None) -> Iterator[str]:
    """Yield what a reviewer must know beyond the report."""
    repo, run, span = overview.repo, overview.run, overview.span
    if base_tip and (count := sum(1 for _ in repo.walk(span.base, base_tip))):
        yield (
            f"The pull request also has {plural(count, 'commit')} from before the run, which "
            f"{base} lacks. The report does not cover that."
        )
    if repo.tree_of(head) != repo.tree_of(run.tip):
        yield f"The branch has changed since {run.tip[:10]}, which the report is about."
    own = (repo.commit(id) for part in span.parts for r in part.rounds for id in r.agent_commits)
    closing = (c.id for c in own if without_closing_keywords(c.message) != c.message)
    if ids := [id[:7] for id in closing if repo.contains(head, id)]:
        yield (
            f"The agent made commits whose messages would close an issue: {join_names(ids)}. "
            "Squash them under a message of your own."
        )


def _create(github: GitHub, fields: dict[str, object], is_draft: bool) -> str:
    try:
        return github.send("POST", "/pulls", fields | {"draft": is_draft}, PullRequest).html_url
    except Refused as error:
        if not (is_draft and "draft" in error.message.lower()):
            raise
    github.warn(
        "this repository has no drafts, so only the title shows that the work is unfinished"
    )
    return _create(github, fields, is_draft=False)


def _update(github: GitHub, pull: PullRequest, fields: dict[str, object], is_draft: bool) -> str:
    updated = github.send("PATCH", f"/pulls/{pull.number}", fields, PullRequest)
    try:
        if updated.draft != is_draft:
            github.set_draft(pull.node_id, is_draft)
    except RalphError as error:
        command = f"gh pr ready {pull.number}{' --undo' * is_draft}"
        github.warn(f"its draft state is unchanged: {error.message}. Try: {command}")
    return pull.html_url
