"""Running a script beside a throw-away user, who exists only in the test's own namespaces."""

import os
import shlex
import shutil
import stat
import sys
from pathlib import Path

import pytest
from harness import ROOT

USER, ID = "ralphtest", 61234
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("unshare"), reason="needs root, to make a throw-away user"
)


def beside_a_user(project, script):
    """The script runs as root; `as_user COMMAND` runs in the project as the user."""
    base, entry = project.base, f"{USER}:x:{ID}:{ID}::{project.home}:/bin/sh"
    additions = {"passwd": entry, "group": f"{USER}:x:{ID}:", "shadow": f"{USER}:*:20000::::::"}
    steps = [f"chown -R {ID}:{ID} {base}; chmod 755 {base}"]
    for name, line in additions.items():
        known = "" if name == "shadow" else Path("/etc", name).read_text()
        (base / name).write_text(f"{known}{line}\n")
        steps.append(f"mount --bind {base}/{name} /etc/{name}")
    steps += _opened({base, ROOT, Path(sys.prefix), Path(sys.base_prefix).resolve()})
    as_user = f'as_user() {{ setpriv --reuid {ID} --regid {ID} --clear-groups "$@"; }}'
    whole = "\n".join([*steps, as_user, f"cd {shlex.quote(str(project.dir))}", script])
    isolation = ["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    path = f"{project.env['PATH']}:/usr/sbin:/sbin"
    return project.call("unshare", *isolation, "sh", "-ec", whole, env={"PATH": path})


def _opened(needed):
    """Where a directory above is closed to others, a fresh one with just these in it covers it."""
    closed = {
        path: next((p for p in path.parents[::-1] if not p.stat().st_mode & stat.S_IXOTH), None)
        for path in sorted(needed)
    }
    behind = [path for path, parent in closed.items() if parent]
    yield "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /mnt"
    yield from (f"mkdir /mnt/{n}; mount --bind {p} /mnt/{n}" for n, p in enumerate(behind))
    yield from (f"mount -t tmpfs -o mode=755 tmpfs {p}" for p in {*closed.values()} - {None})
    yield from (f"mkdir -p {p}; mount --bind /mnt/{n} {p}" for n, p in enumerate(behind))
