"""ralph evolve and ralph skills, with the scripted agent and reflector of learner.py."""

import json
import re
import shlex

import pytest
from evolve_tasks import LEARNER, SEARCH, add_tasks
from harness import CHANGE, PROMISE, PYTEST, Project, needs_bubblewrap, running_in, wait_for

MERGING_SEED = 7  # with it, each split has a task of each kind, and two lineages arise
SEARCHES = [["evolve"], ["skills", "distill", "--iterations", 1]]


def lineage(project):
    log = project.git("log", "--notes=ralph", "--format=%s: %N", "--glob=refs/ralph/candidates")
    return [line for line in log.splitlines() if line]


def test_evolve_raises_the_test_score_merges_and_is_adopted_only_on_request(project):
    add_tasks(project, ["alpha", "beta", "plain"] * 3)
    flags = [*SEARCH, "--seed", MERGING_SEED, "--max-rollouts", 45]
    result = project.json("evolve", *flags)
    assert (result["before"]["passed"], result["after"]["passed"], result["tasks"]) == (1, 3, 3)
    assert result["rollouts"] <= 45
    assert not project.dirty
    assert "Write alpha." in result["diff"] and "Write beta." in result["diff"]
    assert any(line.startswith("Merge two lineages") for line in lineage(project))
    assert "-> 0.9" in project.git("log", "-1", "--notes=ralph", result["candidate"])
    text = project.ralph("evolve", *flags, "--apply", "--force").stdout
    assert f"({result['rollouts']} from the cache)" in text
    project.run([f"echo x > .agents/ralph/work.md; {PROMISE}"])
    assert "Write alpha." in project.prompt(1) and project.flags() == [["tamper"]]


def adopt_as_printed(project, text):
    [command] = re.findall(r"(?m)^  ralph (.*)", text)
    return project.ralph(*shlex.split(command)).stdout


@pytest.mark.parametrize("command", SEARCHES)
def test_a_win_that_may_be_luck_is_shown_and_adopted_only_by_force(project, command):
    add_tasks(project, ["alpha"] * 6)
    done = project.ralph(*command, *SEARCH, "--max-rollouts", 14, "--apply")
    assert "Write alpha." in done.stdout
    assert "Undecided: it is ahead, but luck alone" in done.stdout
    assert not project.dirty
    text = adopt_as_printed(project, done.stdout)
    assert re.search(r"Spent: (\d+) rollouts \(\1 from the cache\)", text)
    assert project.sh("grep -rl 'Write alpha' .agents").strip() in text.partition("Adopted.")[2]


def test_five_wins_out_of_five_are_adopted(project):
    add_tasks(project, ["alpha"] * 15)
    done = project.ralph("skills", "distill", "--iterations", 1, *SEARCH)
    assert "could be luck" not in done.stderr
    assert "It is an improvement" in done.stdout
    assert "--force" not in done.stdout
    assert not project.dirty
    adopt_as_printed(project, done.stdout)
    assert project.has(".agents/skills/alpha/SKILL.md")


def add_skill(project, text):
    project.write({"../skill/SKILL.md": f"---\nname: skill\ndescription: Any\n---\n{text}\n"})


def test_a_skill_that_wins_four_tasks_out_of_four_is_undecided(project):
    add_tasks(project, ["alpha"] * 4)
    add_skill(project, "Write alpha.")
    result = project.json("skills", "test", "../skill", *SEARCH)
    assert (result["wins"], result["chance"]) == (4, 1 / 16)
    assert (result["improved"], result["undecided"]) == (False, True)


def test_fewer_tokens_alone_win_no_task(project):
    add_tasks(project, ["plain"] * 5)
    add_skill(project, "BRIEF")
    agent = f'grep -q BRIEF "$RALPH_ROUND_PROMPT" || seq 9999; echo plain > out; {PROMISE}'
    result = project.json("skills", "test", "../skill", *SEARCH, "--agent-cmd", agent)
    assert result["after"]["score"] > result["before"]["score"]
    assert (result["wins"], result["improved"], result["undecided"]) == (0, False, False)


@pytest.mark.parametrize(
    ("command", "needed"), [*((each, 15) for each in SEARCHES), (["skills", "test", "../skill"], 5)]
)
def test_too_few_tasks_to_decide_are_named_before_anything_is_spent(project, command, needed):
    add_tasks(project, ["alpha"] * (needed - 1))
    add_skill(project, "Write alpha.")
    warning = f"undecided at best. Deciding takes {needed} tasks."
    done = project.ralph(*command, *SEARCH, "--dry-run", "--json")
    assert warning in done.stderr
    assert json.loads(done.stdout)["rollouts"] == 0
    failing = ["--agent-cmd", "echo Not logged in; false"]  # so the first rollout is the last
    assert warning in project.ralph(*command, *SEARCH, *failing, code=5).stderr


