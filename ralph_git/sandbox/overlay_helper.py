"""Mounts overlays in a new namespace, and keeps that until standard input closes.

Its arguments are four directories for each: lower, upper, work, and where to mount.
"""

import ctypes
import os
import sys

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(status: int) -> None:
    if status:
        sys.exit(os.strerror(ctypes.get_errno()))


def _unshare() -> None:
    uid, gid = os.geteuid(), os.getegid()
    if not _libc.unshare(_NEW_MOUNTS):  # root needs no user namespace, and would lose rights in it
        return
    _check(_libc.unshare(_NEW_USER | _NEW_MOUNTS))
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in maps.items():
        os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())


def _mount(lower: str, upper: str, work: str, target: str) -> None:
    # By descriptor, since the options cannot hold a path with a comma or a colon.
    layers = (f"/proc/self/fd/{os.open(path, os.O_RDONLY)}" for path in (lower, upper, work))
    # Without userxattr no directory can be removed. Without volatile, unmounting syncs the disk.
    options = "lowerdir={},upperdir={},workdir={},userxattr,volatile".format(*layers)
    _check(_libc.mount(b"overlay", os.fsencode(target), b"overlay", 0, options.encode()))


if __name__ == "__main__":
    _unshare()
    _check(_libc.mount(None, b"/", None, _RECURSIVE_SLAVE, None))
    for start in range(1, len(sys.argv), 4):
        _mount(*sys.argv[start : start + 4])
    print("mounted", flush=True)
    sys.stdin.read()
