"""Running a short command to see whether it works."""

import os
from collections.abc import Sequence
from pathlib import Path

from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Shell, Tail
from ralph_git.text import sanitize

_TIMEOUT = 60.0  # seconds


def probe(shell: Shell, argv: Sequence[str], policy: Policy) -> tuple[int, str]:
    """Return the command's exit status and the end of its output."""
    output = Tail(8000)
    try:
        with Path(os.devnull).open("wb") as log:
            status = shell.run(
                argv,
                policy,
                log,
                lambda chunk: output.add(chunk.lines),
                lambda elapsed: elapsed.running > _TIMEOUT,
            )
    except OSError as error:
        return 127, str(error)
    return status, sanitize(str(output)).strip()
