"""Collecting what the sandbox denied, for the console and for the round's record."""

from collections import deque

from ralph_git.errors import Warn

_MAX_DENIALS = 50


class Denials:
    """Each text is reported once. `add` may be called from another thread."""

    def __init__(self, warn: Warn = lambda _text: None) -> None:
        self._warn = warn
        self._seen: set[str] = set()
        self._unannounced: deque[str] = deque()
        self._unrecorded: list[str] = []

    def add(self, *texts: str) -> None:
        for text in texts:
            if text not in self._seen and len(self._seen) >= _MAX_DENIALS:
                text = f"The sandbox denied more than these {_MAX_DENIALS} things."
            if text not in self._seen:
                self._seen.add(text)
                self._unannounced.append(text)

    def announce(self) -> None:
        while self._unannounced:
            self._unrecorded.append(text := self._unannounced.popleft())
            self._warn(text)

    def forget(self) -> None:
        """Report each text anew from now on."""
        self._seen.clear()

    def take(self) -> tuple[str, ...]:
        """Return the texts since the last call."""
        self.announce()
        taken, self._unrecorded = tuple(self._unrecorded), []
        return taken
