"""Keeps a new namespace until standard input closes, and mounts overlays in it.

Each line of input is a JSON list of the overlays that are to replace those so far. Each of them is
four directories: lower, upper, work, and where to mount. It answers with an empty line.
"""

import ctypes
import json
import os
import sys

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_DETACH = 2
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
    descriptors = [os.open(path, os.O_RDONLY) for path in (lower, upper, work)]
    layers = (f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
    # Without userxattr no directory can be removed. Without volatile, unmounting syncs the disk.
    options = "lowerdir={},upperdir={},workdir={},userxattr,volatile".format(*layers)
    _check(_libc.mount(b"overlay", os.fsencode(target), b"overlay", 0, options.encode()))
    for descriptor in descriptors:
        os.close(descriptor)


if __name__ == "__main__":
    _unshare()
    _check(_libc.mount(None, b"/", None, _RECURSIVE_SLAVE, None))
    mounted: list[list[str]] = []
    for line in sys.stdin:
        for *_, target in mounted:
            _libc.umount2(os.fsencode(target), _DETACH)
        mounted = json.loads(line)
        for overlay in mounted:
            _mount(*overlay)
        print(flush=True)
