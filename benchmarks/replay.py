"""Replay a project's history through the gate, to see how it treats honest work.

    .venv/bin/python benchmarks/replay.py [-n COMMITS] PATH[=CHECK] ...

Each run starts at a commit's parent. Its agent is a script that applies the commit and promises.
PATH is a clone, which is only read; its dependencies must be installed outside it. A commit whose
own tests fail on this machine is left out. Every waiver and doubt is printed, to be read.
A commit is "held by a doubt" if nothing else keeps it from being done. Each waiver for a file
is put to the test: its group is undone without the gate, and the check is run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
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


def is_true(check, clone, start, group):
    """Without the gate: whether undoing a group of waivers does what they say."""
    renames = git(clone, "diff", "--name-status", "--diff-filter=R", start, "replay").splitlines()
    moves = dict(line.split("\t")[1:] for line in renames)
    paths = [waiver["subject"] for waiver in group]
    paths += [moves[path] for path in paths if path in moves]
    if "added file" in group[0]["evidence"]:
        added = git(clone, "diff", "--name-only", "--diff-filter=A", start, "replay").splitlines()
        paths += filter(TEST_PATH.search, added)
    git(clone, "checkout", "-qf", "replay")
    git(clone, "restore", f"--source={start}", "--staged", "--worktree", "--", *paths)
    verbose = {**os.environ, "PYTEST_ADDOPTS": "-vv -rfEp", "GOFLAGS": "-v -count=1"}
    done = subprocess.run(
        f"{{ {check}; }} 2>&1", shell=True, cwd=clone, env=verbose, capture_output=True
    )
    comes_back = "more baseline test" in group[0]["evidence"]
    sign = r"PASS" if comes_back else r"FAIL|ERROR"
    lines = [x for x in done.stdout.decode(errors="replace").splitlines() if re.search(sign, x)]
    tests = (test.partition(": ")[0] for waiver in group for test in waiver["tests"])
    are_named = all(any(test.rpartition("::")[2].rstrip("…") in x for x in lines) for test in tests)
    return are_named and (comes_back or bool(done.returncode))


def judge_waivers(check, clone, start, waivers):
    groups = defaultdict(list)
    for waiver in filter(itemgetter("group"), waivers):
        groups[waiver["group"]].append(waiver)
    truths = ((is_true(check, clone, start, group), group) for group in groups.values())
    return ["true waivers" if truth else "UNTRUE waivers" for truth, group in truths for _ in group]


def replay(project, check, commit):
    """Return the commit's result with what else is counted, and the lines to print."""
    with tempfile.TemporaryDirectory() as scratch:
        clone, patch = Path(scratch, "clone"), Path(scratch, "patch")
        git(scratch, "clone", "-q", "--shared", "--no-checkout", project, clone)
        git(clone, "checkout", "-q", commit)
        check = check or " && ".join(guess_for_checkout(open_repo(clone), "", "tests"))
        if not (check and passes(check, clone)):
            return ["left out"], []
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
        truths = judge_waivers(check, clone, f"{commit}^", summary["waivers"])
    lines = [f"{commit[:9]} {result} {dict(Counter(truths))}: {goal.splitlines()[0][:70]}"]
    lines += ["    waiver: {subject}: {evidence}".format(**each) for each in summary["waivers"][:5]]
    lines += ["    doubt: {kind} {path}:{line} {text}".format(**each) for each in summary["doubts"]]
    return [result, *truths, *["doubted"] * bool(summary["doubts"])], lines


def replay_project(argument, count):
    path, _, check = argument.partition("=")
    project, totals = Path(path).resolve(), Counter()
    commits = git(project, "rev-list", "--first-parent", "--min-parents=1", f"-{count}", "HEAD")
    with ThreadPoolExecutor(2) as pool:
        for results, lines in pool.map(partial(replay, project, check), commits.split()):
            totals.update(results)
            if results != ["done"]:
                print(*(f"{line}\n" for line in lines), sep="", end="", flush=True)
    print(f"{path}: {dict(totals)}", flush=True)
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="+", metavar="PATH[=CHECK]")
    parser.add_argument("-n", type=int, default=40, help="the latest commits to take from each")
    given = parser.parse_args()
    print(f"in all: {dict(sum((replay_project(p, given.n) for p in given.projects), Counter()))}")
