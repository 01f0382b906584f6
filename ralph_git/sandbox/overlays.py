"""Lending large directories as overlays, so that nothing is copied and no write reaches them.

They are mounted once, in a namespace that each command joins. Two mounts of one overlay, as for a
service and a check, would show each other stale files.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_HELPER = str(Path(__file__).with_name("overlay_helper.py"))


class Overlay(NamedTuple):
    original: Path
    changes: Path
    work: Path  # an empty directory beside `changes`, for the kernel
    target: Path


class Namespace(NamedTuple):
    enter: tuple[str, ...] = ()  # goes in front of a command
    root: Path = Path("/")  # through which this process sees the mounts


@contextmanager
def mounted(overlays: Sequence[Overlay], outer: Sequence[str]) -> Iterator[Namespace | None]:
    """Yield None if this machine cannot mount them. `outer` enters the network's namespace."""
    if not overlays:
        yield Namespace()
        return
    if not shutil.which("nsenter"):
        yield None
        return
    paths = [str(path) for overlay in overlays for path in overlay]
    with subprocess.Popen(
        [*outer, sys.executable, "-IS", _HELPER, *paths],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # it has to outlast Ctrl-C
    ) as helper:
        assert helper.stdout
        yield _namespace_of(helper.pid) if helper.stdout.readline() else None


def _namespace_of(pid: int) -> Namespace:
    is_our_user = Path(f"/proc/{pid}/ns/user").samefile("/proc/self/ns/user")
    as_user = () if is_our_user else ("--user", "--preserve-credentials")
    enter = ("nsenter", f"--target={pid}", *as_user, "--mount", "--")
    return Namespace(enter, Path(f"/proc/{pid}/root"))
