"""Clean slates, the notifier, a second terminal, and the live view."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from operator import itemgetter

import pytest
from harness import BIN, PROMISE, WORK, Project, decide, say

DONE = f"{WORK}; {PROMISE}"
SLATE = ["--clean-slate", "--name", "night"]


def test_a_clean_slate_leaves_a_branch_a_report_and_no_worktree(project):
    project.run([decide("- constraint: OLD RULE")], "-n", 1, code=1)
    project.ralph("feedback", "OLD FEEDBACK")
    project.write({"PROMPT.md": "Uncommitted goal.", "app.txt": "dirty"})
    before = project.head, project.dirty
    project.run([DONE], *SLATE)
    assert (project.head, project.dirty) == before
    assert "Make it work." in project.prompt(1) and "OLD" not in project.prompt(1)
    assert project.git("show", "ralph/night:app.txt") == "one"
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.read(".ralph/runs/night/report.md").startswith("# Done")


def test_a_clean_slate_that_changed_nothing_leaves_no_branch(project):
    assert project.json("run", *project.agent(PROMISE), *SLATE)["branch"] is None
    assert project.git("branch", "--format=%(refname:short)") == "main"


def test_a_clean_slate_can_be_resumed_and_is_set_up_again(project):
    project.run(
        [WORK], *SLATE, "--setup", "echo true > tool", "--verify", "sh tool", "-n", 1, code=1
    )
    project.run([DONE], "--resume", "-n", 2)
    assert {"file1.txt", "file2.txt"} < project.tracked("ralph/night")
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_the_same_clean_slate_command_resumes_after_a_stop(project):
    rounds = [f"{WORK}; {project.hold}", DONE]
    process = project.start_held(rounds, *SLATE, "--verify", "true")
    project.ralph("stop", "--now")
    process.wait()
    result = project.json("run", *project.agent(*rounds), *SLATE, "--verify", "true")
    assert (result["run"], result["rounds"]) == ("night", 2)


def test_a_remote_base_is_fetched_first(project, tmp_path):
    project.git("clone", "-q", ".", "../clone")
    project.commit({"PROMPT.md": "Newer goal."})
    clone = Project(tmp_path, "clone", init=False)
    clone.run([PROMISE], *SLATE, "--base", "origin/main", "--no-verify")
    assert "Newer goal." in clone.prompt(1) and clone.read("PROMPT.md") == "Make it work.\n"
    clone.refused("run", *clone.agent(PROMISE), *SLATE, "--base", "nope", says="nope is no commit")


def test_skip_if_green_spends_and_leaves_nothing(project):
    before = project.state()
    flags = [*project.agent(DONE), *SLATE, "--skip-if-green"]
    result = project.json("run", *flags, "--verify", "true")
    assert (result["outcome"], result["tokens"]) == ("done", 0) and project.state() == before
    assert project.json("run", *flags, "--verify", "test -e file1.txt")["rounds"] == 1


def test_the_notifier_gets_the_summary_and_cannot_change_the_outcome(project):
    notifier = 'cat > ../got; echo "$RALPH_OUTCOME"; exit 9'
    assert "--notify failed: exit 9: done" in project.run([DONE], "--notify", notifier).stdout
    assert json.loads((project.base / "got").read_text()) == project.json("status")
    project.run([DONE], *SLATE, "--notify", notifier, "--setup", "false", code=2)
    assert "--setup failed" in json.loads((project.base / "got").read_text())["headline"]


@pytest.mark.parametrize("now", [False, True])
def test_status_logs_and_stop_from_a_second_terminal(project, now):
    project.commit({"PRD.md": "- [ ] The task"})
    process = project.start_held(
        [f"sleep 0.3; echo Pondering; sleep 0.3; {project.hold}", WORK], "-n", 2
    )
    follower = project.start("logs", "-f")
    status = project.ralph("status").stdout
    for words in ("running", "1 of 2", "The task", "Pondering", "budget left"):
        assert words in status
    project.ralph("stop", *["--now"] * now)
    if not now:
        project.release()
    assert process.wait() == 130 and project.flags() == [["interrupted"] * now]
    followed = follower.stdout.read()
    assert "Pondering" in followed and "interrupted after 1 iteration" in followed
    project.refused("stop", says="no run is working")
    assert project.json("run", code=1)["rounds"] == 2


def test_quiet_says_only_what_went_wrong(project):
    assert project.run([DONE], "--quiet").text == ""
    assert "iteration 1/1" not in (text := project.run([WORK], "--quiet", "-n", 1, code=1).text)
    assert "hit iteration cap" in text


@pytest.mark.parametrize("colour", [True, False])
def test_a_terminal_gets_a_live_view(project, colour):
    project.commit({"PRD.md": "- [ ] The [bold]task"})
    screen, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm"} | ({} if colour else {"NO_COLOR": "1"})
    argv = [BIN / "ralph", "run", *project.agent(say("\x1b]0;title\x07hi")), "-n", "1"]
    process = subprocess.Popen(argv, cwd=project.dir, env=env, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    assert process.wait() == 1 and b"now: The [bold]task" in shown and b"of 5M" in shown
    assert (b"\x1b[36m" in shown) == colour and b"\x1b]0;" not in shown


def test_completion_knows_commands_options_and_runs(project):
    project.run([PROMISE], "--name", "nightly")
    assert "_RALPH_COMPLETE=bash_complete" in project.ralph("completion", "bash").stdout
    for typed, offered in (
        ("rol", "rollback"),
        ("run --verify-t", "--verify-timeout"),
        ("log --run n", "nightly"),
        ("run --agent co", "plain,codex"),
        ("run --prompt-file PRO", "file,PRO"),
    ):
        env = {"_RALPH_COMPLETE": "bash_complete", "COMP_WORDS": f"ralph {typed}"}
        assert offered in project.ralph(env=env | {"COMP_CWORD": str(len(typed.split()))}).stdout


def test_help_puts_a_newcomers_five_options_first(project):
    first = (
        project.ralph("run", "--help")
        .stdout.split("Most runs need only these:")[1]
        .split("\n\n")[0]
    )
    assert len([line for line in first.splitlines() if line.startswith("  -")]) == 5


def test_skip_if_pending_waits_for_finished_work_to_be_merged_or_dropped(project):
    def night(name, *flags, script=f"{WORK}; {PROMISE}", code=0):
        flags = ("--clean-slate", "--skip-if-pending", "--name", name, *flags)
        return project.json("run", *project.agent(script), *flags, code=code)

    project.refused("run", "--skip-if-pending", says="Add --clean-slate")
    assert night("unfinished", "-n", 1, script=WORK, code=1)["run"] and night("a")["run"] == "a"
    before = project.state()
    skipped = night("b")
    assert (skipped["run"], skipped["verified"]) == (None, False) and project.state() == before
    assert skipped["reason"].startswith("a has done this goal")
    assert night("other", "Another goal")["run"] == "other"
    project.git("branch", "-D", "ralph/a")
    assert night("c")["run"] == "c"
    project.ralph("apply", "--run", "c")
    assert night("d", "--base", before_commit := project.git("rev-parse", "main@{1}"))["run"] == "d"
    project.commit({"new.txt": "the base has moved"})
    assert night("e")["run"] == "e" and not night("f", "--base", before_commit)["run"]


@pytest.mark.parametrize("place", ["../review", "."])
def test_a_clean_slate_never_removes_a_checkout_that_a_person_made(project, place):
    project.run([f"{WORK}; {PROMISE}"], "--clean-slate", "--name", "job", "--verify", "true")
    project.git(*(["switch"] if place == "." else ["worktree", "add", place]), "ralph/job")
    text = project.ralph("run", "--resume", cwd=project.dir / place).text
    assert (project.dir / place / "file2.txt").exists() and "failed" not in text


def test_a_run_that_is_still_setting_up_can_be_seen_and_stopped(project):
    process = project.start_held([WORK], "--clean-slate", "--name", "job", "--setup", project.hold)
    assert "job: starting (setting up: " in project.ralph("status").stdout
    assert project.ralph("runs").stdout == "job  starting\n"
    assert itemgetter("run", "outcome")(project.json("status")) == ("job", "running")
    assert "stops now" in project.ralph("stop").stdout
    assert process.wait() == 143 and "No run yet" in project.ralph("runs").stdout
    assert not project.has(".git/ralph/run-job.json")  # its process id would mislead `ralph stop`


def test_feedback_does_not_claim_to_reach_a_clean_slate(project):
    project.run([PROMISE], "--clean-slate")
    assert "A clean slate, as from cron, is never told" in project.ralph("feedback", "x").stdout


def test_finished_work_is_still_pending_while_it_is_resumed_for_a_review(project):
    night = ["--clean-slate", "--skip-if-pending", "--verify", "true"]
    rounds = [f"{WORK}; {PROMISE}", f"{project.hold}; {PROMISE}"]
    project.run(rounds, *night)
    process = project.start_held(rounds, "--resume")
    assert (
        "is being resumed" in project.json("run", *project.agent(*rounds), *night, code=6)["reason"]
    )
    project.release()
    assert process.wait() == 0 and len(project.json("runs")) == 1


def test_a_notifier_can_resume_the_run(project):
    resume = f"ralph run --resume -n 2 --notify 'touch {project.seen}/told'"
    text = project.run([WORK, f"{WORK}; {PROMISE}"], "-n", 1, "--notify", resume, code=1).stdout
    assert (project.seen / "told").exists() and "--notify failed" not in text


@pytest.mark.parametrize(
    ("setup", "says"), [("true", "done after 1"), ("false", "was skipped, refused")]
)
def test_logs_follow_a_run_that_is_still_setting_up(project, setup, says):
    project.run([WORK], "-n", 1, "--name", "old", code=1)
    flags = ["--clean-slate", "--name", "new", "--setup", f"{project.hold}; {setup}"]
    project.start_held([f"touch new; {PROMISE}"], *flags)
    assert project.ralph("logs", "--run", "new").stdout.startswith("new: starting")
    logs = project.start("logs", "-f")
    assert logs.stdout.readline().startswith("new: starting")
    project.release()
    assert says in logs.stdout.read()