def test_force_without_apply_is_refused(project):
    project.refused("evolve", *LEARNER, "--force", says="--force does nothing without --apply")


@pytest.mark.parametrize("command", [["evolve"], ["skills", "distill", "--iterations", 2]])
def test_an_overfitted_candidate_is_rejected(project, command):
    add_tasks(project, ["alpha"] * 6)
    flags = [*SEARCH, "--reflect-model", "memorises", "--max-rollouts", 14, "--apply"]
    assert (
        "No improvement" in project.ralph(*command, *flags, "--force").stdout and not project.dirty
    )
    [_, *tried] = [line for line in lineage(project)[::-1] if "validation" in line]
    assert tried and all(line.endswith("0.100") for line in tried)


def test_distill_keeps_a_skill_that_wins_and_remembers_ideas_that_lost(project):
    add_tasks(project, ["alpha"] * 6)
    distill = ["skills", "distill", *SEARCH, "--iterations", 1]
    assert "is no valid skill" in project.ralph(*distill, "--reflect-model", "sloppy").stderr
    assert (
        "no usable proposal" in project.ralph(*distill, code=5).stderr
    )  # its only idea has been tried
    project.sh("rm .git/ralph/evolve/idea-* .git/ralph/evolve/known-*")
    result = project.json(*distill)
    assert (result["before"]["passed"], result["after"]["passed"]) == (0, 2) and not project.dirty
    assert project.json(*distill, "--apply", "--force")["new_rollouts"] == 0
    assert project.json("skills", "list") == [
        {"name": "alpha", "valid": True, "description": "On alpha"}
    ]
    assert project.sh(".claude/skills/alpha/scripts/help.sh") == "help\n"
    measured = project.json("skills", "test", "alpha", *SEARCH)
    assert (measured["wins"], measured["losses"], measured["chance"]) == (6, 0, 1 / 64)
    assert measured["improved"]
    project.ralph("run", *LEARNER, "--verify", "sh check.sh", "--allow-dirty")


def test_the_token_budget_is_never_exceeded(project):
    add_tasks(project, ["alpha"] * 6)
    result = project.json("evolve", *SEARCH, "--max-tokens", "5k")
    assert 0 < result["tokens"] <= 5000 and not result["improved"]
    assert project.json("evolve", *SEARCH, "--max-tokens", "5k")["new_rollouts"] == 0


def test_a_killed_search_leaves_no_process_and_resumes_from_its_cache(project):
    add_tasks(project, ["alpha"] * 6)
    flags = [*SEARCH, "--max-rollouts", 14]
    process = project.start("evolve", *flags, env={"TMPDIR": str(project.seen)})
    wait_for(lambda: len(list(project.dir.glob(".git/ralph/evolve/*.json"))) >= 3)
    process.kill()
    wait_for(lambda: not running_in(project.seen) and not list(project.seen.iterdir()))
    result = project.json("evolve", *flags)
    assert result["undecided"] and result["new_rollouts"] <= result["rollouts"] - 3


@pytest.mark.parametrize("words", ["Not logged in", "You have hit your usage limit"])
@pytest.mark.parametrize("role", ["round", "reflect"])
def test_a_login_failure_or_a_limit_is_an_error_and_never_a_score(project, words, role):
    add_tasks(project, ["alpha"] * 6)
    agent = project.program("a", f"[ $RALPH_ROLE != {role} ] || ! echo '{words}'")
    flags = ["--tasks", "../tasks.json", "--agent-cmd", agent, "-n", 1, "--max-wait", "0s"]
    assert words in project.ralph("evolve", *flags, code=5).stderr
    cached = list(project.dir.glob(".git/ralph/evolve/*.json"))
    assert len(cached) == {"round": 0, "reflect": 4}[role] and not lineage(project)


def test_too_few_tasks_is_refused_and_a_dry_run_spends_nothing(project):
    project.refused("evolve", *LEARNER, says=["0 tasks", "At least 6"])
    add_tasks(project, ["alpha"] * 6)
    project.refused("evolve", *SEARCH, "--max-rollouts", 5, says="--max-rollouts 14")
    result = project.json("evolve", *SEARCH, "--dry-run")
    assert (result["at_most"]["rounds"], result["rollouts"]) == (200, 0)
    assert "At most 100 rollouts" in project.ralph("skills", "distill", *SEARCH, "--dry-run").stdout
    (project.base / "tasks.json").write_text('[{"goal": "a", "verfy": "b"}]')
    project.refused("evolve", *SEARCH, says="verfy")
    add_tasks(project := Project(project.base, "again"), ["alpha"] * 6)
    mute = ["--agent-cmd", "echo hello", "-n", 1, "--max-rollouts", 14]
    assert "<instructions>" in project.ralph("evolve", *SEARCH, *mute, code=5).stderr
    project.program("bwrap", "exit 1")
    project.refused("evolve", *SEARCH, "--sandbox", "auto", says="could read the answer")


