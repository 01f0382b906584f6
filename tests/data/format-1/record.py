"""Record the snapshots in this folder: python record.py PATH/TO/A/RELEASE/OF/RALPH SCENARIO...

Each snapshot is a checkout with its .git, its .ralph and its linked work trees, as that release
left them. File times are kept, since recovery after a crash depends on them.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BASE = Path("/tmp/format-1")
REPO = BASE / "repo"
ENV = {
    "PATH": f"{BASE}/bin:/usr/bin:/bin",
    "HOME": f"{BASE}/home",
    "LANG": "C.UTF-8",
    "RALPH_SANDBOX": "none",
}
WORK = """echo "$RALPH_ROUND" > "file$RALPH_ROUND.txt"
echo "<summary>Step $RALPH_ROUND</summary><decision>- constraint: rule $RALPH_ROUND</decision>"
"""
RUN = "ralph run --name old --agent-cmd agent"
HANG = f"touch {BASE}/hanging; sleep 60"


def sh(script):
    return subprocess.run(["sh", "-c", script], cwd=REPO, env=ENV, stdout=subprocess.PIPE).stdout


def program(name, script):
    (BASE / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (BASE / "bin" / name).chmod(0o755)


def kill_once_hanging(command):
    process = subprocess.Popen(["sh", "-c", f"exec {command}"], cwd=REPO, env=ENV)
    while not (BASE / "hanging").exists():
        time.sleep(0.1)
    time.sleep(1.5)  # for a heartbeat with the round's tokens
    process.kill()
    time.sleep(2)  # for the watchdog


def crash():
    program("agent", f'{WORK}[ "$RALPH_ROUND" = 1 ] || {{ {HANG}; }}')
    kill_once_hanging(f"{RUN} -n 5 --verify 'echo > check.log; test -e file3.txt'")


def crash_in_baseline_tests():
    program("agent", f"{WORK}echo added >> tests/a.txt; echo '<promise>DONE</promise>'")
    program("check", f"grep -q added tests/a.txt || test ! -e file1.txt || {{ {HANG}; }}")
    kill_once_hanging(f"{RUN} --verify check")


def worktree():
    program("agent", WORK)
    sh(f"{RUN} --worktree -n 2 --verify 'test -e file3.txt'")


def rollback():
    program("agent", WORK)
    sh(f"{RUN} -n 4 --verify false; ralph revert 1")
    sh("echo staged > app.txt; git add app.txt; echo mine > untracked; ralph rollback 2")


def feedback():
    first = f"{WORK}echo '<resolved>F1</resolved>'"
    blocked = "echo '<blocked>I need the key</blocked>'"
    program("agent", f"case $RALPH_ROUND in 1) {first};; 2) exit 3;; *) {blocked};; esac")
    sh("ralph feedback 'By the agent'; ralph feedback 'By a person'; ralph feedback --resolve F2")
    sh(f"{RUN} --verify 'test -e file4.txt'")
    sh("ralph feedback 'For any run'; ralph feedback --run old 'The key is in the vault'")


def jobs_and_waivers():
    """The only one that is not from 3d27eee, which had neither."""
    case = "<testsuite><testcase name='a'>$failure</testcase></testsuite>"
    changed = "[ -e a.txt ] && grep -q first tests/a.txt && failure='<failure/>'"
    program("check", f'{changed}; echo "{case}" > junit.xml; [ -z "$failure" ]')
    edit = "echo new > tests/a.txt; echo '<waivers>- tests/a.txt: it must change</waivers>'"
    promise = "echo '<promise>DONE</promise>'"
    program(
        "agent", f'{WORK}touch "$RALPH_TASK.txt"; [ "$RALPH_TASK" = b ] || {{ {edit}; }}; {promise}'
    )
    sh("printf -- '- [ ] a\\n- [ ] b\\n' > PRD.md; echo junit.xml > .gitignore")
    sh(f"{RUN} -j 2 --verify check --junit junit.xml")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record(scenario):
    for directory in (REPO, BASE / "bin", BASE / "home"):
        directory.mkdir(parents=True)
    (BASE / "bin/ralph").symlink_to(Path(sys.argv[1]).resolve())
    sh("git config --global user.name Test; git config --global user.email test@example.com")
    sh("git init -q --template= -b main; mkdir tests; echo first | tee app.txt tests/a.txt")
    sh("echo 'Make it work.' > PROMPT.md; git add .; git commit -qm first")
    scenario()
    commands = ("status", "log", "runs", "checkpoints", "feedback")
    printed = {command: json.loads(sh(f"ralph {command} --json")) for command in commands}
    name = scenario.__name__.replace("_", "-")
    (HERE / f"{name}.json").write_text(json.dumps(printed, indent=1) + "\n")
    with tarfile.open(HERE / f"{name}.tar.gz", "w:gz") as tar:
        for folder in ("repo", "home"):
            tar.add(BASE / folder, folder, filter=anonymous)
    shutil.rmtree(BASE)


for name in sys.argv[2:]:
    record(globals()[name])
