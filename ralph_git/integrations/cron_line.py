"""Encoding a job as one self-contained crontab line, and parsing it.

Crons disagree on % and backslashes, and none takes a newline. So such characters are written as
^25 and the like, and are decoded when the job fires.
"""

import logging
import os
import re
import shlex
import sys
from datetime import datetime
from typing import NamedTuple, cast

from crontab import CronItem, CronSlices, CronTab

from ralph_git.errors import RalphError

logging.getLogger("crontab").disabled = True  # it would print each refusal a second time

_MARKER = "ralph-git:"
_MAX_COMMAND_BYTES = 990  # Debian's cron takes 1,000
_TIMES_SHOWN = 3


class CronJob(NamedTuple):
    name: str
    directory: str
    search_path: str  # goes in front of cron's own PATH
    env_file: str
    arguments: tuple[str, ...]  # of `ralph run`

    @staticmethod
    def decode(words: list[str]) -> "CronJob":
        decoded = [re.sub(r"\^([0-9A-F]{2})", lambda m: chr(int(m[1], 16)), word) for word in words]
        name, directory, search_path, env_file, *arguments = decoded
        return CronJob(name, directory, search_path, env_file, tuple(arguments))

    def encode(self) -> list[str]:
        words = (self.name, self.directory, self.search_path, self.env_file, *self.arguments)
        return [re.sub(r"[%\\#^\x00-\x1f]", lambda m: f"^{ord(m[0]):02X}", word) for word in words]


class CronLine(NamedTuple):
    text: str
    item: CronItem
    job: CronJob

    @property
    def command(self) -> str:
        """The command as cron passes it to the shell."""
        return str(self.item.command).replace("\\%", "%")

    @property
    def schedule(self) -> str:
        """The schedule as it is written, also in a line that is commented out."""
        words = self.text.lstrip("# \t").split()
        return " ".join(words[: _field_count(words[0])])

    def next_times(self) -> list[datetime]:
        if not self.item.is_enabled() or str(self.item.slices) == "@reboot":
            return []
        times = self.item.schedule()
        return [cast(datetime, times.get_next()) for _ in range(_TIMES_SHOWN)]


def build_line(schedule: str, job: CronJob) -> CronLine:
    schedule = " ".join(schedule.split())
    program = shlex.join([sys.executable, "-P", "-m", "ralph_git", "cron", "fire", "--"])
    command = program.replace("%", "\\%") + f" {shlex.join(job.encode())} # {_MARKER}{job.name}"
    if len(os.fsencode(command)) > _MAX_COMMAND_BYTES:
        raise RalphError(
            "this job is too long for a crontab line.",
            "Move the goal to a file (--prompt-file), and options to ralph.config.json.",
        )
    line = parse(f"{schedule} {command}") if _is_valid(schedule) else None
    if not line or not _ever_fires(line):
        raise RalphError(
            f'"{schedule}" is no schedule that cron would ever fire.',
            'Give minute, hour, day, month and weekday in quotes: "0 2 * * *" is 02:00 each night.',
        )
    return line


def parse(text: str) -> CronLine | None:
    """Parse a crontab line, or return None if it is not one of ralph's."""
    if f"# {_MARKER}" not in text:
        return None
    try:
        (item,) = CronTab(tab=text)
        words = shlex.split(str(item.command))
        return CronLine(text, item, CronJob.decode(words[words.index("--") + 1 :]))
    except (ValueError, TypeError):  # python-crontab raises the second for a range like mon-5
        return None


def _field_count(schedule: str) -> int:
    return 1 if schedule.startswith("@") else 5


def _is_valid(schedule: str) -> bool:
    has_all_fields = len(schedule.split()) == _field_count(schedule)
    try:
        return has_all_fields and bool(CronSlices.is_valid(schedule))
    except TypeError:
        raise RalphError(
            f'"{schedule}" has a range from a name to a number.', "Write mon-fri or 1-5."
        ) from None


def _ever_fires(line: CronLine) -> bool:
    try:
        line.next_times()
    except ValueError:
        return False
    return True
