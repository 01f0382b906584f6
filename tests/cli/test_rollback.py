"""rollback, --undo, revert and why."""

import re
from pathlib import Path

import pytest
from harness import CHANGE, PROMISE, WORK, decide

from ralph_git.git.saved import name_for_stash


def files(project):
    return sorted(int(path.stem[4:]) for path in project.dir.glob("file*.txt"))


def test_rollback_goes_to_the_checkpoint_before_and_undo_comes_back(project):
    project.run([WORK], "-n", 7, "--name", "job", code=1)
    end = project.head
    for target, last in (([], 6), ([], 3), ([2], 2), (["ralph/job/0"], 0)):
        project.ralph("rollback", *target)
        assert files(project) == list(range(1, last + 1)) and not project.dirty
        assert [r["dropped"] for r in project.log()] == [n > last for n in range(1, 8)]
    project.refused("rollback", says="no checkpoint before")
    for _ in range(4):
        project.ralph("rollback", "--undo")
    assert project.head == end and not any(round["dropped"] for round in project.log())
    project.refused("rollback", "--undo", says="no rollback to undo")
    project.refused("rollback", 8, says="no round 8")
    project.refused("rollback", "main", says="neither a round nor")


def test_undo_restores_staged_unstaged_and_untracked_work_after_gc(project):
    project.run([WORK], "-n", 2, code=1)
    project.sh("echo staged > app.txt; git add app.txt; echo unstaged >> app.txt; rm file1.txt")
    project.write({"new/untracked": "mine", ".env": "SECRET=hunter2"})
    before = project.dirty, project.git("diff"), project.git("diff", "--cached")
    project.ralph("rollback", 0)
    assert project.dirty == "?? .env" and "hunter2" not in project.reachable()
    project.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    project.ralph("rollback", "--undo")
    assert (project.dirty, project.git("diff"), project.git("diff", "--cached")) == before
    assert project.read("new/untracked") == "mine"


def test_ignored_files_stay_also_where_the_checkpoint_does_not_ignore_them(project):
    project.commit({"local.cfg": "committed"})
    ignore = "printf 'build\\nlocal.cfg\\n' > .gitignore; git rm -q --cached local.cfg"
    project.run([ignore], "-n", 1, code=1)
    project.write({"build": "big\n", "local.cfg": "mine\n"})
    for arguments in ([0], ["--undo"], [0]):
        project.ralph("rollback", *arguments)
        assert (project.read("build"), project.read("local.cfg")) == ("big\n", "mine\n")


def test_dropping_a_persons_commit_needs_force_but_the_agents_own_does_not(project):
    project.run([f"{WORK}; git add -A; git commit -qm agent"], "-n", 2, code=1)
    project.ralph("rollback", 1)
    mine = project.commit({"mine": "x"}, "My work")
    project.refused("rollback", 0, says=["My work", "--force"])
    project.ralph("rollback", 0, "--force")
    project.ralph("rollback", "--undo")
    assert project.head == mine


def test_after_a_rollback_nothing_collides_and_ruled_out_paths_are_remembered(project):
    notes = decide("- ruled out: DEAD END", "- constraint: GONE RULE")
    project.run([WORK, WORK, WORK, f"{WORK}; {notes}"], "-n", 4, "--name", "job", code=1)
    tokens = project.json("status")["tokens"]
    project.ralph("rollback")
    assert project.json("status")["tokens"] == tokens
    project.run([WORK], "--resume", "-n", 6, code=1)
    assert files(project) == [1, 2, 3, 5, 6]
    assert "DEAD END" in project.prompt(5) and "GONE RULE" not in project.prompt(5)
    assert [row["round"] for row in project.json("checkpoints")] == [0, 3, 4, 6]


def test_a_reset_by_hand_is_noticed(project):
    project.run([WORK], "-n", 4, "--name", "job", code=1)
    project.git("reset", "--hard", "ralph/job/3^")
    project.run([WORK], "--resume", "-n", 5, code=1)
    assert [round["dropped"] for round in project.log()] == [False, False, False, True, False]


