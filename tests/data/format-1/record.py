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
sys.path.insert(0, str(HERE.parent.parent))  # for the mock of GitHub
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
PROMISE = "echo '<promise>DONE</promise>'"
STUB = "printf 'def refund(order):\\n    raise NotImplementedError\\n' > shop.py"
EDIT_TEST = "echo new > tests/a.txt; echo '<waivers>- tests/a.txt: it must change</waivers>'"
NEEDS_EDIT = "test ! -e shop.py || grep -q new tests/a.txt"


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
    case = "<testsuite><testcase name='a'>$failure</testcase></testsuite>"
    changed = "[ -e a.txt ] && grep -q first tests/a.txt && failure='<failure/>'"
    program("check", f'{changed}; echo "{case}" > junit.xml; [ -z "$failure" ]')
    edit = f'[ "$RALPH_TASK" = b ] || {{ {EDIT_TEST}; }}'
    program("agent", f'{WORK}touch "$RALPH_TASK.txt"; {edit}; {PROMISE}')
    sh("printf -- '- [ ] a\\n- [ ] b\\n' > PRD.md; echo junit.xml > .gitignore")
    sh(f"{RUN} -j 2 --verify check --junit junit.xml")


def jobs_with_a_doubt():
    program("agent", f'{WORK}[ "$RALPH_TASK" = b ] || {STUB}; {PROMISE}')
    sh("printf -- '- [ ] a\\n- [ ] b\\n' > PRD.md")
    sh(f"{RUN} --worktree -j 2 --verify true")


def unchecked():
    program("agent", f"{WORK}{PROMISE}")
    sh(f"{RUN} --worktree")


def strict():
    program("agent", f"{WORK}{STUB}; {EDIT_TEST}; {PROMISE}")
    program("check", NEEDS_EDIT)
    sh(f"{RUN} --worktree --strict --verify check")


def pull_request():
    """Done after an approval, with a doubt. The remote has its branch and its journal."""
    import fake_github
    from harness import Project

    program("agent", f"{WORK}{STUB}; {EDIT_TEST}; {PROMISE}")
    program("check", NEEDS_EDIT)
    project = Project(BASE, init=False)
    with fake_github.serving(project) as github:
        ENV.update({name: value for name, value in project.env.items() if name.startswith("GH_")})
        github.add_issue("Add refunds.")
        sh(f"{RUN} --issue 12 --worktree --pr --verify check --notify 'cat > /dev/null'")
        sh("ralph approve; ralph push")
    (BASE / "hub/pulls.json").write_text(json.dumps(github.pulls))
    sh("git remote set-url origin ../hub; rm -r ../home/.config ../hub/hooks")


def crash_with_files_set_aside():
    program("agent", f"{WORK}echo built > generated.bin; {PROMISE}")
    program("check", f"test ! -e file1.txt || {{ {HANG}; }}")
    sh("echo '*.bin' > .gitignore")
    kill_once_hanging(f"{RUN} --verify check")


def crash_in_a_swap():
    program("agent", f"{WORK}{STUB}; {EDIT_TEST}; {PROMISE}")
    program("check", f"{NEEDS_EDIT} || {{ {HANG}; }}")
    kill_once_hanging(f"{RUN} --verify check")


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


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
        for folder in ("repo", "home", "hub"):
            if (BASE / folder).exists():
                tar.add(BASE / folder, folder, filter=anonymous)
    shutil.rmtree(BASE)


for name in sys.argv[2:]:
    record(globals()[name])