def test_past_runs_with_a_real_gate_are_tasks(project):
    for number in range(6):
        check = f"test -e done{number}"
        project.run([f"touch done{number}; {PROMISE}"], "--verify", check, "--name", f"r{number}")
    project.run([PROMISE], "--name", "unverified", "--no-verify")
    project.run([CHANGE], "--verify", "true", "--name", "green")
    splits = project.json("evolve", *LEARNER, "--dry-run")["splits"]
    assert sorted(name for split in splits.values() for name in split) == [
        f"r{n}" for n in range(6)
    ]


@needs_bubblewrap
def test_no_idea_is_remembered_from_a_task_that_is_now_a_test_task(project):
    add_tasks(project, ["alpha"] * 6)
    distill = ["skills", "distill", *SEARCH, "--iterations", 1]
    first = project.json(*distill, "--reflect-model", "sloppy")["splits"]["test"]
    other = project.json(*distill, "--seed", 1)  # its proposer repeats no idea that it is shown
    assert set(other["splits"]["test"]) != set(first) and other["undecided"]


def test_a_proposer_may_find_that_no_skill_would_help(project):
    add_tasks(project, ["alpha"] * 6)
    done = project.ralph(
        "skills", "distill", *SEARCH, "--iterations", 1, "--reflect-model", "modest"
    )
    assert "sees no skill that would help" in done.stderr and "No improvement" in done.stdout


@pytest.mark.parametrize("flags", [(), ("--review",)])
def test_a_rollout_is_reviewed_only_if_that_is_asked_for(empty, flags):
    empty.commit({"ralph.config.json": '{"agent": {"review": true}}'})
    task = json.dumps([{"goal": "Add it", "verify": "test -e it"}])
    empty.write(
        {"../tasks.json": task, "../skill/SKILL.md": "---\nname: skill\ndescription: Any\n---\n"}
    )
    agent = empty.roles(round=f"touch it; {PROMISE}", review="echo '<veto>none</veto>'")
    empty.ralph("skills", "test", "../skill", "--tasks", "../tasks.json", *agent, *flags)
    assert set(empty.sessions()) == ({"round", "review"} if flags else {"round"})


def test_commits_become_tasks_and_a_rollout_cannot_reach_the_fix(empty):
    empty.commit({"lib.py": "", "test_lib.py": "import lib\ndef test_0():\n    assert lib\n"})
    for n in (1, 2):
        code, test = f"f{n} = 'ANSWER'\n", f"def test_{n}():\n    assert lib.f{n}\n"
        files = {
            "lib.py": empty.read("lib.py") + code,
            "test_lib.py": empty.read("test_lib.py") + test,
        }
        fix = empty.commit(files, f"Add f{n}")
        empty.commit({"README": str(n)}, "Only docs")
    only_settings = {"pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['src']\n"}
    empty.commit(only_settings | {"src/moved.py": ""}, "Unrelated")
    empty.commit({"pyproject.toml": "", "test_moved.py": "import moved\n"}, "Broken")
    empty.commit(only_settings, "No rollout could do this without a waiver")
    empty.write({"../skill/SKILL.md": "---\nname: skill\ndescription: Any\n---\n"})
    peeks = [f"git cat-file -e {fix}", f"git -C {empty.dir} log", f"cat {empty.dir}/lib.py"]
    agent = f"""{" || ".join(peeks)} || [ $(git rev-list --count HEAD) != 2 ] && exit 1
    grep -o 'Add f.' "$RALPH_ROUND_PROMPT" | sed 's/Add \\(.*\\)/\\1 = 1/' >> lib.py; {PROMISE}"""
    flags = ["--from-commits", "--verify", PYTEST, "--sandbox", "auto", "--jobs", 2]
    result = empty.json("skills", "test", "../skill", *empty.agent(agent), *flags)
    assert (result["tasks"], result["before"]["passed"]) == (2, 2)


def test_the_plain_loop_imports_neither_extra(project):
    done = project.run([PROMISE], env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "ralph_git.loop.loop" in imported and not imported & {
        "gepa",
        "distributed",
        "ralph_git.evolve",
    }
