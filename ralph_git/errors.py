"""The errors that users can act on. Only the command line turns them into exit codes."""

from collections.abc import Callable

Warn = Callable[[str], None]  # reports a problem that does not stop the work


class RalphError(Exception):
    """A request cannot be carried out. The message names the cause, and the hint the fix."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message, self.hint = message, hint

    @property
    def first_line(self) -> str:
        return self.message.partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".strip()


class BusyError(RalphError):
    """Another run holds the work tree."""

    exit_code = 7


class AgentError(RalphError):
    """An agent session outside the rounds, such as the planner's, gave no usable result."""

    exit_code = 5


class StorageError(Exception):
    """Git or the disk failed. What was recorded is intact, and the same command resumes."""


def is_disk_full(error: BaseException) -> bool:
    """Git and libgit2 give no number, and at times not even the system's words."""
    signs = ("No space left", "quota exceeded", "disk full", "unable to write file")
    return any(words in str(error) for words in signs)
