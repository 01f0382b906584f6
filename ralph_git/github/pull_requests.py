"""Finding, opening and updating pull requests."""

from itertools import chain

from msgspec import Struct

from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo
from ralph_git.github import body
from ralph_git.github.client import GitHub, Refused
from ralph_git.github.repository import push_remote, repository_of


class _Source(Struct, frozen=True):
    full_name: str = ""


class _Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    label: str = ""  # OWNER:BRANCH, and on Gitea BRANCH
    repo: _Source | None = None

    def is_named(self, owner: str, branch: str) -> bool:
        labelled_owner, _, name = (self.label or self.ref).rpartition(":")
        own = labelled_owner or (self.repo.full_name.partition("/")[0] if self.repo else "")
        return name == branch and own.lower() in ("", owner.lower())


class PullRequest(Struct, frozen=True):
    number: int
    html_url: str = ""
    node_id: str = ""
    state: str = "open"
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    title: str = ""
    body: str | None = None
    draft: bool = False
    head: _Branch = _Branch()
    base: _Branch = _Branch()

    @property
    def status(self) -> str:
        """Open, closed or merged."""
        return "merged" if self.merged_at else self.state

    @property
    def pushed_commit(self) -> str:
        """The commit that ralph last pushed to it, if any."""
        return body.read_marker(self.body or "").commit

    @property
    def is_ready(self) -> bool:
        return not (self.draft or self.title.startswith(body.UNFINISHED))

    @property
    def is_persons_draft(self) -> bool:
        return not (self.is_ready or body.read_marker(self.body or "").is_draft)


def find_all(github: GitHub, repo: Repo, branch: str) -> list[PullRequest]:
    """Return the pull requests from a branch: the open one, and then the newest first."""
    owner = head_owner(github, repo)
    pages = github.pages("/pulls", list[PullRequest], state="all", head=f"{owner}:{branch}")
    found = (pull for pull in chain(*pages) if pull.head.is_named(owner, branch))  # Gitea lists all
    return sorted(found, key=lambda pull: (pull.state != "open", -pull.number))


def head_owner(github: GitHub, repo: Repo) -> str:
    """Return the owner of the repository that branches are pushed to, which may be a fork."""
    return (repository_of(repo, push_remote(repo)) or github.repository).owner


def create(github: GitHub, fields: dict[str, object], is_draft: bool) -> PullRequest:
    try:
        return github.send("POST", "/pulls", fields | {"draft": is_draft}, PullRequest)
    except Refused as error:
        if not (is_draft and "draft" in error.message.lower()):
            raise
    github.warn(
        "this repository has no drafts, so only the title shows that the work is unfinished"
    )
    return create(github, fields, is_draft=False)


def update(github: GitHub, pull: PullRequest, text: str, is_draft: bool) -> PullRequest:
    """Set the description and the draft state. A draft that a person has made stays one."""
    title = pull.title if pull.is_persons_draft else body.with_state(pull.title, is_draft)
    is_draft = is_draft or (pull.is_persons_draft and pull.draft)
    fields: dict[str, object] = {"title": title, "body": text}
    updated = github.send("PATCH", f"/pulls/{pull.number}", fields, PullRequest)
    try:
        if updated.draft != is_draft:
            github.set_draft(pull.node_id, is_draft)
    except RalphError as error:
        command = f"gh pr ready {pull.number}{' --undo' if is_draft else ''}"
        github.warn(f"its draft state is unchanged: {error.message}. Try: {command}")
    return updated
