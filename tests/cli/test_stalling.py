"""When a run counts as stalled, and when it does not."""

import pytest
from harness import PROMISE, WORK, decide, say

RED = ["--verify", "false"]
GREEN = ["--verify", "true"]
SAME = decide("- next: tidy the next function in the parser")


@pytest.mark.parametrize(("gate", "rounds"), [(RED, 3), (GREEN, 4), (["--no-verify"], 4)])
def test_an_idle_agent_is_stalled(project, gate, rounds):
    reason = "no file has changed for 3 rounds" if gate == RED else "neither promised nor worked"
    assert reason in project.run(["true"], *gate, code=3).stdout
    assert len(project.log()) == rounds
    assert ("closing round" in project.prompt(rounds)) == (gate != RED)


def test_patience_is_a_setting(project):
    project.run(["true"], *RED, "--patience", 5, code=3)
    assert len(project.log()) == 5


@pytest.mark.parametrize("period", [2, 3])
@pytest.mark.parametrize("gate", [RED, GREEN])
def test_an_oscillating_agent_is_warned_and_then_stalled(project, gate, period):
    side = f"side=$((RALPH_ROUND % {period})); echo $side > design"
    done = project.run([f'{side}; echo "<summary>Use design $side</summary>"'], *gate, code=3)
    assert len(project.log()) == period + 3 and "warning: oscillation" in done.stdout
    assert project.flags()[period] == ["oscillation"]
    told = project.prompt(period + 2)
    assert "Use design 0" in told and "Use design 1" in told and f"decides is `{gate[1]}`" in told


def test_a_decision_that_alternates_is_an_oscillation_too(project):
    a, b = (f"{WORK}; {decide(text)}" for text in ("next: use threads", "next: go back to asyncio"))
    project.run([a, b] * 4, *RED, code=3)
    assert project.flags()[2] == ["oscillation"]


@pytest.mark.parametrize(
    "texts",
    [
        ["look at the failing parser test once more", "look at the failing parser tests once more"],
        ["再次检查解析器里失败的测试并修复它", "再次检查解析器中失败的测试并修复它"],
    ],
)
def test_the_same_decision_with_no_progress_is_stalled(project, texts):
    done = project.run([f"{WORK}; {decide('- next: ' + text)}" for text in texts], *RED, code=3)
    assert "stalled after 4 iterations: the same decision 4 times in a row" in done.stdout


def test_constraints_carried_along_do_not_make_decisions_alike(project):
    rule = "- constraint: " + "the public interface must stay exactly as it is today " * 5
    steps = ["lexer", "add a cache", "document flags", "why is CI slow?", "bump version"]
    project.run([f"{WORK}; {decide(rule, f'- next: {s}')}" for s in steps], *RED, "-n", 5, code=1)
    assert max(round["similarity"] for round in project.log()[1:]) < 0.6


def test_a_refactor_continues_until_the_agent_promises(project):
    project.run([*[f"{WORK}; {SAME}"] * 8, PROMISE], *GREEN)
    assert len(project.log()) == 9


def test_twenty_tasks_with_near_identical_decisions_run_to_the_end(project):
    project.commit({"PRD.md": "".join(f"- [ ] Task {n}.\n" for n in range(1, 21))})
    tick = 'sed "s/\\[ \\] Task $RALPH_ROUND\\./[x] Task $RALPH_ROUND./" PRD.md > t; mv t PRD.md'
    step = f'{tick}; echo "<decision>- next: do task $((RALPH_ROUND + 1)) of the plan</decision>"'
    project.run([*[step] * 19, f"{step}; {PROMISE}"], code=6)
    assert project.flags() == [[]] * 20


def test_fewer_failing_tests_is_progress(project):
    project.commit({"left": "6"})
    check = 'echo "$(cat left) failed, 1 passed in 0.1s"; test "$(cat left)" = 0'
    step = f"echo $((6 - RALPH_ROUND)) > left; {SAME}"
    project.run([step], "--verify", check, "--no-promise")
    assert [(r["progress"], r["flags"]) for r in project.log()] == [(True, [])] * 6


@pytest.mark.parametrize("claim", ["<summary>Fixed the parser</summary>", "<decision>a</decision>"])
def test_claims_without_edits_are_flagged_ghost(project, claim):
    done = project.run([say(claim), f"{say(claim)}; {PROMISE}"])
    assert project.flags() == [["ghost"], []] and "warning: ghost" in done.stdout
    assert "Nothing was written" in project.prompt(2)
    project.run([say(claim), PROMISE], "--no-verify-files")
    assert project.flags() == [[], []]


def test_rewriting_its_own_lines_for_nothing_is_churn(project):
    project.commit({"old": "\n".join(f"old {n}" for n in range(100))})
    project.run(
        ["seq 30 > a", "rm old; seq 2 31 > a", "seq 15 44 > a", WORK], *RED, "-n", 4, code=1
    )
    assert project.flags() == [[], [], ["churn"], []]
    assert "redesign" in project.prompt(4)


@pytest.mark.parametrize("text", ["none", "N/A", "", "None.", "None - all is fine"])
def test_an_empty_blocked_tag_is_ignored(project, text):
    project.run([say(f"<blocked>{text}</blocked>"), PROMISE])


def test_blocked_stops_the_run_only_without_progress(project):
    blocked = say("<blocked>I need the API key</blocked>")
    flags = ["--verify", "test -e ok", "--verify", "false"]
    done = project.run([f"touch ok; {blocked}", blocked], *flags, code=6)
    assert "blocked after 2 iterations: I need the API key" in done.stdout
    project.ralph("feedback", "The key is in the vault")
    project.run([WORK], "--resume", "-n", 4, code=1)
