"""What inner code raises. Only the command line turns these into messages and exit codes."""


class Refusal(Exception):
    """The request cannot be carried out as it stands: the cause, and what to do about it."""

    exit_code = 2

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause}\n{cure}".strip())


class Busy(Refusal):
    """Another run is working in this work tree."""

    exit_code = 7


class AgentFailed(Refusal):
    """A session outside the rounds, such as the planner's, came to nothing."""

    exit_code = 5


class StorageError(Exception):
    """Git or the disk failed in mid-work. What was recorded stands, and the next run goes on."""
