"""A person who works beside ralph, at chosen steps of a command. fork_server.py installs this.

A step is the moment before or after a git command, an agent or check, or a write by libgit2.
"""

import functools
import json
import os
import re
import signal
import subprocess
import threading
from itertools import count
from pathlib import Path

import pygit2

from ralph_git.git.ref_stores import LibraryRefs
from ralph_git.sandbox.process import Shell

# Each appends $TEXT somewhere, so that no action destroys what an earlier one wrote.
# With "fixed" in a file, the run's check passes. With a file "caller-*", the merge fails.
ACTIONS = {
    "commit": 'echo "$TEXT" | tee -a caller-$ID >> shared; git add caller-$ID shared; '
    "git commit -qm mine caller-$ID shared",
    "commit everything": 'echo "$TEXT" >> shared; git add -A ":!staged-*"; git commit -qm mine',
    "amend": 'echo "$TEXT" > amended-$ID; git add amended-$ID; git commit -q --amend --no-edit',
    "pull": 'git clone -q . ../up-$ID; (cd ../up-$ID; echo "$TEXT" | tee -a pulled >> tests/notes; '
    "git add -A; git commit -qm theirs); git pull -q --ff-only ../up-$ID HEAD || echo REFUSED",
    "switch": "git switch -q other",
    "switch to a new branch": 'git switch -qc wip-$ID; echo "FOREIGN $TEXT" > wip-$ID; '
    "git add wip-$ID; git commit -qm wip wip-$ID || echo FOREIGN-UNCOMMITTED",
    "stash": 'echo "$TEXT" >> shared; git stash -q --include-untracked',
    "edit": "mkdir -p local; n=0; for file in app.txt tests/notes file2 feature local/state; "
    'do echo "$TEXT$((n += 1))" >> $file; done',
    "edit what the check reads": 'mkdir -p local; echo "fixed $TEXT" >> '
    "$(echo app.txt $ID.txt local/$ID.txt | cut -d' ' -f$((PICK % 3 + 1)))",
    "stage": 'echo "$TEXT" >> staged-$ID; git add staged-$ID && echo other > staged-$ID',
    "gc": "git gc -q --prune=now",
    "kill": "",
}
_TEXT = r"text-\dx\d-\d?"
_run = subprocess.run


def install(plan, log):
    """`plan` has [step, action, id] for each interference. What happens is appended to `log`."""
    steps, top, one_at_a_time = count(), Path.cwd(), threading.Lock()

    def step():
        number = next(steps)
        _append(log, {"step": number})
        for action, id in (rest for at, *rest in plan if at == number):
            with one_at_a_time:  # jobs take steps in several threads
                _interfere(action, id, number, top, log)

    def with_steps(function):
        @functools.wraps(function)
        def wrapper(*arguments, **options):
            step()
            result = function(*arguments, **options)
            step()
            return result

        return wrapper

    subprocess.run = with_steps(subprocess.run)
    Shell.run = with_steps(Shell.run)
    for name in ("write", "delete", "point_head"):
        setattr(LibraryRefs, name, with_steps(getattr(LibraryRefs, name)))
    for name in ("create_commit", "merge_trees"):
        setattr(pygit2.Repository, name, with_steps(getattr(pygit2.Repository, name)))


def _interfere(action, id, number, top, log):
    text = f"text-{id}-"
    env = os.environ | {"ID": id, "TEXT": text, "PICK": str(number)}
    done = _run(["sh", "-c", ACTIONS[action]], cwd=top, env=env, capture_output=True, text=True)
    written = [text] if "$TEXT" in ACTIONS[action] and "REFUSED" not in done.stdout else []
    written += [f"{text}{n}" for n in range(1, 6) if action == "edit"]
    record = {"action": action, "at": number, "written": written, "said": done.stdout + done.stderr}
    _append(log, record | {"uncommitted": uncommitted(top, env)})
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)


def uncommitted(top, env):
    """List the person's lines that no commit has, each with its file and whether it is staged."""

    def output(script):
        return _run(["sh", "-c", script], cwd=top, env=env, capture_output=True, text=True).stdout

    on_disk = output("grep -r --exclude-dir=.git --exclude-dir=.ralph text- .").splitlines()
    staged = output("git grep --cached text-").splitlines()
    listing = "git rev-list --objects --no-object-names --all --reflog"
    # It fails while a job's thread adds a work tree or deletes a ref.
    ids = f'for _ in $(seq 50); do ids=$({listing}) && break; sleep 0.1; done; echo "$ids"'
    committed = set(
        re.findall(_TEXT, output(f"{{ {ids}; }} | git cat-file --batch | grep -a text-"))
    )
    return [line for line in on_disk + staged if re.search(_TEXT, line)[0] not in committed]


def _append(log, record):
    with Path(log).open("a") as file:
        print(json.dumps(record), file=file)
