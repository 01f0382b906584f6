"""Done means done: promises, checks and frozen files."""

import re

import pytest
from harness import PROMISE, WORK, say

TAG = "<promise>DONE</promise>"
COUNTED = "echo {} >> ../seen/checks; {}"


def checks_run(project):
    return (project.seen / "checks").read_text().split()


@pytest.mark.parametrize(
    "message",
    [
        f"I cannot output `{TAG}` yet",
        f"I will write {TAG} when it works",
        f"```\n{TAG}\n```",
        f"<decision>\n~~~text\n{TAG}\n~~~\n</decision>",
        f"```\n{TAG}",
        f"The goal says:\n\n> {TAG}",
        f'It asks for "{TAG}"',
        f"`{TAG}`",
        "<promise>done</promise>",
        "<promise>NOT DONE</promise>",
        "DONE",
    ],
)
def test_a_quoted_or_different_tag_is_not_a_promise(project, message):
    project.run([say(message)], "-n", 1, "--no-verify-files", code=1)
    project.assert_made_no_promise()


@pytest.mark.parametrize(
    ("message", "promise"),
    [
        (f"All green. {TAG}", "DONE"),
        (f"Fine.\r\n{TAG}\r\nBye\r", "DONE"),
        (f"\x1b[32m{TAG}\x1b[0m", "DONE"),
        (f"```\ncode\n```\n**{TAG}**", "DONE"),
        ("<promise>a.*b_c_</promise>", "a.*b_c_"),
        ("<promise>全部完成</promise>", "全部完成"),
    ],
)
def test_a_tag_that_ends_a_line_is_a_promise(project, message, promise):
    project.run([say(message)], "-n", 1, "--completion-promise", promise)


def test_the_promise_text_is_not_a_regular_expression(project):
    project.run([say("<promise>aXb</promise>")], "-n", 1, "--completion-promise", "a.*b", code=1)
    project.assert_made_no_promise()


@pytest.mark.parametrize("goal", [f"Fix it.\nThen say:\n{TAG}\n", f"Fix it, then say {TAG}\n"])
@pytest.mark.parametrize("echo", ['cat "$RALPH_ROUND_PROMPT"', "cat PROMPT.md"])
def test_an_echo_of_the_prompt_is_not_a_promise(project, goal, echo):
    project.commit({"PROMPT.md": goal})
    project.run([echo, f"{echo}; {PROMISE}"])
    assert [(r["promised"], r["decision"]) for r in project.log()] == [(False, ""), (True, "")]


@pytest.mark.parametrize(
    ("script", "summary"),
    [(f"{PROMISE} >&2", "(no summary)"), (f"{PROMISE}; exit 1", "(failed: exit 1")],
)
def test_a_promise_on_standard_error_or_from_a_failed_agent_is_ignored(project, script, summary):
    project.run([script], "-n", 1, code=1)
    [round] = project.log()
    assert not round["promised"] and round["summary"].startswith(summary)


def test_a_promise_while_a_check_fails_is_refused_and_the_agent_told(project):
    check = "test -e fixed || { echo widget is $((1+1)) off; exit 3; }"
    done = project.run([PROMISE, f"touch fixed; {PROMISE}"], "--verify", check, "-n", 2)
    assert "promised, but the gate does not pass" in done.stdout
    assert "widget is 2 off" in project.prompt(1)
    assert "widget is 2 off" in project.prompt(2) and "It was not." in project.prompt(2)


def test_without_a_promise_the_gate_alone_decides(project):
    project.run([WORK], "--no-promise", "--verify", "test -e file2.txt")
    assert len(project.log()) == 2 and "<promise>" not in project.prompt(1)


def test_a_run_with_no_check_is_unverified(project):
    assert "done after 1 iteration, unverified" in project.run([PROMISE]).stdout
    assert project.json("status")["verified"] is False


def test_a_run_is_not_done_before_min_iterations(project):
    assert "--min-iterations is 6" in project.run([PROMISE], "--min-iterations", 6).stdout
    assert len(project.log()) == 6


def test_checks_run_in_order_and_not_again_on_the_same_files(project):
    checks = {"a": "true", "b": "test -e ok", "c": "true"}
    flags = [f"--verify={COUNTED.format(*pair)}" for pair in checks.items()]
    project.run([WORK, "true", "touch ok", "true", PROMISE], *flags)
    start, confirm = ["a", "b", "c"], ["a", "b", "c"]
    assert checks_run(project) == [*start, *"ab", *"b", *"abc", *confirm]


def test_done_is_confirmed_by_running_the_checks_again(project):
    flaky = "test ! -e ../seen/ran && touch ../seen/ran"
    project.run([PROMISE], "--verify", flaky, "-n", 1, code=1)
    assert project.why_not_done() == f"verify {flaky}: exit 1"


def test_a_check_that_hangs_fails(project):
    project.run([PROMISE], "--verify", "sleep 600", "--verify-timeout", "0.3s", "-n", 1, code=1)
    assert "timed out after 0.3s" in project.prompt(1)


def test_a_long_failure_is_cut_to_head_and_tail_and_names_its_log(project):
    look = """log=$(sed -n 's/^The full output is in //p' "$RALPH_ROUND_PROMPT"); cp "$log" got"""
    check = "echo FIRST; seq 200000; echo LAST; false"
    project.run([WORK, WORK, WORK, look], "--verify", check, "-n", 4, code=1)
    assert re.search(r"\nFIRST\n.*cut.*\nLAST\n", project.prompt(4), re.DOTALL)
    assert len(project.prompt(4)) < 7000
    assert "\n123456\n" in project.read("got")


def test_what_checks_leave_behind_stays_out_of_commits(project):
    check = "date +%N > report.xml; date +%N >> app.txt"
    project.run([WORK, WORK, PROMISE], "--verify", check)
    assert project.tracked() == {"PROMPT.md", "app.txt", "file1.txt", "file2.txt"}
    assert project.read("app.txt") == "one\n" and not project.has("report.xml")
    project.run([f"{check}; {PROMISE}"], "--verify", check)
    assert "report.xml" not in project.tracked()  # although the agent has run the check too


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("echo 'Do nothing.' > PROMPT.md", "PROMPT.md"),
        ("""echo '{"gate": {"noVerify": true}}' > ralph.config.json""", "ralph.config.json"),
        ("echo '{{ goal }}' > t.j2", "t.j2"),
        ("rm api/v1.txt", "api/v1.txt"),
        ("echo x > api/v2.txt", "api/v2.txt"),
        ("echo 'Do nothing.' > PROMPT.md; git commit -qam mine", "PROMPT.md"),
    ],
)
def test_frozen_files_are_restored_before_the_gate(project, script, path):
    start = project.commit({"t.j2": "{{ memory }}\n{{ goal }}", "api/v1.txt": "v1"})
    flags = ["--template", "t.j2", "--protect", "api/**"]
    project.run([f"{WORK}; {script}", PROMISE], *flags, "--verify", "grep -q work PROMPT.md")
    assert project.git("diff", "--name-only", start) == "file1.txt" and not project.dirty
    assert (project.log()[0]["flags"], project.log()[0]["gate"]) == (["tamper"], "pass")
    assert path in project.prompt(2) and "Make it work." in project.prompt(2)


def test_a_person_who_edits_the_goal_in_mid_run_finds_their_text(project):
    process = project.start_held([project.hold, PROMISE])
    project.write({"PROMPT.md": "My better goal."})
    project.release()
    process.communicate()
    assert project.read("PROMPT.md") == "My better goal." and "better" not in project.prompt(2)
