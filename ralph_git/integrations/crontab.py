"""The user's crontab. Only our lines go through python-crontab, which rewrites what it reads."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.errors import RalphError
from ralph_git.git.locks import lock
from ralph_git.integrations import cron_line
from ralph_git.integrations.cron_job import state_file
from ralph_git.integrations.cron_line import CronLine
from ralph_git.text import join_names


def jobs() -> list[CronLine]:
    return [parsed for text in _read() if (parsed := cron_line.parse(text))]


def find(name: str) -> CronLine:
    every = jobs()
    if not (found := next((each for each in every if each.job.name == name), None)):
        known = join_names(each.job.name for each in every) or "none"
        raise RalphError(f'there is no job "{name}".', f"The jobs are: {known}.")
    return found


def add(new: CronLine) -> None:
    with _editing() as lines:
        if any(each.job.name == new.job.name for each in jobs()):
            raise RalphError(
                f'there is a job "{new.job.name}" already.',
                f"Choose another --name, or first: ralph cron remove {new.job.name}",
            )
        lines.append(new.text)


def remove(name: str) -> None:
    with _editing() as lines:
        lines.remove(find(name).text)


def bare_environment(line: CronLine) -> dict[str, str]:
    """Return the few variables that cron sets, and those assigned above the job's line."""
    lines = _read()
    assignments = (
        re.fullmatch(r"\s*(\w+)\s*=\s*(['\"]?)(.*?)\2\s*", t)
        for t in lines[: lines.index(line.text)]
    )
    basics = {name: os.environ[name] for name in ("HOME", "LOGNAME") if name in os.environ}
    basics |= {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
    return basics | {match[1]: match[3] for match in assignments if match}


@contextmanager
def _editing() -> Iterator[list[str]]:
    with lock(state_file("crontab", "editing")):
        lines = _read()
        yield lines
        process = _crontab("-", input=os.fsencode("".join(f"{text}\n" for text in lines)))
        if process.returncode:
            raise RalphError("crontab did not take the change.", os.fsdecode(process.stderr))


def _read() -> list[str]:
    process = _crontab("-l")
    # Taking an unreadable crontab for an empty one would erase it.
    if process.returncode and b"no crontab" not in process.stderr.lower():
        raise RalphError("the crontab cannot be read.", os.fsdecode(process.stderr))
    return os.fsdecode(process.stdout).removesuffix("\n").split("\n") if process.stdout else []


def _crontab(argument: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(["crontab", argument], input=input, capture_output=True, env=env)
    except FileNotFoundError:
        raise RalphError(
            "crontab is not installed.",
            "Install cron (apt install cron), or use a systemd timer: see docs/unattended.md.",
        ) from None
