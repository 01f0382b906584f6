"""ralph push and ralph fetch."""

import pytest
from harness import PROMISE, WORK, Project, decide


@pytest.fixture
def colleague(project, tmp_path):
    project.sh("git init -q --bare -b main ../hub; git remote add origin ../hub")
    project.run(
        [f"{WORK}; echo TRANSCRIPT >&2; {decide('- constraint: FIRST')}", PROMISE], "--name", "a"
    )
    project.sh("git push -q origin main")
    project.ralph("push")
    project.git("clone", "-q", "--no-local", "../hub", "../theirs")
    other = Project(tmp_path, "theirs", init=False)
    other.env |= project.env
    other.ralph("fetch")
    return other


def test_a_fetched_run_reads_the_same_in_another_clone(project, colleague):
    for command in (["log"], ["why", "file1.txt:1"], ["status"]):
        assert colleague.ralph(*command).stdout == project.ralph(*command).stdout
    assert colleague.git("tag") == project.git("tag") and "FIRST" in colleague.git("log")
    assert "TRANSCRIPT" not in colleague.reachable()


def test_two_peoples_notes_merge_also_on_the_same_commit(project, colleague):
    for who, name in ((project, "mine"), (colleague, "theirs")):
        who.git("notes", "--ref", "ralph", "append", "-m", f"- constraint: {name}", "HEAD^")
        who.run([f"{decide(f'- next: {name}')}; {PROMISE}"], "--name", name)
        who.ralph("push", "--run", "a", "--run", name)
    project.ralph("fetch")
    for who in (project, colleague):
        decision = who.log("--run", "a")[0]["decision"]
        assert all(decision.count(word) == 1 for word in ("FIRST", "mine", "theirs"))
        assert [who.log("--run", n)[0]["decision"] for n in ("mine", "theirs")] == [
            "- next: mine",
            "- next: theirs",
        ]


def test_two_runs_of_one_name_overwrite_nothing(project, colleague):
    for who in (project, colleague):
        who.run([PROMISE], f"Goal of {who.dir.name}", "--name", "same")
        text = who.ralph("push", "--run", "a", "--run", "same").stdout
    assert "another run called same" in text
    for who in (project, colleague):
        who.ralph("fetch")
        assert f"Goal of {who.dir.name}" in who.ralph("status", "--run", "same").stdout


def test_uncommitted_work_that_a_rollback_saved_is_not_pushed(project, colleague):
    project.write({"diary": "PRIVATE"})
    project.ralph("rollback", 0)
    project.ralph("push")
    colleague.ralph("fetch")
    assert "PRIVATE" not in colleague.reachable() and colleague.log()[0]["dropped"]


def test_a_missing_remote_is_refused(project):
    project.refused("push", says="no remote origin")


def test_a_fetched_run_that_is_still_going_is_never_taken_for_a_crash_here(project, colleague):
    process = project.start_held([WORK, project.hold], "--name", "live")
    project.ralph("push", "--run", "live")
    colleague.ralph("fetch")
    head = colleague.head
    project.release()
    process.kill()
    assert colleague.json("run", *colleague.agent(PROMISE))["run"] != "live"
    assert colleague.git("rev-parse", "HEAD~2") == head
