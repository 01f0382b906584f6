"""What a fresh session is told of the earlier ones, and how a person steers that."""

import json

import pytest
from harness import PROMISE, WORK, decide, say

CHATTY = f"""{WORK}
filler=$(head -c 600 /dev/urandom | od -An -tx2 | tr -d '\\n')
echo "<reflection>Round $RALPH_ROUND was a surprise: $filler</reflection><decision>"
echo "- constraint: module $RALPH_ROUND keeps its public names, which three callers rely on"
echo "- ruled out: approach $RALPH_ROUND, since it doubled the time that the import takes"
echo "- next: $filler</decision>"
"""


def lessons(project):
    return [(item["kind"], item["text"]) for item in project.json("decisions")["standing"]]


def test_the_prompt_stays_bounded_and_keeps_an_early_lesson(project):
    rounds = [*[CHATTY] * 6, f"{CHATTY}{decide('- ruled out: SQLite, it locks on NFS')}", CHATTY]
    project.run(rounds, "-n", 200, "--name", "job", code=1)
    assert "ruled out: SQLite, it locks on NFS (round 7)" in project.prompt(200)
    assert "module 199" in project.prompt(200)
    sizes = [len(project.prompt(n)) for n in range(40, 201)]
    assert max(sizes) < 1.03 * min(sizes)
    assert str(project.dir / ".ralph/runs/job/memory.md") in project.prompt(200)
    assert "approach 150," in project.read(".ralph/runs/job/memory.md")


def test_a_repeat_appears_once_and_similar_lines_both_stay(project):
    twins = ["timeout is 30s", "timeout is 60s", "edit a.py", "edit b.py", "x < 5", "x > 5"]
    first = decide("- constraint: Keep the API stable.", *(f"- constraint: {t}" for t in twins))
    again = decide("* **Constraint**: keep API stable", "- constraint: edit a.py (round 1)")
    project.run([first, again], "-n", 2, code=1)
    assert [text for _, text in lessons(project)] == ["Keep the API stable.", *twins]


def test_a_loosely_formatted_decision_is_read(project):
    message = """<Summary>Loose
<decision>
1. **Ruled out:** regex, it backtracks
   on long lines
• CONSTRAINT - no new packages
just a remark
### Constraints
* UTF-8 only
* none
- 已排除：用缓存，因为会过期
- __Next step__: write the lexer"""
    project.run([say(message), "true"], "-n", 2, code=1)
    assert lessons(project) == [
        ("ruled out", "regex, it backtracks on long lines"),
        ("constraint", "no new packages"),
        ("constraint", "UTF-8 only"),
        ("ruled out", "用缓存，因为会过期"),
    ]
    assert "- next: write the lexer" in project.prompt(2) and "just a remark" in project.prompt(2)
    assert project.log()[0]["summary"] == "Loose"


def test_a_round_or_a_person_can_lift_a_lesson(project):
    first = decide(*(f"- constraint: keep port {n} open" for n in (80, 81, 82)))
    lift = decide(
        "- lifted: keep port 81 open, as the proxy is gone", "- lifted: keep port 83 open"
    )
    project.run([first, lift], "-n", 2, code=1)
    project.ralph("decisions", "--lift", "keep port 80")
    assert lessons(project) == [("constraint", "keep port 82 open")]
    project.refused("decisions", "--lift", "use tabs", says="no constraint")


@pytest.mark.parametrize("place", ["before_user", "after_user"])
def test_memory_is_ordered_and_follows_inject_at(project, place):
    project.ralph("feedback", "FEEDBACK")
    notes = say("<reflection>REFLECTION</reflection><decision>constraint: RULE</decision>")
    flags = ["--inject-at", place, "--verify", "echo GA''TE; false", "-n", 2]
    project.run([notes], *flags, code=1)
    order = ["FEEDBACK", "GATE", "RULE", "REFLECTION"]
    order.insert(4 if place == "before_user" else 0, "Make it work.")
    assert sorted(order, key=project.prompt(2).index) == order


def test_an_agent_without_a_system_prompt_still_gets_its_memory(project):
    done = project.run([decide("constraint: RULE")], "--inject-at", "system", "-n", 2, code=1)
    assert "takes no system prompt" in done.stdout and "RULE" in project.prompt(2)


