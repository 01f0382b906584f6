"""The user's crontab. Only our lines pass through python-crontab, which rewrites what it reads."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.cron import line
from ralph_git.cron.firing import state_file
from ralph_git.cron.line import Line
from ralph_git.errors import Refusal
from ralph_git.history.locks import holding
from ralph_git.text import listing


def jobs() -> list[Line]:
    return [ours for text in _read() if (ours := line.parse(text))]


def find(name: str) -> Line:
    every = jobs()
    if not (found := next((each for each in every if each.job.name == name), None)):
        known = listing(each.job.name for each in every) or "none"
        raise Refusal(f'there is no job "{name}".', f"The jobs are: {known}.")
    return found


def add(new: Line) -> None:
    with _editing() as lines:
        if any(each.job.name == new.job.name for each in jobs()):
            raise Refusal(
                f'there is a job "{new.job.name}" already.',
                f"Choose another --name, or first: ralph cron remove {new.job.name}",
            )
        lines.append(new.text)


def remove(name: str) -> None:
    with _editing() as lines:
        lines.remove(find(name).text)


def bare_environment(of: Line) -> dict[str, str]:
    """What cron gives a job: next to nothing, and the variables that stand above its line."""
    lines = _read()
    above = (
        re.fullmatch(r"\s*(\w+)\s*=\s*(['\"]?)(.*?)\2\s*", t) for t in lines[: lines.index(of.text)]
    )
    basics = {name: os.environ[name] for name in ("HOME", "LOGNAME") if name in os.environ}
    return basics | {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"} | {m[1]: m[3] for m in above if m}


@contextmanager
def _editing() -> Iterator[list[str]]:
    with holding(state_file("crontab", "editing")):
        lines = _read()
        yield lines
        done = _crontab("-", input=os.fsencode("".join(f"{text}\n" for text in lines)))
        if done.returncode:
            raise Refusal("crontab did not take the change.", os.fsdecode(done.stderr))


def _read() -> list[str]:
    done = _crontab("-l")
    if done.returncode and b"no crontab" not in done.stderr.lower():  # never take it for empty
        raise Refusal("the crontab cannot be read.", os.fsdecode(done.stderr))
    return os.fsdecode(done.stdout).removesuffix("\n").split("\n") if done.stdout else []


def _crontab(argument: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(["crontab", argument], input=input, capture_output=True, env=env)
    except FileNotFoundError:
        raise Refusal(
            "crontab is not installed.",
            "Install cron (apt install cron), or use a systemd timer: see docs/unattended.md.",
        ) from None
