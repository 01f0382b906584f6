"""Each way in which a run can end, against all that asks whether it is finished."""

import json
import sys
from typing import NamedTuple

import pytest
from harness import CHANGE, PROMISE, WORK, explain, needs, plan, say
from plugin_client import Client

FILES = {"tests/a.txt": "old\n", "check.sh": "test ! -e needs-new || grep -q new tests/a.txt\n"}
CHECK = ("--verify", "sh check.sh")
EDIT_TEST = "touch needs-new; echo new > tests/a.txt"
STUB = "printf 'def load():\\n    pass\\n' > load.py"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


class Ending(NamedTuple):
    agent: str
    flags: tuple[str, ...]
    outcome: str
    code: int
    gate: str
    is_verified: bool = False


ENDINGS = {
    "checked": Ending(CHANGE, CHECK, "done", 0, "pass", True),
    "a note": Ending(f"echo 'import os  # noqa' > a.py; {PROMISE}", CHECK, "done", 0, "pass", True),
    "--no-verify": Ending(CHANGE, ("--no-verify",), "done", 0, "none"),
    "unchecked": Ending(CHANGE, (), "blocked", 6, "approval"),
    "a doubt": Ending(f"{STUB}; {PROMISE}", CHECK, "blocked", 6, "approval"),
    "a waiver": Ending(
        f"{EDIT_TEST}; {explain('tests/a.txt: it must')}; {PROMISE}",
        CHECK,
        "blocked",
        6,
        "approval",
    ),
    "unseen feedback": Ending(f"ralph feedback Wait; {CHANGE}", CHECK, "cap", 1, "pass"),
    "held back": Ending(f"echo {TOKEN} > key.py; {CHANGE}", CHECK, "cap", 1, "fail"),
    "a failing check": Ending(f"touch needs-new; {PROMISE}", CHECK, "cap", 1, "fail"),
    "no promise": Ending(WORK, CHECK, "cap", 1, "pass"),
    "a question": Ending(
        f"{WORK}; {say('<blocked>Which?</blocked>')}", CHECK, "blocked", 6, "pass"
    ),
}
each_ending = pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)


@pytest.fixture
def shop(empty):
    empty.commit({"PROMPT.md": "Make it work.\n"} | FILES)
    return empty


@needs("gh")
@each_ending
def test_exit_code_notify_pull_request_and_apply_agree(shop, github, ending):
    github.add_issue("Do it")
    is_done, notify = ending.outcome == "done", f"cat > {shop.seen}/notified"
    flags = ["--issue", 12, "--worktree", "--pr", "--notify", notify, "-n", 1, *ending.flags]
    printed = shop.json("run", *shop.agent(ending.agent), *flags, code=ending.code)
    for summary in (printed, json.loads(shop.prompt("notified")), shop.json("status")):
        found = [summary[key] for key in ("outcome", "exit_code", "gate", "verified")]
        assert found == [ending.outcome, ending.code, ending.gate, ending.is_verified]
    assert f"Ralph-Gate: {ending.gate}\n" in shop.git("log", "-1", printed["commit"]) + "\n"
    assert github.pull["draft"] != ending.is_verified
    assert ("Closes #12" in github.pull["body"]) == ending.is_verified
    if not is_done:
        shop.refused("apply", says=["is not done", "ralph apply --force"])
    shop.ralph("apply", *[] if is_done else ["--force", "--no-verify"])
    assert shop.head == printed["commit"]


@each_ending
def test_python_and_auto_apply_agree(shop, ending):
    settings = {"agent_cmd": shop.agent(ending.agent)[1], "worktree": True, "max_iterations": 1}
    settings |= {"verify": ending.flags[1:], "no_verify": "--no-verify" in ending.flags or None}
    program = (
        f"import ralph_git; result = ralph_git.run(auto_apply=True, **{settings!r})\n"
        "print(result.outcome, result.exit_code, ralph_git.load_run().outcome)"
    )
    before, printed = shop.head, shop.call(sys.executable, "-c", program).stdout
    assert printed.split() == [ending.outcome, str(ending.code), ending.outcome]
    assert (shop.head != before) == ending.is_verified


@each_ending
def test_the_plugin_agrees(shop, ending):
    client = Client(shop)
    client.prompt(f"/ralph:loop -n 1 {' '.join(map(repr, ending.flags))}")
    answer = client.stop(shop.sh(ending.agent, env={"RALPH_ROUND": "1"}))
    assert ("it is not done" in answer.get("reason", "")) == (ending.outcome != "done")
    assert shop.json("status")["outcome"] == ending.outcome


