"""What a run leaves in git and under .ralph/, and reading it back."""

import json
import shutil

from harness import BIN, PROMISE, WORK, decide, needs, say

NOTED = f"""{WORK}
echo "<summary>Step $RALPH_ROUND</summary><reflection>Saw $RALPH_ROUND</reflection>"
echo "<decision>- constraint: rule $RALPH_ROUND</decision>"
"""


def trailer(project, key, commit="HEAD"):
    return project.git("log", "-1", f"--format=%(trailers:key=Ralph-{key},valueonly)", commit)


def test_each_round_is_a_commit_with_trailers_and_a_note(project):
    env = 'echo "$RALPH_RUN $RALPH_ROUND" > env; cmp "$RALPH_ROUND_PROMPT" ../seen/2 && touch ok'
    text = project.run([NOTED, env, PROMISE], "--name", "job", "--verify", "test -e ok").stdout
    subjects = project.git("log", "--format=%s").splitlines()
    assert [subject[:13] for subject in subjects[:4]] == [f"ralph iter {n}:" for n in (3, 2, 1, 0)]
    assert subjects[2] == "ralph iter 1: Step 1"
    assert [trailer(project, "Gate", f"HEAD~{n}") for n in (2, 1, 0)] == ["fail", "pass", "pass"]
    assert (trailer(project, "Run"), trailer(project, "Round")) == ("job", "3")
    assert trailer(project, "Tokens") == str(project.log()[2]["tokens"])
    assert trailer(project, "Format", "HEAD~3") == "1"
    assert project.read("env") == "job 2\n"
    assert "- constraint: rule 1" in project.git("log")
    assert "rule 1" in project.prompt(2) and "Saw 1" in project.prompt(2)
    for line in (
        "[ralph] iteration 2/20",
        "[ralph] loading previous reflection (1 round)...",
        "[ralph] injecting 1 prior decision into context",
        "[ralph] done after 3 iterations",
    ):
        assert line in text.splitlines()
    assert not project.dirty


def test_notes_are_fanned_out_and_survive_a_rebase(project):
    project.run([NOTED], "-n", 2, code=1)
    assert all(path[2] == "/" for path in project.tracked("refs/notes/ralph"))
    project.sh("git switch -qc new HEAD~3; echo > other; git add .; git commit -qm other")
    project.sh("git switch -q main; git rebase -q new")
    assert "rule 2" in project.git("log", "-1")
    project.run([NOTED], "--resume", "-n", 3, code=1)
    assert "rule 1" in project.prompt(3)
    assert project.log()[1]["commit"] == project.git("rev-parse", "HEAD^")


def test_json_is_alone_on_standard_output(project):
    done = project.run([WORK, PROMISE], "--json", "--verify", "true")
    result = json.loads(done.stdout)
    assert result == project.json("status")
    assert (result["outcome"], result["verified"], result["rounds"]) == ("done", True, 2)
    assert result["tokens"] == sum(round["tokens"] for round in project.log()) > 0
    assert result["cost_usd"] is None and result["tokens_estimated"]
    assert {"round", "commit", "summary", "gate", "flags", "similarity"} < project.log()[0].keys()
    assert "[ralph] iteration 1/20" in done.stderr


def test_the_cap_stops_a_run(project):
    assert "[ralph] hit iteration cap" in project.run([WORK], "-n", 2, code=1).stdout
    assert project.json("status")["outcome"] == "cap"


def test_checkpoint_tags_are_off_the_branch(project):
    project.git("tag", "v1.0")
    project.run([WORK], "-n", 4, "--name", "job", code=1)
    assert [row["round"] for row in project.json("checkpoints")] == [0, 3, 4]
    assert project.git("rev-parse", "ralph/job/4^") == project.head
    assert not project.git("diff", "ralph/job/3", "HEAD^")
    assert project.git("describe", "--tags").startswith("v1.0-")
    assert trailer(project, "Checkpoint") == "ralph/job/4"