def test_a_done_run_that_was_rolled_back_is_no_longer_verified(project):
    project.run([f"{WORK}; {decide('ruled out: X')}; {PROMISE}"], "--verify", "true")
    project.ralph("rollback")
    assert project.json("status")["verified"] is False
    project.run([CHANGE])
    assert "ruled out: X" in project.prompt(1)


def test_revert_undoes_a_middle_round_even_between_neighbouring_lines(project):
    project.commit({"PRD.md": "- [ ] 1\n- [ ] 2\n- [ ] 3\n"})
    tick = 'sed "s/ ] $RALPH_ROUND/x] $RALPH_ROUND/" PRD.md > t; mv t PRD.md'
    project.run([f'{WORK}; {tick}; echo "line $RALPH_ROUND" >> app.txt'], "-n", 3, code=1)
    project.write({"file3.txt": "uncommitted"})
    project.ralph("revert", 2)
    assert files(project) == [1, 3] and project.read("app.txt") == "one\nline 1\nline 3\n"
    assert project.read("PRD.md") == "- [x] 1\n- [ ] 2\n- [x] 3\n"
    assert project.dirty == "M file3.txt"
    assert [round["dropped"] for round in project.log()] == [False, True, False]
    project.refused("revert", 2, says="undone already")
    project.refused("revert", 3, says="uncommitted changes in file3.txt")
    project.ralph("rollback", "--undo")
    assert files(project) == [1, 2, 3]


def test_a_revert_that_conflicts_changes_nothing(project):
    project.run(['echo "$RALPH_ROUND" > app.txt'], "-n", 2, code=1)
    project.refused("revert", 1, says=["app.txt", "ralph rollback 0"])


def test_why_finds_the_round_also_behind_the_agents_own_commit(project):
    own = f"echo three >> app.txt; git commit -qam own; {decide('next: THIRD')}"
    project.run([f"echo two >> app.txt; {decide('constraint: SECOND')}", own], "-n", 2, code=1)
    project.sh("echo four >> app.txt; mkdir sub")
    answers = [
        project.ralph("why", f"../app.txt:{n}", cwd=project.dir / "sub") for n in (1, 2, 3, 4)
    ]
    for answer, words in zip(answers, ("by hand", "SECOND", "THIRD", "not committed"), strict=True):
        assert words in answer.stdout
    project.refused("why", "app.txt:99", says="only 4 lines")
    project.refused("why", "app.txt", says="FILE:LINE")


@pytest.mark.parametrize("amend", ["touch mine; git add mine", "echo Mine > ../message"])
def test_dropping_an_amended_round_needs_force_even_after_a_resume(project, amend):
    project.run([WORK], "-n", 1, code=1)
    project.sh(f"""touch ../message; {amend}
    git log -1 --format=%B >> ../message; git commit -q --amend -F ../message""")
    project.run([WORK], "--resume", "-n", 2, code=1)
    project.refused("rollback", 0, says=["1 commit by a person", "(amended)", "--force"])
    project.ralph("rollback", 1)


def test_dropping_rounds_that_were_only_rebased_needs_no_force(project):
    project.commit({"app.txt": "1\n2\n3\n"})
    project.run(["echo 4 >> app.txt"], "-n", 1, code=1)
    project.sh("git switch -qc new HEAD~2; sed -i 1d app.txt; git commit -qam other")
    project.sh("git switch -q main; git rebase -q new")
    project.ralph("rollback", 0)
    assert project.read("app.txt") == "2\n3\n"


UNDOING = ["ralph rollback 0", "ralph revert 1", "git reset --hard HEAD~2", "git revert HEAD^"]


