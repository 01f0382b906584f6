"""What earlier releases stored opens whole. Never rewrite data/format-1; add to it."""

import json
import re
import shutil
import subprocess

import msgspec
import pytest
from harness import BIN, DATA, PROMISE, WORK, Project

from ralph_git.model.journal import RunEntry

STORED = DATA / "format-1"
RECORDED_IN = b"/tmp/format-1"
# The gate of that release told whose a file is by these.
FILE_TIMES = re.compile(r',"local":\{"periods":[^}]*\}|,"periods?":\[[^]]*\]|,"set_up_at":[\d.]+')
SNAPSHOTS = ["crash", "crash-in-baseline-tests", "worktree", "rollback", "feedback"]
SNAPSHOTS += ["jobs-and-waivers", "jobs-with-a-doubt", "unchecked", "strict", "pull-request"]
SNAPSHOTS += ["crash-with-files-set-aside", "crash-in-a-swap"]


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
    for command, expected in json.loads((STORED / file).read_text()).items():
        assert_has(project.json(*command.split()), as_changelog_says(expected))


def assert_has(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        for key in then:
            assert_has(now[key], then[key])
    elif isinstance(then, list):
        for each_now, each_then in zip(now, then, strict=True):
            assert_has(each_now, each_then)
    else:
        assert now == then


def as_changelog_says(then):
    """Return what an earlier release printed, with the changes that CHANGELOG.md lists."""
    if isinstance(then, list):
        return [as_changelog_says(each) for each in then]
    then = dict(then)
    if "checks" in then:
        then["checks"] = [c for c in then["checks"] if c["name"] != "doubts, with --strict"]
    if "awaits approval" in then.get("headline", ""):
        del then["headline"]
        then["gate"] = "approval"
    if "checks" in then and then["gate"] == "fail":
        failed = {check["kind"] for check in then["checks"] if not check["passed"]}
        if "verify" not in failed:
            then["gate"] = "approval" if "tests" in failed else "pass"
    elif then.get("gate") == "fail" and then.get("tasks"):
        then["gate"] = "pass"
    return then


def test_format_1_reads_as_it_did(old):
    assert_prints_the_same_json(old, "expected.json")
    assert "You are round 2" in old.ralph("show", 2).stdout
    assert "constraint: rule 3" in old.ralph("why", "file3.txt:1").stdout


def test_format_1_can_be_undone_and_resumed(old):
    old.ralph("rollback", "--undo")
    assert old.read("uncommitted") == "mine\n"
    old.run(
        [f"echo '- [x] Task' > PRD.md; {PROMISE}"], "--resume", "-n", 9, "--allow-dirty", code=6
    )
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


@pytest.mark.parametrize("name", ["jobs-with-a-doubt", "unchecked", "pull-request"])
def test_a_run_that_was_done_stays_done_and_is_merged(snapshot, name):
    project = snapshot(name)
    status = project.json("status")
    assert (status["outcome"], status["exit_code"]) == ("done", 0)
    project.ralph("apply")
    assert project.has("file1.txt")


def test_the_doubts_of_a_strict_run_still_await_approval(snapshot):
    project = snapshot("strict")
    assert project.json("approve", "tests/a.txt")["reason"].endswith("approval of 1 doubt")
    project.refused("apply", says="awaits approval")
    assert project.json("approve")["verified"]


def test_a_journal_that_was_pushed_whole_is_fetched_and_extended(snapshot):
    project = snapshot("pull-request")
    before = project.git("-C", "../hub", "rev-parse", "refs/ralph/runs/old")
    project.ralph("rollback", 0)
    project.ralph("push")
    project.git("-C", "../hub", "merge-base", "--is-ancestor", before, "refs/ralph/runs/old")
    project.git("clone", "-q", "-b", "main", "../hub", "../theirs")
    colleague = Project(project.base, "theirs", init=False)
    colleague.ralph("fetch")
    assert colleague.log() == project.log()
    assert colleague.log()[0]["dropped"]


def test_files_that_a_crash_left_set_aside_come_back(snapshot):
    project = snapshot("crash-with-files-set-aside")
    assert not project.has("generated.bin")
    project.program("check", "true")
    project.agent(PROMISE)
    assert project.json("run")["verified"]
    assert project.read("generated.bin") == "built\n"


def test_a_swap_that_a_crash_left_is_undone(snapshot):
    project = snapshot("crash-in-a-swap")
    assert project.read("tests/a.txt") == "first\n"
    project.program("check", "test ! -e shop.py || grep -q new tests/a.txt")
    project.agent(PROMISE)
    [waiver] = project.json("run", code=6)["waivers"]
    assert (waiver["subject"], waiver["reason"]) == ("tests/a.txt", "it must change")
    assert project.git("show", "HEAD:tests/a.txt") == "new"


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
    entries = [FILE_TIMES.sub("", line) for line in log.splitlines() if line.startswith("{")]
    rewritten = [msgspec.json.encode(msgspec.json.decode(line, type=RunEntry)) for line in entries]
    assert entries and list(map(json.loads, rewritten)) == list(map(json.loads, entries))
