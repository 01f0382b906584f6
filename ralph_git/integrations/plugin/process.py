"""Starting a `ralph` that outlives the hook and the client."""

import re
import subprocess
import sys
from pathlib import Path

from ralph_git.git.environment import clean_environment
from ralph_git.git.locks import locked_log

# These tie a process to the client's session, which a run's own agent must not join.
_SESSION_VARIABLES = re.compile(
    r"(CLAUDE_)?PLUGIN_\w+|CLAUDE_(PID|PROJECT_DIR|EFFORT)|CODEX_THREAD_ID"
    r"|CLAUDE_CODE_(CHILD_\w+|MESSAGING_\w+|SESSION_\w+)"
)


def start_detached(
    arguments: list[str], directory: Path, log: Path, stdin: int = subprocess.DEVNULL
) -> int:
    """Return its process id. Its output goes to the log, which stays locked until it exits."""
    inherited = clean_environment().items()
    variables = {name: value for name, value in inherited if not _SESSION_VARIABLES.fullmatch(name)}
    with locked_log(log) as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "ralph_git", *arguments],
            cwd=directory,
            env=variables,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ).pid
