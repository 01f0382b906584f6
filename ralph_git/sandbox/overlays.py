"""Lending large directories as overlays, so that nothing is copied and no write reaches them.

They are mounted once, in a namespace that each command joins. Two mounts of one overlay, as for a
service and a check, would show each other stale files.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_HELPER = str(Path(__file__).with_name("overlay_helper.py"))


class Overlay(NamedTuple):
    original: Path
    changes: Path
    work: Path  # an empty directory beside `changes`, for the kernel
    target: Path


class Namespace:
    def __init__(self, helper: subprocess.Popen[bytes]) -> None:
        self._helper = helper

    @property
    def root(self) -> Path:
        """The directory through which this process sees the mounts."""
        return Path(f"/proc/{self._helper.pid}/root")

    @property
    def enter(self) -> tuple[str, ...]:
        """What goes in front of a command for it to see the mounts."""
        pid = self._helper.pid
        is_our_user = Path(f"/proc/{pid}/ns/user").samefile("/proc/self/ns/user")
        as_user = () if is_our_user else ("--user", "--preserve-credentials")
        return ("nsenter", f"--target={pid}", *as_user, "--mount", "--")

    def mount(self, overlays: Sequence[Overlay]) -> bool:
        """Replace the overlays so far. After a failure the namespace is gone."""
        assert self._helper.stdin and self._helper.stdout
        line = json.dumps([list(map(str, overlay)) for overlay in overlays])
        with suppress(BrokenPipeError):
            self._helper.stdin.write(f"{line}\n".encode())
        return bool(self._helper.stdout.readline())


@contextmanager
def open_namespace(outer: Sequence[str]) -> Iterator[Namespace | None]:
    """Yield None if no command could join it. `outer` enters the network's namespace."""
    if not shutil.which("nsenter"):
        yield None
        return
    with subprocess.Popen(
        [*outer, sys.executable, "-IS", _HELPER],
        bufsize=0,
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # it has to outlast Ctrl-C
    ) as helper:
        yield Namespace(helper)