@needs("zstd")
def test_files_move_into_archives_that_tar_can_read(project):
    project.run([NOTED], "-n", 7, "--name", "job", "--verify", "echo checked; false", code=1)
    names = project.sh("zstd -dc .ralph/archive/job/checkpoint-3.tar.zst | tar t").split()
    for kind in ("prompt.md", "reflection.md", "decision.md", "output.log"):
        assert f"round_2_{kind}" in names
    left = {path.name for path in (project.dir / ".ralph/runs/job").glob("round_*.md")}
    assert left == {f"round_{n}_{k}.md" for n in (5, 6, 7) for k in ("reflection", "decision")}
    shown = project.ralph("show", 2).stdout
    for words in ("You are round 2", "- constraint: rule 2", "checked", "+++ b/file2.txt"):
        assert words in shown
    assert "Step 2" in project.ralph("show", 2, "--transcript").stdout


def test_archives_can_be_plain_and_the_oldest_go(project):
    config = {"memory": {"archiveCompress": False, "maxArchiveSize": 0.5}}
    project.write({"ralph.config.json": json.dumps(config), ".ralph/archive/x/theirs.tar": "x"})
    project.run([f"{WORK}; seq 20000"], "-n", 4, "--checkpoint-interval", 1, "--name", "j", code=1)
    kept = sorted(path.name for path in project.dir.glob(".ralph/archive/*/*.tar"))
    assert kept == ["checkpoint-3.tar", "checkpoint-4.tar", "theirs.tar"]
    assert "You are round 4" in project.ralph("show", 4).stdout


def test_a_run_can_be_read_from_git_alone(project):
    project.run([NOTED], "-n", 4, "--verify", "echo the-failure; false", code=1)
    before = [project.ralph(command).stdout for command in ("log", "status")]
    shutil.rmtree(project.dir / ".ralph")
    shutil.rmtree(project.dir / ".git/ralph")
    assert [project.ralph(command).stdout for command in ("log", "status")] == before
    assert "the-failure" in project.ralph("show", 2).stdout.partition("==> Checks")[2]
    assert "Make it work." in project.ralph("show", 0).stdout


def test_diff_shows_a_run_a_round_or_a_span(project):
    project.run([WORK], "-n", 3, code=1)

    def files(*numbers):
        text = project.ralph("diff", *numbers).stdout
        return [n for n in (1, 2, 3) if f"+++ b/file{n}.txt" in text]

    assert (files(), files(2), files(1, 3)) == ([1, 2, 3], [2], [2, 3])
    project.refused("diff", 9, says="no round 9")
    project.refused("show", 9, says="no round 9")


def test_the_subject_is_a_setting(project):
    project.run([NOTED + PROMISE], "--commit-subject", "chore({round}): {summary}")
    assert project.git("log", "-1", "--format=%s") == "chore(1): Step 1"


def test_an_agent_that_deletes_dot_ralph_and_the_goal_does_not_stop_the_run(project):
    project.run([decide("- ruled out: plan A, too slow"), "rm -rf .ralph PROMPT.md", PROMISE])
    assert "plan A, too slow" in project.prompt(3) and "Make it work." in project.prompt(3)
    assert project.has("PROMPT.md")


def test_other_tools_files_in_dot_ralph_are_untouched(project):
    theirs = {".ralph/fix_plan.md": "a", ".ralph/runs/theirs/round_1_output.log": "b"}
    project.write(theirs)
    project.run([WORK], "-n", 4, code=1)
    project.ralph("rollback", 0)
    project.ralph("clean", "--older-than", "0s", "--yes")
    assert {name: project.read(name) for name in theirs} == theirs
    assert not any(path.startswith(".ralph") for path in project.tracked())


def test_a_closed_output_loses_nothing(project):
    agent = project.agent(f"{WORK}; seq 1000; sleep 0.2", PROMISE)
    done = project.call("sh", "-c", f"{BIN}/ralph run {' '.join(agent)} | head -1")
    assert not done.stderr and "\x1b" not in done.stdout
    assert project.json("status")["outcome"] == "done"


def test_a_message_without_tags_still_gives_a_subject(project):
    project.run([say("## Tidied the parser\n\nMore words.")], "-n", 1, code=1)
    assert project.log()[0]["summary"] == "Tidied the parser"
