"""Deciding which files of a work tree stay out of its commits, and saying so."""

import os
from dataclasses import dataclass, field

from ralph_git.errors import Warn
from ralph_git.git import excludes, leaks, trees
from ralph_git.git.private_values import ProjectSecrets
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets
from ralph_git.text import is_listed, one_line, parent_directories
from ralph_git.workspace.originals import Originals


@dataclass(frozen=True)
class LeftOut:
    repo: Repo
    secrets: ProjectSecrets
    warn: Warn
    ignored_at_start: frozenset[str] = frozenset()
    originals: Originals | None = None  # of those
    # What was lent, or made by a set-up, a service or the checks. A slash stands for all below.
    not_work: set[str] = field(default_factory=set)
    held_back: dict[str, str] = field(default_factory=dict)  # why, as last seen
    # The secrets in a run's goal and commands. They stay in a check's output: the agent has them.
    given: dict[str, str] = field(default_factory=dict)

    @property
    def all_secrets(self) -> Secrets:
        return Secrets(self.given | self.secrets.values)

    def has_untracked(self, path: str) -> bool:
        """Return whether an untracked file stays out, whatever it holds."""
        if excludes.is_never_committed(path):
            return True
        if is_listed(path, self.ignored_at_start):
            entries = (*(f"{up}/" for up in parent_directories(path)), path)
            entry = next((each for each in entries if each in self.ignored_at_start), path)
            self.warn(f"not committed: {one_line(entry)} was ignored when the run started")
            return True
        folder = self.repo.top / path  # git would make a work tree a submodule
        is_work_tree = (folder / ".git").is_file() and not folder.is_symlink()
        return is_work_tree or is_listed(path, self.not_work)

    def holds_back(self, committed: str, path: str) -> bool:
        """Return whether a file is too large to commit, or has a secret that `committed` lacks."""
        if not (reason := self._reason_to_hold_back(committed, path)):
            self.held_back.pop(path, None)
            return False
        self.held_back[path] = reason
        self.warn(f"not committed: {one_line(path)} {reason}.")
        return True

    def new_secrets(self, committed: str, path: str, data: bytes) -> dict[str, str]:
        return leaks.new_secrets(self.repo, self.all_secrets, committed, path, data)

    def _is_gone(self, original: str) -> bool:
        was_here = original in self.not_work or not self.repo.is_added_by_ralph
        return was_here and not os.path.lexists(self.repo.top / original)

    def _reason_to_hold_back(self, committed: str, path: str) -> str:
        """Return the cause and the fix, or an empty string."""
        if not trees.find(self.repo, committed, path):
            if is_listed(path, self.ignored_at_start):  # as after `git add --force`
                return "was ignored when the run started"
            if is_listed(path, self.not_work):
                return "is no work of the agent's"
            if reason := excludes.new_file_reason(self.repo.top, path):
                return f"{reason}. Add it to .gitignore"
        if original := self.originals and self.originals.of(path, committed, self._is_gone):
            fix = "Have git ignore it too. If it is to be public, a person can commit it"
            return f"is from your {one_line(original)}, which git ignores. {fix}"
        found = self.new_secrets(committed, path, excludes.scanned_part(self.repo.top, path))
        if not found:
            return ""
        if next(iter(found)) in self.all_secrets.values:
            fix = "Read it from a variable instead. If it is harmless, a person can commit it"
        else:
            fix = "Remove that, or mark a harmless line with gitleaks:allow"
        return f"{leaks.describe(self.secrets, found)}. {fix}"