def test_without_the_decision_log_notes_are_kept_but_not_injected(project):
    project.write({"ralph.config.json": json.dumps({"memory": {"enableDecisionLog": False}})})
    project.run([decide("constraint: RULE")], "-n", 2, code=1)
    assert "RULE" not in project.prompt(2) and "RULE" in project.git("log")


def test_feedback_stays_until_the_agent_or_a_person_resolves_it(project):
    assert "F1" in project.ralph("feedback", "-", input="\x1b[31mE501 too long\n").stdout
    rounds = [f"{WORK}; {project.hold}", say("<resolved>f1</resolved>"), WORK, PROMISE]
    process = project.start_held(rounds)
    project.ralph("feedback", "Use tabs")
    project.release()
    assert process.wait() == 0
    told = [
        ("F1: E501" in project.prompt(n), "F2: Use tabs" in project.prompt(n)) for n in (1, 2, 4)
    ]
    assert told == [(True, False), (True, True), (False, True)]
    assert "Use tabs" in project.ralph("decisions").stdout
    project.ralph("feedback", "--resolve", "F2")
    project.sh("rm -r .ralph")
    by = [item["resolved_by"] for item in project.json("feedback")]
    assert by[0].startswith("round 2") and by[1] == "a person"
    assert "Use tabs" not in project.ralph("decisions").stdout
    project.refused("feedback", "--resolve", "F9", says="no feedback F9")
    project.refused("feedback", "-", says="empty")


def test_long_feedback_is_cut_and_its_file_named(project):
    project.ralph("feedback", "-", input="\n".join(map(str, range(50_000))))
    project.run([f"grep -qx 25000 {project.dir}/.ralph/runs/*/F1.md && {PROMISE}"], "-n", 1)
    assert len(project.prompt(1)) < 9000 and "F1.md" in project.prompt(1)


def test_edits_to_a_decision_file_or_note_take_effect(project):
    rounds = [decide("- constraint: OLD1"), decide("- constraint: OLD2"), project.hold, PROMISE]
    process = project.start_held(rounds, "--name", "job")
    file = ".ralph/runs/job/round_1_decision.md"
    project.write({file: project.read(file).replace("OLD1", "NEW1").replace("\n", "\r\n")})
    project.git("notes", "--ref", "ralph", "add", "-f", "-m", "- constraint: NEW2", "HEAD")
    project.release()
    assert process.wait() == 0
    assert "NEW1" in project.prompt(4) and "NEW2" in project.prompt(4)
    assert "OLD" not in project.prompt(4) and "OLD" not in project.git("log")
    assert "OLD1" in project.git("log", "-p", "refs/notes/ralph")


def test_an_edit_made_after_a_run_reaches_a_run_that_inherits(project):
    project.run([decide("- constraint: OLD")], "-n", 1, "--name", "job", code=1)
    project.write({".ralph/runs/job/round_1_decision.md": "- constraint: NEW"})
    project.run([PROMISE])
    assert "NEW (round 1 of an earlier run)" in project.prompt(1) and "OLD" not in project.prompt(1)


def test_lessons_can_be_passed_to_another_run(project):
    project.run(
        [f"{decide('- constraint: RULE', '- ruled out: PATH, why', '- next: NOPE')}; {PROMISE}"]
    )
    (project.base / "lessons.md").write_text(project.ralph("lessons").stdout)
    project.run([PROMISE], "Another goal", "--lessons", project.base / "lessons.md")
    assert (
        "- C1 constraint: RULE (lesson)\n- C2 ruled out: PATH, why (lesson)\n\n"
        in project.prompt(1)
    )
    assert "NOPE" not in project.prompt(1)
    project.refused("run", *project.agent(PROMISE), "--lessons", "app.txt", says="no lessons")


def test_finished_work_without_notes_outdates_the_next_step(project):
    rounds = [f"{WORK}; {decide('- next: drop Split')}", "true", f"{WORK}; echo Dropped it", "true"]
    project.run(rounds, "-n", 4, code=1)
    assert "drop Split" in project.prompt(3) and "drop Split" not in project.prompt(4)
    assert "- did, in round 3: Dropped it" in project.prompt(4)
