"""What earlier releases stored opens whole. Never rewrite data/format-1; add to it."""

import json
import shutil
import subprocess

import msgspec
import pytest
from harness import BIN, DATA, PROMISE, WORK, Project

from ralph_git.model.journal import RunEntry

STORED = DATA / "format-1"
RECORDED_IN = b"/tmp/format-1"
SNAPSHOTS = ["crash", "crash-in-baseline-tests", "worktree", "rollback", "feedback"]
SNAPSHOTS += ["jobs-and-waivers"]


@pytest.fixture
def old(empty):
    empty.git("fetch", "-q", "--update-head-ok", STORED / "repository.bundle", "refs/*:refs/*")
    empty.git("reset", "-q", "--hard")
    shutil.copytree(STORED / "archive", empty.dir / ".ralph/archive")
    return empty


@pytest.fixture
def snapshot(tmp_path):
    def unpack(name):
        subprocess.run(["tar", "-xzf", STORED / f"{name}.tar.gz", "-C", tmp_path], check=True)
        links = ("repo/.git/worktrees/*/gitdir", "repo/.git/worktrees/*/ralph/home", "home/**/.git")
        for file in (file for pattern in links for file in tmp_path.glob(pattern)):
            file.write_bytes(file.read_bytes().replace(RECORDED_IN, bytes(tmp_path)))
        return Project(tmp_path, init=False)

    return unpack


def assert_prints_the_same_json(project, file):
    """A later release may add fields."""
    for command, expected in json.loads((STORED / file).read_text()).items():
        found = project.json(*command.split())
        lists = (x if isinstance(x, list) else [x] for x in (found, expected))
        for now, then in zip(*lists, strict=True):
            assert {key: now[key] for key in then} == then


def test_format_1_reads_as_it_did(old):
    assert_prints_the_same_json(old, "expected.json")
    assert "You are round 2" in old.ralph("show", 2).stdout
    assert "constraint: rule 3" in old.ralph("why", "file3.txt:1").stdout


def test_format_1_can_be_undone_and_resumed(old):
    old.ralph("rollback", "--undo")
    assert old.read("uncommitted") == "mine\n"
    old.run([f"echo '- [x] Task' > PRD.md; {PROMISE}"], "--resume", "-n", 9, "--allow-dirty")
    assert "rule 1" in old.prompt(6) and "F1: Mind the gap" in old.prompt(6)


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_a_snapshot_reads_as_it_did(snapshot, name):
    assert_prints_the_same_json(snapshot(name), f"{name}.json")


def test_a_parallel_run_that_awaits_approval_is_approved_and_a_task_reverted(snapshot):
    project = snapshot("jobs-and-waivers")
    assert "| +new" in project.ralph("status").stdout
    result = project.json("approve")
    assert result["verified"] and result["tests"] == {"passed": 1, "failed": 0, "skipped": 0}
    project.ralph("revert", next(each["round"] for each in project.log() if each["task"] == "b"))
    assert project.has("a.txt") and not project.has("b.txt")


def test_a_crashed_run_records_its_unfinished_round_and_resumes(snapshot):
    project = snapshot("crash")
    project.agent(f"{WORK}; {PROMISE}")
    result = project.json("run")  # its stored flags name the agent and the check
    assert (result["run"], result["rounds"], result["verified"]) == ("old", 3, True)
    unfinished = project.log()[1]
    assert unfinished["flags"] == ["interrupted"] and unfinished["tokens"] > 0
    assert "file2.txt" in project.tracked(unfinished["commit"]) and "rule 1" in project.prompt(3)
    assert project.dirty == "?? check.log"


def test_a_run_that_crashed_in_the_baseline_tests_gets_its_files_back(snapshot):
    project = snapshot("crash-in-baseline-tests")
    assert project.read("tests/a.txt") == "first\n"
    project.program("check", "true")
    project.agent(PROMISE)
    assert project.json("run")["rounds"] == 2 and project.log()[0]["summary"] == "Step 1"
    assert project.git("show", "HEAD:tests/a.txt") == "first\nadded" and not project.dirty


def test_a_worktree_run_resumes_in_its_work_tree_and_is_applied(snapshot):
    project = snapshot("worktree")
    [work_tree] = project.home.glob(".local/state/ralph-git/worktrees/*/old")
    project.run([f"{WORK}; {PROMISE}"], "--resume", "-n", 3)
    assert (work_tree / "file3.txt").exists() and "rule 2" in project.prompt(3)
    project.ralph("apply")
    assert {"file1.txt", "file2.txt", "file3.txt"} < project.tracked()


def test_a_rollback_and_a_revert_can_be_undone(snapshot):
    project = snapshot("rollback")
    project.ralph("rollback", "--undo")
    assert project.dirty == "M  app.txt\n?? untracked"
    assert [round["dropped"] for round in project.log()] == [True, False, False, False]
    project.ralph("rollback", "--undo")
    assert {f"file{n}.txt" for n in (1, 2, 3, 4)} < project.tracked()


def test_a_run_resumes_after_its_rollback(snapshot):
    project = snapshot("rollback")
    project.run([WORK], "--resume", "-n", 5, code=1)
    assert [n for n in range(1, 6) if project.has(f"file{n}.txt")] == [1, 2, 5]
    assert "rule 2" in project.prompt(5) and "rule 3" not in project.prompt(5)


def test_only_the_open_feedback_reaches_a_resumed_run(snapshot):
    project = snapshot("feedback")
    project.run([f"{WORK}; echo '<resolved>F4</resolved>'; {PROMISE}"], "--resume")
    assert [n for n in (1, 2, 3, 4) if f"F{n}: " in project.prompt(4)] == [3, 4]
    resolved_by = [item["resolved_by"] for item in project.json("feedback")]
    assert resolved_by == ["round 1 of old", "a person", None, "round 4 of old"]


def test_a_crontab_line_of_format_1_still_fires(project):
    project.agent(f"{WORK}; {PROMISE}")
    line = (STORED / "crontab").read_text().format(python=BIN / "python", base=project.base)
    project.program("crontab", f"cat <<'END'\n{line}END")
    project.sh(line.split(maxsplit=5)[5], cwd=project.home)
    [job] = project.json("cron", "list")
    assert (job["name"], job["schedule"], job["last"]["outcome"]) == ("old", "0 2 * * *", "done")
    assert project.prompt(1).endswith("Reach 100% # now\n")


def test_a_newer_format_is_refused(project):
    root = project.git("commit-tree", "HEAD^{tree}", "-m", "ralph journal", "-m", "Ralph-Format: 2")
    entry = project.git("commit-tree", "HEAD^{tree}", "-p", root, "-m", "new", "-m", '{"at": 1}')
    project.git("update-ref", "refs/ralph/runs/future", entry)
    project.refused("log", says=["format 2", "Upgrade"])


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_each_stored_entry_is_written_back_with_the_same_names(snapshot, name):
    log = snapshot(name).git("log", "--first-parent", "--format=%b", "refs/ralph/runs/old")
    entries = [line for line in log.splitlines() if line.startswith("{")]
    rewritten = [msgspec.json.encode(msgspec.json.decode(line, type=RunEntry)) for line in entries]
    assert entries and list(map(json.loads, rewritten)) == list(map(json.loads, entries))
