"""Untracked files that are nobody's work: what checks left behind, and what used to be ignored."""

import json
import re
from collections.abc import Collection, Iterable

from ralph_git.history.repo import Repo

# An agent that runs the checks itself rewrites these, and that does not make them its work.
_OUTPUT = re.compile(
    r"(^|/)(target|build|dist|out|coverage|htmlcov|reports?|test-results)/|\.(xml|log|out|tmp|o)$"
    r"|(^|/)(coverage|lcov)\.\w+$"
)
_FOR_GOOD = "*"


class Litter:
    """Each file is remembered as it was left. Once someone edits it, it is work like any other."""

    def __init__(self, repo: Repo) -> None:
        self._top, self._file = repo.top, repo.private("litter.json")
        stored = json.loads(self._file.read_text()) if self._file.exists() else {}
        self._stamps: dict[str, str] = stored.get("stamps", {})
        self._ignored: set[str] = set(stored.get("ignored", ()))

    def __contains__(self, path: str) -> bool:
        return path in self._stamps

    @property
    def paths(self) -> Iterable[str]:
        return self._stamps

    def note_ignored(self, paths: Iterable[str]) -> None:
        """These stay out of commits even if the rule that ignores them goes."""
        self._update(self._stamps, {path.rstrip("/") for path in paths})

    def was_ignored(self, path: str) -> bool:
        return not self._ignored.isdisjoint((path, *folders(path)))

    def review(self, untracked: Collection[str], all_are_litter: bool) -> list[str]:
        """Bring the list up to date with the untracked files. Returns those that are new to it."""
        stamps = {}
        for path in untracked:
            known = self._stamps.get(path)
            if known == _FOR_GOOD or self.was_ignored(path):
                stamps[path] = _FOR_GOOD
            elif all_are_litter:
                stamps[path] = _FOR_GOOD if is_output(path) else self._stamp(path)
            elif known and known == self._stamp(path):
                stamps[path] = known
        fresh = sorted(stamps.keys() - self._stamps.keys())
        self._update(stamps, self._ignored)
        return fresh

    def _stamp(self, path: str) -> str:
        try:
            status = (self._top / path).lstat()
        except OSError:
            return "gone"
        return f"{status.st_size} {status.st_mtime_ns}"

    def _update(self, stamps: dict[str, str], ignored: set[str]) -> None:
        if (stamps, ignored) != (self._stamps, self._ignored):
            self._stamps, self._ignored = stamps, ignored
            draft = self._file.with_suffix(".tmp")
            draft.write_text(json.dumps({"stamps": stamps, "ignored": sorted(ignored)}))
            draft.replace(self._file)


def is_output(path: str) -> bool:
    return bool(_OUTPUT.search(path))


def folders(path: str) -> list[str]:
    return [path[:position] for position, char in enumerate(path) if char == "/"]
