"""What people wrote on GitHub, and whether they may instruct the agent."""

import re
from dataclasses import dataclass, field
from itertools import chain
from urllib.parse import quote

from msgspec import Struct

from ralph_git.github.client import GitHub, Refused
from ralph_git.text import join_names, plural, sanitize

# GitHub shows a comment inside code, and one that starts in a line and is never closed.
_CODE_OR_COMMENT = re.compile(
    r"(?ms)(^ *(`{3,}+|~{3,}+).*?(?:^ *\2|\Z)|`[^`\n]+`)"
    r"|^ *<!--.*?(?:-->|\Z)|<!--.*?-->|(<!--.*)"
)


class User(Struct, frozen=True):
    login: str


class Post(Struct, frozen=True, kw_only=True):
    """An issue, a comment or a review."""

    id: int = 0
    body: str | None = None
    user: User | None = None  # None for a deleted account
    author_association: str = ""

    @property
    def author(self) -> str:
        return self.user.login if self.user else "ghost"

    @property
    def text(self) -> str:
        """The body without its HTML comments, which its readers have not seen."""
        return _CODE_OR_COMMENT.sub(
            lambda found: found[1] or found[3] or "", sanitize(self.body or "")
        ).strip()


class _Permission(Struct):
    permission: str = ""


@dataclass
class Trust:
    github: GitHub
    trusts_all: bool
    _by_author: dict[str, bool] = field(default_factory=dict)

    def allows(self, post: Post) -> bool:
        if post.author not in self._by_author:
            self._by_author[post.author] = self.trusts_all or self._has_write_access(post)
        return self._by_author[post.author]

    def _has_write_access(self, post: Post) -> bool:
        """Ask, since a member may only read, and a private member shows as an outsider."""
        if not post.user or post.author_association == "OWNER":
            return bool(post.user)
        try:
            answer = self.github.get(f"/collaborators/{quote(post.author)}/permission", _Permission)
        except Refused:  # GitHub tells only those who may push
            return post.author_association in ("MEMBER", "COLLABORATOR")
        return answer.permission in ("admin", "owner", "write")


def comments_of(github: GitHub, number: int) -> list[Post]:
    """Return the comments below an issue or a pull request."""
    return list(chain.from_iterable(github.pages(f"/issues/{number}/comments", list[Post])))


def left_out_warning(posts: list[Post], what: str = "") -> str:
    authors = join_names(dict.fromkeys(post.author for post in posts))
    return (
        f"left out {what or plural(len(posts), 'comment')} by people without write access "
        f"({authors}). Once you have read that: --trust-issue"
    )