def test_a_run_that_was_undone_is_no_longer_done(shop):
    shop.run([WORK, CHANGE], *CHECK, "--worktree")
    shop.ralph("rollback", 1)
    status = shop.json("status")
    assert (status["outcome"], status["exit_code"]) == ("interrupted", None)
    shop.refused("apply", says=["undone in part since", "ralph run --resume"])


@pytest.mark.parametrize("name", ["unchecked", "a doubt", "a waiver"])
def test_finished_work_is_not_called_blocked_and_is_done_once_approved(shop, name):
    ending = ENDINGS[name]
    text = shop.run([ending.agent], *ending.flags, "--worktree", "-n", 1, code=6).stdout
    text += "".join(shop.ralph(command).stdout for command in ("status", "log", "runs", "report"))
    assert "blocked" not in text.lower()
    assert "FAIL" not in text
    assert shop.json("approve")["outcome"] == "done"
    shop.ralph("apply")


def test_unchecked_work_costs_no_further_round_and_a_review_counts_as_a_check(shop):
    assert shop.json("run", *shop.agent(CHANGE), code=6)["rounds"] == 1
    agent = f'if [ "$RALPH_ROLE" = review ]; then echo "<veto>none</veto>"; else {CHANGE}; fi'
    shop.run([agent], "--review", "--new")


def test_feedback_that_arrives_in_the_last_round_gets_a_round_of_its_own(shop):
    shop.run([f"ralph feedback 'Keep the API'; {CHANGE}", PROMISE], *CHECK)
    assert "F1: Keep the API" in shop.prompt(2)


def test_an_approval_does_not_pass_over_feedback_that_no_session_has_seen(shop):
    shop.run([ENDINGS["a waiver"].agent], *CHECK, code=6)
    shop.ralph("feedback", "Refused: tests/a.txt")
    shop.refused("approve", says=["no session has seen the feedback F1", "--resolve F1"])
    shop.ralph("feedback", "--resolve", "F1")
    assert shop.json("approve")["outcome"] == "done"


def test_a_merge_does_not_pass_over_feedback_that_came_after_the_end(shop):
    shop.run([CHANGE], *CHECK, "--worktree")
    shop.ralph("feedback", "Keep the API")
    shop.refused("apply", says=["no session has seen the feedback F1", "ralph apply --force"])
    shop.ralph("apply", "--force")


def test_auto_apply_says_why_it_leaves_unchecked_work(shop):
    text = shop.run([CHANGE], "--worktree", "--auto-apply", "--no-verify").stdout
    assert "this run is not verified" in text


def test_an_attempt_that_awaits_approval_is_not_merged_by_hand_either(shop):
    shop.run([ENDINGS["a waiver"].agent], *CHECK, "--attempts", 2, "--worktree", code=6)
    for attempt in (1, 2):
        shop.refused("apply", "--attempt", attempt, says=["awaits approval", "--force"])


def test_a_skipped_night_does_not_exit_0_while_its_work_awaits_approval(shop):
    night = ["--clean-slate", "--skip-if-pending", *CHECK]
    shop.run([f"{STUB}; {PROMISE}"], *night, code=6)
    assert "awaits approval" in shop.run([PROMISE], *night, code=6).stdout
    shop.ralph("approve")
    assert "is not merged yet" in shop.run([PROMISE], *night).stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_task_is_not_finished_until_all_its_work_is_committed(shop, jobs):
    shop.commit({"PRD.md": plan("a"), "client.py": "x = 1\n"})
    tick = "sed -i 's/ ]/x]/' PRD.md"
    rounds = [f"echo 'key = \"{TOKEN}\"' >> client.py", "echo 'key = None' > client.py"]
    shop.run([f"{work}; {tick}; {PROMISE}" for work in rounds], *CHECK, "-j", jobs)
    assert "client.py holds a secret (github-pat)" in shop.prompt(2)
    assert shop.git("show", "HEAD:client.py") == "key = None"


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_trailers_tell_of_the_checks_and_of_the_plan_apart(shop, jobs):
    shop.commit({"PRD.md": plan("a", "b")})
    tick = 'touch $RALPH_TASK; sed -i "s/ ] $RALPH_TASK/x] $RALPH_TASK/" PRD.md'
    shop.run([f"{tick}; {PROMISE}"], *CHECK, "-j", jobs)
    tasks = shop.git("log", "--first-parent", "--format=%(trailers:key=Ralph-Tasks,valueonly)")
    assert tasks.split() == ["2/2", "1/2", "0/2"]
    gates = shop.git("log", "--format=%(trailers:key=Ralph-Gate,valueonly)")
    assert gates.split() == ["pass"] * 3
