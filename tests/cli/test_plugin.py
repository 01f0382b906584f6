"""The plugin's hook, called as a client calls it. tests/system has the real clients."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from harness import PROMISE, PYTEST, WORK, plan, running_in, wait_for
from plugin_client import DONE, HOOK, Client

from ralph_git.cli.plugin_arguments import split_goal

FIXED = {"calc.py": "from operator import add, neg\n"}


@pytest.fixture
def client(empty):
    yield Client(empty)
    for process in running_in(empty.base):
        process.kill()


def test_a_commit_by_the_sessions_agent_does_not_move_the_baseline(calc, client):
    client.prompt(f"/ralph:loop Fix add --verify '{PYTEST}' --protect PROMPT.md")
    calc.git("rm", "-q", "tests/test_calc.py", "PROMPT.md")
    subject = f"Changes to the plan before round 1 of {calc.json('status')['run']}"
    calc.commit({"tests/test_x.py": "def test_x():\n    assert 1\n"}, subject)
    assert "tests/test_calc.py" in client.stop(DONE)["reason"] and calc.has("PROMPT.md")
    calc.write(FIXED)
    answer = client.stop(f"<waivers>\n- tests/*: old\n</waivers>\n{DONE}")
    assert "awaits approval" in answer["reason"] and "ralph approve" in answer["systemMessage"]
    assert client.stop("I have told the user") == {}
    calc.refused("approve", env={"CLAUDECODE": "1"}, says="only a person grants a waiver")
    assert calc.json("approve")["outcome"] == "done"


def test_nor_does_one_after_the_loop_has_ended(calc, client):
    client.prompt(f"/ralph:loop Fix add --verify '{PYTEST}' -n 1")
    assert "type /ralph:loop in place of" in client.stop()["systemMessage"]
    calc.sh("sed -i '/test_add/,+1d' tests/test_calc.py; git commit -qam 'in the last turn'")
    client.prompt("/ralph:loop --resume -n 5")
    assert "needs a waiver" in client.stop(DONE)["reason"]


def test_a_loop_that_is_killed_before_its_start_is_not_offered_a_resume(project, client):
    with subprocess.Popen(["sh", HOOK], env=project.env, stdin=subprocess.PIPE, text=True) as hook:
        prompt = f"/ralph:loop --verify '{project.hold}'"
        hook.stdin.write(client.input("UserPromptSubmit", prompt=prompt))
        hook.stdin.close()
        wait_for(lambda: (project.seen / "held").exists())
        for process in [hook, *running_in(project.dir)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    wait_for(lambda: not running_in(project.dir))
    assert "Give the command again" in client.prompt("What now?")["systemMessage"]


def test_a_person_steers_the_loop_from_a_terminal(project, client):
    project.commit({"PRD.md": plan("a", "b")})
    assert "Next task: a" in str(client.prompt("/ralph:loop --verify true"))
    assert "at work in this session" in client.prompt("/ralph:loop Another")["reason"]
    project.refused("tasks", "--skip", "a", env={"CLAUDECODE": "1"}, says="only a person skips")
    project.ralph("tasks", "--skip", "a")
    project.ralph("feedback", "Be brief")
    assert list(client.prompt("go on")) == ["systemMessage"] and not client.stop(session_id="other")
    status = client.prompt("/ralph:status")
    assert status["decision"] == "block" and "budget left" not in status["reason"]
    assert client.stop(background_tasks=[{"type": "subagent"}]) == {}
    prompt = client.stop()["reason"]
    assert "round 2" in prompt and "Next task: b" in prompt and "Be brief" in prompt
    project.sh("touch b; sed -i 's/ ] b/x] b/' PRD.md")
    assert "stops after round 2" in client.prompt("/ralph:stop")["systemMessage"]
    assert "interrupted after 2" in client.stop()["reason"] and project.flags() == [[], []]
    assert "resuming" in client.prompt("/ralph:loop --resume")["systemMessage"]
    ending = client.stop(DONE)["systemMessage"]
    assert "done after 3" in ending and "tokens not counted" in ending


def test_a_hook_that_the_client_ends_never_gives_done(project, client):
    client.prompt(f"/ralph:loop --verify 'test ! -f new || {{ {project.hold}; }}'")
    project.write({"new": ""})
    with client.stop_in_background() as hook:
        os.killpg(hook.pid, signal.SIGKILL)
    assert client.ended()["outcome"] == "interrupted" and "new" in project.tracked()
    told = client.prompt("What now?")["systemMessage"]
    assert "the client ended its hook before the gate had answered" in told
    assert client.prompt("And now?") == {}


def test_after_a_crash_of_the_loop_the_user_is_told_and_a_terminal_resumes(project, client):
    check = f"test ! -f new || {{ {project.hold}; }}"
    client.prompt(f"/ralph:loop --verify '{check}'")
    project.write({"new": ""})
    with client.stop_in_background() as hook:
        [loop] = [each for each in running_in(project.dir) if "--serve" in each.cmdline()]
        loop.kill()
        assert "not done, interrupted: the loop's process was killed" in hook.stdout.read()
    assert client.ended()["outcome"] == "interrupted"
    project.release()
    assert project.json("run", "--resume", *project.agent(PROMISE))["rounds"] == 2


@pytest.mark.parametrize("how", ["the session has ended", "the client has exited", "was idle"])
def test_a_loop_that_is_left_ends_with_its_work_committed(project, client, how):
    with subprocess.Popen(["sleep", "60"]) as process:
        project.write({"new": "work"})
        flags = "--round-timeout 0.2s" * (how == "was idle")
        client.prompt(f"/ralph:loop --allow-dirty {flags}", env={"CLAUDE_PID": str(process.pid)})
        if how != "was idle":
            project.write({"more": "work"})
        if how == "the session has ended":
            assert "ralph run --resume" in client.call("SessionEnd", code=1).stderr
        if how == "the client has exited":
            process.kill()
        status = client.ended()
        process.kill()
    assert status["outcome"] == "interrupted" and how in status["reason"] and not project.dirty


def test_without_the_clients_command_the_ending_says_that_there_was_no_review(calc, client):
    client.prompt(f"/ralph:loop Fix add --verify '{PYTEST}'")
    calc.write(FIXED)
    assert "There was no review, which needs `claude` on PATH" in client.stop(DONE)["systemMessage"]


def test_the_reviewer_gets_a_session_of_its_own_and_a_long_prompt_is_in_a_file(project, client):
    project.commit({"PROMPT.md": "A long goal. " * 2000})
    reviewer = project.agent("echo '<veto>Not like this</veto>'")[1]
    answer = client.prompt(f"/ralph:loop --verify true --review --agent-cmd {reviewer}")
    text = answer["hookSpecificOutput"]["additionalContext"]
    assert len(text) < 10_000 and "round_1_prompt.md" in text and "fresh session" not in text
    project.write({"new": ""})
    assert "Not like this" in client.stop(DONE)["reason"]


@pytest.mark.parametrize(
    ("prompt", "says"),
    [
        ("/ralph:loop Go -n 0", "--max-iterations cannot be"),
        ("/ralph:loop Go --worktree", "use /ralph:run"),
        ("/ralph:loop Never call git commit --no-verify", "Put the goal in quotes"),
        ("/ralph:loop Go --verify true --nonsense -n 9", "there is no option --nonsense"),
        ("/ralph:loop --nonsense", "No such option"),
        ("/ralph:run Go --agent-cmd no-such-agent", "no-such-agent was not found"),
        ("/ralph:status", "no run yet"),
    ],
)
def test_a_bad_command_is_blocked_with_its_cause(project, client, prompt, says):
    before, answer = project.state(), client.prompt(prompt)
    assert answer["decision"] == "block" and says in answer["reason"]
    assert project.state() == before and client.stop() == {}


def test_a_run_that_still_sets_up_is_shown_and_stopped(project, client):
    prompt = f"/ralph:run --agent-cmd true --setup '{project.hold}'"
    with subprocess.Popen(["sh", HOOK], env=project.env, stdin=subprocess.PIPE, text=True) as hook:
        hook.stdin.write(client.input("UserPromptSubmit", prompt=prompt))
        hook.stdin.close()
        wait_for(lambda: (project.seen / "held").exists())
        assert ": starting (" in client.prompt("/ralph:status")["systemMessage"]
        assert "stops now" in client.prompt("/ralph:stop")["systemMessage"]
    assert project.json("runs") == [] and not running_in(project.dir)


def test_other_sessions_start_no_ralph_and_a_missing_one_is_explained(empty, client):
    empty.program("ralph", f"touch {empty.seen}/called; exit 1")
    empty.write({empty.home / ".local/state/ralph-git/sessions/s-2/log": ""})
    for event in ("UserPromptSubmit", "Stop", "SessionEnd"):
        text = 'Is "prompt":"/ralph:loop" safe?'
        assert client.call(event, prompt=text, last_assistant_message=text).text == ""
    assert client.prompt("/ralph:run x", env={"RALPH_ROUND": "1"}) == {}
    assert not (empty.seen / "called").exists()
    assert "not done" in client.stop(session_id="s-2")["systemMessage"]
    answer = client.prompt("$ralph:loop x", env={"PATH": "/usr/bin:/bin"})
    assert answer["decision"] == "block" and "uv tool install ." in answer["reason"]


def test_outside_a_repository_a_command_says_so(empty, client):
    assert (
        "not in a git repository" in client.prompt("/ralph:loop x", cwd=str(empty.home))["reason"]
    )


def test_a_goal_stays_text(project, client):
    goal = "- Don't run $(touch x) or `touch y`;\nadd a --json flag"
    answer = client.prompt(f"/ralph:run {goal} --agent-cmd {project.agent(WORK)[1]} -n 1")
    assert "--json is read as part of the goal" in answer["systemMessage"]
    assert "options: --agent-cmd" in answer["systemMessage"]
    assert client.ended()["outcome"] == "cap" and goal in project.prompt(1)
    assert not project.dirty


@pytest.mark.parametrize(
    ("text", "goal", "options"),
    [
        ("", "", []),
        ("Fix it", "Fix it", []),
        ("Fix Bob's test -n 5 --verify 'a b'", "Fix Bob's test", ["-n", "5", "--verify", "a b"]),
        ("-n 5 Fix it", "Fix it", ["-n", "5"]),
        ('"Support --strict" -n 5', "Support --strict", ["-n", "5"]),
        ('"x" is  wrong', '"x" is  wrong', []),
        ("Add --colour", "Add --colour", []),
        ("Drop the -n flag --strict", "Drop the -n flag", ["--strict"]),
        ("- first\n- second", "- first\n- second", []),
        ("--resume", "", ["--resume"]),
    ],
)
def test_a_goal_needs_no_quotes(text, goal, options):
    assert split_goal(text) == (goal, options)
