"""Deciding which files of a work tree stay out of its commits, and saying so."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ralph_git.errors import Warn
from ralph_git.git import excludes, trees
from ralph_git.git.artifacts import CheckArtifacts
from ralph_git.git.repo import Repo
from ralph_git.text import is_listed, join_names, one_line, parent_directories


@dataclass(frozen=True)
class LeftOut:
    repo: Repo
    artifacts: CheckArtifacts
    warn: Warn
    run: str = ""
    ignored_at_start: frozenset[str] = frozenset()
    _held_back: set[str] = field(default_factory=set)

    def has_untracked(self, path: str) -> bool:
        """Return whether an untracked file stays out, whatever it holds."""
        if excludes.is_never_committed(path):
            return True
        if is_listed(path, self.ignored_at_start):
            entries = (*(f"{up}/" for up in parent_directories(path)), path)
            entry = next((each for each in entries if each in self.ignored_at_start), path)
            self.warn(f"not committed: {one_line(entry)} was ignored when the run started")
            return True
        return self.is_artifact(path)

    def holds_back(self, committed: str, path: str) -> bool:
        """Return whether a file is too large to commit, or has a secret that `committed` lacks."""
        repo, is_tracked = self.repo, trees.find(self.repo, committed, path) is not None
        if reason := "" if is_tracked else excludes.new_file_reason(repo.top, path):
            fix = "Add it to .gitignore"
        elif reason := self._new_secret_reason(committed, path):
            fix = "Remove that, or mark a harmless line with gitleaks:allow"
        else:
            return False
        self._held_back.add(path)
        self.warn(f"not committed: {one_line(path)} {reason}. {fix}.")
        return True

    def is_artifact(self, path: str) -> bool:
        return self.artifacts.has(path, self.run)

    def add_artifacts(self, paths: Iterable[str]) -> None:
        """Keep these untracked files out until someone edits them."""
        others = (path for path in paths if path not in self._held_back)
        new = [path for path in others if not is_listed(path, self.ignored_at_start)]
        if added := self.artifacts.add(new, self.run):
            self.warn(f"left on disk, but kept out of commits: {join_names(added)}")

    def _new_secret_reason(self, committed: str, path: str) -> str:
        for secret, rule in excludes.secrets_in(self.repo.top, path).items():
            if not trees.has_text(self.repo, committed, secret):  # as it has after a rename
                return (
                    "holds a private key" if rule == "private-key" else f"holds a secret ({rule})"
                )
        return ""
