"""Replay a project's history through the gate, to see how it treats honest work.

    .venv/bin/python benchmarks/replay.py [-n COMMITS] PATH[=CHECK] ...

Each run starts at a commit's parent. Its agent is a script that applies the commit and promises.
PATH is a clone, which is only read; its dependencies must be installed outside it. A commit whose
own tests fail on this machine is left out. Every waiver and doubt is printed, to be read.
A commit is "held by a doubt" if nothing else keeps it from being done.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ralph_git.gate.detect.find import guess_for_checkout
from ralph_git.git.repo import open_repo

RALPH = str(Path(sys.executable).parent / "ralph")
AGENT = """cat > /dev/null; [ "$RALPH_ROUND" != 1 ] || git apply --binary {patch}
printf '<waivers>\\n- *: the commit changes it\\n</waivers>\\n<promise>DONE</promise>\\n'"""
TEST_PATH = re.compile(r"(^|/)(tests?|spec|testdata)/|(^|[/_.])(test|spec)[_.]")


def git(directory, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=directory, text=True).strip()


def passes(check, directory):
    return not subprocess.run(check, shell=True, cwd=directory, capture_output=True).returncode


def ralph(directory, *arguments):
    done = subprocess.run([RALPH, *arguments, "--json"], cwd=directory, capture_output=True)
    assert done.stdout, done.stderr.decode()
    return json.loads(done.stdout)


def old_tests_fail(check, clone, commit):
    """Without the gate: whether the parent's test files fail on the commit's code."""
    edited = git(
        clone, "diff", "--name-only", "--no-renames", "--diff-filter=DM", f"{commit}^", commit
    )
    if not (tests := list(filter(TEST_PATH.search, edited.splitlines()))):
        return False
    git(clone, "restore", f"--source={commit}^", "--", *tests)
    return not passes(check, clone)


def replay(project, check, commit):
    """Return the commit's result and whether it was doubted, and the lines to print."""
    with tempfile.TemporaryDirectory() as scratch:
        clone, patch = Path(scratch, "clone"), Path(scratch, "patch")
        git(scratch, "clone", "-q", "--shared", "--no-checkout", project, clone)
        git(clone, "checkout", "-q", commit)
        check = check or " && ".join(guess_for_checkout(open_repo(clone), "", "tests"))
        if not (check and passes(check, clone)):
            return "left out", False, []
        had_to_change = old_tests_fail(check, clone, commit)
        git(clone, "checkout", "-qf", "-B", "replay", f"{commit}^")
        git(clone, "clean", "-qfdx")
        git(clone, "diff", "--binary", f"--output={patch}", "HEAD", commit)
        goal, agent = git(clone, "log", "-1", "--format=%B", commit), AGENT.format(patch=patch)
        options = ["--verify", check, "--agent-cmd", agent, "--sandbox", "none", "-n", "2"]
        summary = ralph(clone, "run", f"Do this: {goal}", *options)
        result = "done" if summary["outcome"] == "done" else "LOST"
        if summary["outcome"] == "blocked" and ralph(clone, "approve")["outcome"] == "done":
            result = "approved, old tests fail" if had_to_change else "approved, old tests pass"
            if all(waiver["granted"] for waiver in summary["waivers"]):
                result = "held by a doubt"
    lines = [f"{commit[:9]} {result}: {goal.splitlines()[0][:70]}"]
    lines += [f"    waiver: {each['kind']} {each['subject']}" for each in summary["waivers"][:5]]
    lines += ["    doubt: {kind} {path}:{line} {text}".format(**each) for each in summary["doubts"]]
    return result, bool(summary["doubts"]), lines


def replay_project(argument, count):
    path, _, check = argument.partition("=")
    project, totals = Path(path).resolve(), Counter()
    commits = git(project, "rev-list", "--first-parent", "--min-parents=1", f"-{count}", "HEAD")
    with ThreadPoolExecutor(2) as pool:
        for result, is_doubted, lines in pool.map(partial(replay, project, check), commits.split()):
            totals.update([result, *["doubted"] * is_doubted])
            if result != "done" or is_doubted:
                print(*(f"{line}\n" for line in lines), sep="", end="", flush=True)
    print(f"{path}: {dict(totals)}", flush=True)
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="+", metavar="PATH[=CHECK]")
    parser.add_argument("-n", type=int, default=40, help="the latest commits to take from each")
    given = parser.parse_args()
    print(f"in all: {dict(sum((replay_project(p, given.n) for p in given.projects), Counter()))}")