@pytest.mark.parametrize("undo", UNDOING)
def test_status_and_feedback_follow_the_history(project, undo):
    project.ralph("feedback", "Keep the endpoint")
    rounds = [f"{WORK}; echo '<resolved>F1</resolved>'", f"{WORK}; {PROMISE}"]
    project.run(rounds, "--verify", "test -e file1.txt")
    assert project.json("feedback")[0]["resolved_by"]
    project.sh(undo, env={"GIT_EDITOR": "true"})
    status = project.json("status")
    assert status["gate"] != "pass" and not status["verified"] and [status] == project.json("runs")
    assert project.log()[0]["dropped"] and not project.json("feedback")[0]["resolved_by"]
    project.run(["true"], "-n", 1, code=1)
    assert "F1: Keep the endpoint" in project.prompt(1)


def test_an_undo_brings_back_the_verdict_and_the_resolution(project):
    project.ralph("feedback", "Keep the endpoint")
    project.run([f"{WORK}; echo '<resolved>F1</resolved>'; {PROMISE}"], "--verify", "true")
    before = project.json("status"), project.json("feedback")
    project.ralph("revert", 1)
    project.ralph("rollback", "--undo")
    assert (project.json("status"), project.json("feedback")) == before


def test_an_amended_result_is_no_longer_verified_and_its_new_line_has_no_round(project):
    project.run([f"echo two >> app.txt; {PROMISE}"], "--verify", "true")
    project.sh("echo three >> app.txt; git commit -qa --amend --no-edit")
    assert project.json("status")["verified"] is False
    assert "\nround 1 of" in project.ralph("why", "app.txt:2").stdout
    assert "The round is unknown" in project.ralph("why", "app.txt:3").stdout


@pytest.mark.parametrize(
    ("message", "edit"),
    [
        ("git log --reverse --format='* %B' main..f", "sed -i '1i top' app.txt"),
        ("cat .git/SQUASH_MSG", "true"),
        ("true", "true"),
    ],
)
def test_why_finds_the_round_behind_a_squash_merge(project, message, edit):
    project.git("switch", "-qc", "f")
    project.run(['echo "r$RALPH_ROUND" >> app.txt'], "-n", 3, code=1)
    project.sh(f"""git switch -q main; git merge -q --squash f; {edit}
    (echo 'Feature (#1)'; echo; {message}) | git commit -qaF -; git branch -qD f""")
    lines = project.read("app.txt").split()
    for number in (1, 2, 3):
        place = f"app.txt:{lines.index(f'r{number}') + 1}"
        assert f"\nround {number} of" in project.ralph("why", place).stdout


def test_a_round_that_was_amended_with_a_new_message_is_not_dropped(project):
    project.run([f"{WORK}; {PROMISE}"], "--verify", "test -e file1.txt")
    project.git("commit", "--amend", "-m", "My words")
    assert project.json("status")["verified"] and project.log()[0]["commit"] == project.head
    project.sh("echo more >> app.txt; git commit -qam 'My work' --amend")
    assert project.json("status")["gate"] == "none" and not project.log()[0]["dropped"]


def test_rounds_that_were_squashed_in_place_still_count(project):
    project.run([WORK, f"{WORK}; {PROMISE}"], "--verify", "test -e file2.txt")
    project.sh("git reset -q --soft HEAD~2; git commit -qm 'All of it'")
    assert project.json("status")["verified"] and not project.log()[0]["dropped"]


def test_a_forced_undo_says_how_to_get_a_persons_commit_back(project):
    project.run([WORK, f"{WORK}; {PROMISE}"])
    project.ralph("rollback", 0)
    assert "and undone since" in project.ralph("status").stdout
    project.commit({"mine.txt": "mine"})
    project.refused("rollback", "--undo", says=["1 commit by a person", "git cherry-pick"])
    text = project.ralph("rollback", "--undo", "--force").stdout
    project.sh(text.split("Get them: ")[1].splitlines()[0])
    assert {"mine.txt", "file2.txt"} <= project.tracked()


