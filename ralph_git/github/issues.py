"""An issue as a goal."""

from ralph_git import templates
from ralph_git.errors import RalphError
from ralph_git.github.client import GitHub
from ralph_git.github.posts import TOKEN_HINT, Post, Trust, comments_of
from ralph_git.model.task import Issue
from ralph_git.text import one_line

_MAX_GOAL = 200_000  # characters; one post has 65,536 at most


class _IssuePost(Post, frozen=True, kw_only=True):
    title: str = ""
    state: str = "open"
    pull_request: object = None


def read_issue(github: GitHub, number: int, trusts_all: bool) -> tuple[Issue, str, str]:
    """Return the issue, its goal and its description, without what outsiders wrote."""
    post = github.get(f"/issues/{number}", _IssuePost)
    if post.pull_request:
        raise RalphError(
            f"#{number} is a pull request.", "To work on its review: ralph feedback --from-pr"
        )
    if post.state == "closed":
        github.warn(f"issue {number} is closed")
    trust = Trust(github, trusts_all)
    comments = [comment for comment in comments_of(github, number) if comment.text]
    trusted = list(filter(trust.allows, comments))
    title, body = (one_line(post.title, 256), post.text) if trust.allows(post) else ("", "")
    trust.warn_of_left_out(comments)  # before a refusal, whose hint may be to write one
    _refuse_if_empty(number, post, trust, bool(body or trusted))
    trust.warn_of_left_out([post], "the title and description")
    issue = Issue(str(github.repository), number, title or f"Issue {number}")
    goal = templates.render("issue.md.j2", issue=issue, body=body, comments=trusted)
    if len(goal) > _MAX_GOAL:
        raise RalphError(
            f"issue {number} has over {_MAX_GOAL:,} characters with its comments.",
            "Sum it up in a new issue, or in PROMPT.md.",
        )
    return issue, goal, body


def _refuse_if_empty(number: int, post: _IssuePost, trust: Trust, has_text: bool) -> None:
    if has_text:
        return
    if not trust.allows(post):
        raise _untrusted_issue_error(number, post, trust)
    if not post.title.strip():
        raise RalphError(f"issue {number} is empty.", "Write there what is to be done.")
    trust.github.warn(f"issue {number} has no description, so its title is the whole goal")


def _untrusted_issue_error(number: int, post: Post, trust: Trust) -> RalphError:
    who, other_fix = "who has no write access", "Or say in a comment what is to be done."
    if trust.access(post) == "unknown":  # as it would be for the author of that comment
        who, other_fix = "whose write access is unknown", TOKEN_HINT
    return RalphError(
        f"issue {number} is by {one_line(post.author)}, {who}, so its text is left out and no "
        "goal remains.",
        f"Read it, and add --trust-issue. {other_fix}",
    )
