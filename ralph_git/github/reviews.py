"""A pull request's review comments and failed checks, as feedback."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

from msgspec import Struct

from ralph_git.errors import RalphError, Warn
from ralph_git.git.secrets import Secrets
from ralph_git.github.client import GitHub, Refused, connect
from ralph_git.github.posts import Post, Trust, comments_of
from ralph_git.github.publish import save_link
from ralph_git.github.pull_requests import PullRequest, find_all
from ralph_git.github.push import merge_command
from ralph_git.github.repository import push_remote
from ralph_git.github.target import branch_name
from ralph_git.history import feedback
from ralph_git.history.branch import branch_tip
from ralph_git.model.journal import Feedback
from ralph_git.report.overview import Overview
from ralph_git.templates import fenced
from ralph_git.text import head_and_tail, one_line, sanitize

_FAILED = ("failure", "timed_out", "startup_failure", "error")
_VERDICTS = {"APPROVED": "approving", "CHANGES_REQUESTED": "requesting changes to"}
_MAX_OUTPUT = 4000  # characters of a check's output
_LOG_TIME = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")


class _Review(Post, frozen=True, kw_only=True):
    state: str = ""


class _LineComment(Post, frozen=True, kw_only=True):
    path: str = ""
    line: int | None = None  # None once that line has changed
    original_line: int | None = None
    diff_hunk: str = ""


class _CheckOutput(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _App(Struct):
    slug: str = ""


class _CheckRun(Struct):
    id: int
    name: str
    conclusion: str | None = None
    output: _CheckOutput | None = None
    app: _App | None = None


class _CheckRuns(Struct):
    check_runs: list[_CheckRun] = []


class _Status(Struct):
    context: str
    state: str = ""
    status: str = ""  # Gitea's name for the state
    description: str | None = None


class _Statuses(Struct):
    statuses: list[_Status] | None = None


def import_feedback(overview: Overview, trusts_all: bool, warn: Warn) -> list[Feedback]:
    """Give a run what is new on its pull request, and return those items."""
    repo, run = overview.repo, overview.run
    github = connect(repo, warn)
    if not (pulls := find_all(github, repo, branch_name(overview))):
        raise RalphError(f"{run.name} has no pull request.", f"Open it: ralph pr --run {run.name}")
    save_link(overview, pull := pulls[0])
    if pull.state != "open":
        warn(f"{pull.html_url} is {pull.status}")
    elif _lacks_commits(overview, pull):
        command = merge_command(overview, push_remote(repo), branch_name(overview))
        warn(f"the pull request has commits that this run lacks. Merge them first: {command}")
    items = feedback.load_all(repo)
    taken = (*run.own_feedback(items), *(item for item in items if item.resolved_by))
    known = {item.source for item in taken}
    texts = _new_texts(github, pull, known, trusts_all or run.settings.trust_issue)
    hearer = "" if pull.merged_at else run.name  # merged work is for a new run to change
    return [feedback.add(repo, text, hearer, source) for source, text in texts.items()]


def _lacks_commits(overview: Overview, pull: PullRequest) -> bool:
    repo, head = overview.repo, pull.head.sha
    has_head = repo.has_object(head) and repo.contains(branch_tip(repo, overview.run), head)
    return head != pull.pushed_commit and not has_head


def _new_texts(
    github: GitHub, pull: PullRequest, known: Collection[str], trusts_all: bool
) -> dict[str, str]:
    """Return the text of each comment and failed check whose source is not known yet, by source."""
    prefix, trust = f"{github.repository}#{pull.number}", Trust(github, trusts_all)
    posts = {f"{prefix} {kind} {post.id}": post for kind, post in _posts(github, pull) if post.text}
    new = {source: post for source, post in posts.items() if source not in known}
    trust.warn_of_left_out(new.values())
    texts = {source: _comment_text(post) for source, post in new.items() if trust.allows(post)}
    for name, output, job in _failed_checks(github, pull.head.sha):
        if (source := f"{prefix} check {name} at {pull.head.sha}") not in known:
            output = Secrets().redact(sanitize(f"{output}\n{_job_log(github, job)}").strip())
            details = f"\n{fenced(head_and_tail(output, _MAX_OUTPUT))}" if output else ""
            texts[source] = f'The check "{sanitize(name)}" failed on the pull request.{details}'
    return texts


def _posts(github: GitHub, pull: PullRequest) -> Iterator[tuple[str, Post]]:
    path = f"/pulls/{pull.number}"
    reviews = chain(*github.pages(f"{path}/reviews", list[_Review]))
    submitted = [review for review in reviews if review.state not in ("PENDING", "DISMISSED")]
    yield from (("review", review) for review in submitted)
    try:
        pages = list(github.pages(f"{path}/comments", list[_LineComment]))
    except Refused:  # Gitea lists them by review
        pages = [
            github.get(f"{path}/reviews/{r.id}/comments", list[_LineComment]) for r in submitted
        ]
    yield from (("line comment", comment) for comment in chain(*pages))
    yield from (("comment", comment) for comment in comments_of(github, pull.number))


def _comment_text(post: Post) -> str:
    if not isinstance(post, _LineComment):
        verb = _VERDICTS.get(post.state, "on") if isinstance(post, _Review) else "on"
        return f"{post.author}, {verb} the pull request: {post.text}"
    place = ":".join(map(str, filter(None, (post.path, post.line or post.original_line))))
    line = one_line(post.diff_hunk.rstrip().rpartition("\n")[2][1:], 200)  # the hunk ends at it
    code = f"\n(The line was: {line})" if line else ""
    return sanitize(f"{post.author}, on {place}: {post.text}{code}")


def _failed_checks(github: GitHub, commit: str) -> Iterator[tuple[str, str, int]]:
    """Yield each one's name and output, and its id if it is a job of GitHub Actions."""
    try:
        for page in github.pages(f"/commits/{commit}/status", _Statuses):
            failed = (s for s in page.statuses or () if (s.state or s.status) in _FAILED)
            yield from ((status.context, status.description or "", 0) for status in failed)
        for runs in github.pages(f"/commits/{commit}/check-runs", _CheckRuns):
            for run in (run for run in runs.check_runs if run.conclusion in _FAILED):
                output = run.output or _CheckOutput()
                text = "\n".join(filter(None, (output.title, output.summary, output.text)))
                yield run.name, text, run.id if run.app and run.app.slug == "github-actions" else 0
    except Refused as error:
        if error.status != 404:  # Gitea has no check runs
            github.warn(f"checks are left out: {error.message}")


def _job_log(github: GitHub, job: int) -> str:
    """Return the end of a job's log, up to its last error. Logs expire."""
    try:
        log = github.get_text(f"/actions/jobs/{job}/logs") if job else ""
    except Refused as error:
        github.warn(f"a check's log is left out: {error.message}")
        return ""
    before, marker, after = log.rpartition("##[error]")
    end = before + marker + after.partition("\n")[0] if marker else log
    return _LOG_TIME.sub("", end[-2 * _MAX_OUTPUT :])[-_MAX_OUTPUT // 2 :]
