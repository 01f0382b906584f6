"""What people wrote on GitHub, and whether they may instruct the agent."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from ralph_git.github.client import GitHub, Refused
from ralph_git.text import join_names, plural, sanitize

Access = Literal["write", "no write", "unknown"]

TOKEN_HINT = "If your token may not push to the repository, use one that may."
_LEFT_OUT: dict[Access, tuple[str, str]] = {  # who they are, and the fix
    "no write": ("without write access", "Once you have read that: --trust-issue"),
    "unknown": (
        "whose write access is unknown",
        f"{TOKEN_HINT} Or, once you have read that: --trust-issue",
    ),
}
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
    _by_author: dict[str, Access] = field(default_factory=dict)

    def allows(self, post: Post) -> bool:
        return self.trusts_all or self.access(post) == "write"

    def access(self, post: Post) -> Access:
        if post.author not in self._by_author:
            self._by_author[post.author] = self._ask(post)
        return self._by_author[post.author]

    def warn_of_left_out(self, posts: Collection[Post], what: str = "") -> None:
        """Name the authors of those posts that are not allowed, with the reason and the fix."""
        left_out = [post for post in posts if not self.allows(post)]
        for access, (who, fix) in _LEFT_OUT.items():
            group = [post for post in left_out if self.access(post) == access]
            if group:
                texts = what or plural(len(group), "comment")
                authors = join_names(dict.fromkeys(post.author for post in group))
                self.github.warn(f"left out {texts} by people {who} ({authors}). {fix}")

    def _ask(self, post: Post) -> Access:
        """Ask, since a member may only read, and a private member shows as an outsider."""
        if not post.user:
            return "no write"
        if post.author_association == "OWNER":
            return "write"
        try:
            answer = self.github.get(f"/collaborators/{quote(post.author)}/permission", _Permission)
        except Refused:  # GitHub tells only those who may push
            return "unknown"
        return "write" if answer.permission in ("admin", "owner", "write") else "no write"


def comments_of(github: GitHub, number: int) -> list[Post]:
    """Return the comments below an issue or a pull request."""
    return list(chain.from_iterable(github.pages(f"/issues/{number}/comments", list[Post])))
