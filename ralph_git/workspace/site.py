"""What all private work trees of one command have in common."""

from dataclasses import dataclass
from functools import cached_property

from ralph_git.config.settings import Settings
from ralph_git.events import EventBus
from ralph_git.git import worktrees
from ralph_git.git.repo import Repo
from ralph_git.sandbox.process import Shell
from ralph_git.workspace import lending


@dataclass(frozen=True)
class Site:
    checkout: Repo  # the person's, which lends its files
    directory: str  # where commands run, from the top
    settings: Settings
    shell: Shell  # for the checkout; each tree makes its own from this
    events: EventBus
    lent_for: str  # the tree for which the person has installed and built, as far as git tells
    lends_all: bool = True  # False for a clean slate
    not_lent: frozenset[str] = frozenset()  # ignored paths that are not the person's
    is_sealed: bool = False  # what its trees write to the shared caches is thrown away

    @property
    def is_mounted(self) -> bool:
        """Whether the sandbox shows each tree at the checkout's path."""
        return self.shell.sandbox.kind == "bwrap"

    @cached_property
    def ignored(self) -> list[str]:
        """The outermost paths that git ignores in the checkout."""
        return worktrees.ignored_roots(self.checkout.top)

    @cached_property
    def to_lend(self) -> list[str]:
        ignored = [path for path in self.ignored if path not in self.not_lent]
        return lending.paths_to_lend(
            self.checkout, ignored, self.settings, self.directory, self.lends_all
        )