def test_the_diff_names_the_commits_in_it_that_a_person_made(project):
    project.run([WORK], "-n", 1, code=1)
    assert not project.ralph("diff").stderr
    mine = project.commit({"mine.txt": "mine"})
    project.ralph("run", "--resume", "-n", 2, code=1)
    assert f"no round made: {mine[:7]}" in project.ralph("diff").stderr


def test_the_advice_after_an_undo_merges_with_the_work_that_it_brought_back(project):
    project.commit({"my notes": "1\n2\n3\n4\n"})
    project.run([WORK, f"{WORK}; {PROMISE}"])
    project.write({"my notes": "first\n2\n3\n4\n", "earlier": "new"})
    project.ralph("rollback", 0)
    project.write({"my notes": "1\n2\n3\nsecond\n", "later": "new"})
    project.sh(re.search("Get it: (.*)", project.ralph("rollback", "--undo").text)[1])
    assert project.read("my notes") == "first\n2\n3\nsecond\n"
    assert project.has("earlier") and project.has("later")


def test_the_advice_after_a_rollback_works_in_a_directory_that_it_removed(project):
    project.run([f"{WORK}; {PROMISE}"])
    project.write({"scratch/mine": "new"})
    project.sh('cd scratch; eval "$(ralph rollback 0 2>&1 | sed -n "s/.*Get it: //p")"')
    assert project.read("scratch/mine") == "new"


def test_a_command_in_a_directory_that_is_gone_says_so(project):
    text = project.sh("mkdir gone; cd gone; rmdir ../gone; ralph status 2>&1", code=74)
    assert "the current directory is gone" in text


def test_the_advice_after_a_rollback_in_a_work_tree_restores_the_work_there(project):
    project.run([f"{WORK}; {PROMISE}"], "--worktree")
    work_tree = Path(project.git("worktree", "list").splitlines()[1].split()[0])
    (work_tree / "mine").write_text("new")
    project.sh(re.search("Get it: (.*)", project.ralph("rollback", 0).text)[1])
    assert (work_tree / "mine").exists() and not project.has("mine")


def test_the_advice_after_an_undo_keeps_the_runs_work_in_an_edited_file(project):
    project.commit({"app.txt": "1\n2\n3\n4\n"})
    project.run([f"echo agent >> app.txt; {PROMISE}"])
    project.write({"mine": "untracked"})
    project.ralph("rollback", 0)
    project.write({"app.txt": "header\n1\n2\n3\n4\n"})
    project.sh(re.search("Get it: (.*)", project.ralph("rollback", "--undo").text)[1])
    assert project.read("app.txt") == "header\n1\n2\n3\n4\nagent\n" and project.has("mine")


def test_saved_work_whose_id_starts_with_digits_can_be_applied(project):
    project.write({"app.txt": "mine"})
    stashes = (project.git("stash", "create", f"try {n}") for n in range(5000))
    stash = next(each for each in stashes if each[:10].isdigit())
    project.git("reset", "--hard")
    project.git("stash", "apply", name_for_stash(stash))
    assert project.read("app.txt") == "mine"


def test_a_rollback_names_the_conflicts_that_a_stash_has_left(project):
    project.run([f"echo agent > app.txt; {PROMISE}"])
    project.write({"app.txt": "mine\n"})
    project.sh(re.search("Get it: (.*)", project.ralph("rollback", 0).text)[1], code=1)
    project.refused("rollback", "--undo", says="unresolved conflicts in app.txt")


def test_an_undo_says_how_to_get_back_the_work_that_it_sets_aside(project):
    project.run([WORK], "-n", 1, code=1)
    project.ralph("rollback")
    project.write({"later": "hours", "app.txt": "edited"})
    text = project.ralph("rollback", "--undo").stdout
    project.sh(text.split("Get it: ")[1].splitlines()[0])
    assert (project.read("later"), project.read("app.txt")) == ("hours", "edited")
