"""What is private stays out of commits, and out of all that a remote or the forge receives."""

import json
import random
import string

import pytest
from harness import (
    CHANGE,
    PROMISE,
    PYTEST,
    TICK,
    TICK_AND_FINISH,
    WORK,
    Project,
    explain,
    needs,
    plan,
)

PASSWORD = "Zk3vDummyQ9xT2mW8"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PLACES = [
    *("goal", "plan", "tick", "feedback", "check", "agent", "notify", "setup", "output", "test id"),
    *("summary", "decision", "reason", "note"),
]


def objects_in(project, directory="."):
    return project.git("-C", directory, "cat-file", "--batch-all-objects", "--batch")


def make_secret(generator, kind):
    """Return the secret, the text in which people write it, and any line for .env."""
    secret = "".join(generator.choices(string.ascii_letters + string.digits, k=36))
    if kind == "token":
        return secret, f"ghp_{secret}", ""
    if kind == "url":
        return secret, f"postgres://app:{secret}@db.example/app", ""
    name = generator.choice(["DB_PASSWORD", "export STRIPE_KEY", "TENANT"])
    return secret, secret, f'{name}="{secret}"\n'


@needs("gh")
@pytest.mark.parametrize("seed", range(6))
def test_no_planted_secret_and_no_local_path_reaches_the_remote_or_the_forge(project, github, seed):
    generator, kinds = random.Random(seed), ["token", "url", ".env"]
    made = {place: make_secret(generator, kinds[(n + seed) % 3]) for n, place in enumerate(PLACES)}
    # Only what can be told from code keeps a file out of a commit, and the plan is committed.
    made |= {p: make_secret(generator, kinds[seed % 2 * 2]) for p in ("plan", "tick")}
    # The padding moves a secret across the places at which lines are shortened.
    text = {p: f"{'x' * generator.randrange(90)} {made[p][1]} {project.dir}/a" for p in PLACES}
    test = "import pytest\n@pytest.mark.parametrize('key', [open('ids').read()])\n"
    test += "def test_a(key):\n    assert not key\n"
    project.commit({".gitignore": ".env\nids\n", "test_a.py": test, "PRD.md": plan("a")})
    project.sh("git push -q origin main")
    project.write({".env": "".join(line for *_, line in made.values()), "ids": text["test id"]})
    project.write({"PRD.md": f"{plan('a')}\nUse {made['plan'][1]}\n"})
    project.ralph("feedback", text["feedback"])
    message = f"<summary>{text['summary']}</summary>\n<decision>- constraint: {text['decision']}"
    (project.seen / "message").write_text(f"{message}</decision>\n")
    work = f"{WORK}; echo '- [x] a ({made['tick'][1]})' > tick; sed -i -e '1r tick' -e 1d PRD.md"
    work += (
        f"; rm tick; cat {project.seen}/message; {explain('test_a.py::test_a: ' + text['reason'])}"
    )
    agent = project.agent(f"{WORK}; touch noisy", f"rm noisy; {work}; {PROMISE}")
    agent[1] += f" '{text['agent']}'"
    (project.seen / "output").write_text(text["output"])
    checks = [f": '{text['check']}'; {PYTEST}", f"! test -e noisy || ! cat {project.seen}/output"]
    flags = ["--verify", checks[1], "--verify", checks[0], "--setup", f": '{text['setup']}'"]
    flags += ["--notify", f"cat > {project.seen}/notified # {text['notify']}"]
    project.ralph("run", text["goal"], "--prd", "PRD.md", *agent, *flags, "--pr", code=6)
    project.git("notes", "--ref", "ralph", "append", "-m", text["note"])
    project.ralph("push")
    project.ralph("squash", "--branch", "squashed")
    project.ralph("report", "--html", project.seen / "page")
    project.git("push", "-q", "origin", "squashed")

    sent = objects_in(project, "../hub") + json.dumps(github.pull)
    sent += project.prompt("notified") + project.prompt("page") + project.ralph("report").stdout
    assert "ralph journal: round" in sent
    assert [place for place in PLACES if made[place][0][:8] in sent] == []
    assert str(project.dir) not in sent


@pytest.fixture
def hub(project):
    project.sh("git init -q --bare -b main ../hub; git remote add origin ../hub")
    project.sh("git push -q origin main")


def clone(project):
    project.git("clone", "-q", "--no-local", "../hub", "../theirs")
    other = Project(project.base, "theirs", init=False)
    other.ralph("fetch")
    return other


def test_a_fetched_run_is_read_whole_and_resumed_once_its_commands_are_given(calc):
    check = ["--verify", f"DB_PASSWORD={PASSWORD} {PYTEST}"]
    calc.sh("git init -q --bare -b main ../hub; git remote add origin ../hub")
    gut = "sed -i '/def test_neg/,$d' tests/test_calc.py"
    calc.run([gut], *check, "--notify", "touch ../notified", "-n", 1, "--name", "a", code=1)
    calc.sh("git push -q origin main; rm ../notified; ralph push")
    other = clone(calc)
    for command in (["show", 1], ["diff"], ["report"], ["report", "--html", "../page"], ["log"]):
        assert PASSWORD not in other.ralph(*command).stdout
    assert other.json("status")["tests"] == calc.json("status")["tests"]
    other.refused("run", "--resume", "-n", 3, says="--agent-cmd CMD --verify CMD")
    fix = f"sed -i 's/a - b + 1/a + b/' calc.py; {PROMISE}"
    other.run([fix], "--resume", "-n", 2, *check, code=6)
    assert [waiver["subject"] for waiver in other.json("status")["waivers"]] == [
        "tests/test_calc.py"
    ]
    assert not (calc.base / "notified").exists()

    other.sh("git push -q origin main; ralph push")
    assert "another run" not in calc.sh("git pull -q origin main; ralph fetch; ralph push")
    assert calc.json("status")["rounds"] == 2


def test_the_merge_of_a_fetched_run_is_not_checked_with_a_cleaned_command(project, hub):
    project.run([CHANGE], "--worktree", "--name", "a", "--verify", f"API_KEY={PASSWORD} true")
    project.ralph("push", "--run", "a")
    other = clone(project)
    other.commit({"later": ""})
    other.refused("apply", says=["without its --verify", "ralph.config.json"])
    other.commit({"ralph.config.json": '{"gate": {"verify": ["test -e work"]}}'})
    assert "pass  test -e work" in other.ralph("apply").stdout


def test_push_sends_only_the_runs_whose_commits_the_remote_has(project, hub):
    project.sh("git switch -qc private; echo UNANNOUNCED > product; git add -A; git commit -qm x")
    project.run([f"echo '<decision>- next: HIDDEN</decision>'; {CHANGE}"], "--name", "old")
    project.sh("git switch -q main; git branch -qD private")
    project.refused("push", says=["there is no run to push", "--run RUN"])
    project.run([CHANGE], "--name", "new")
    text = project.sh("git push -q origin main; ralph push")
    assert "old stays here, since origin lacks its commits" in text
    assert "UNANNOUNCED" not in objects_in(project, "../hub")
    assert "HIDDEN" not in objects_in(project, "../hub")
    project.ralph("push", "--run", "old")
    assert clone(project).log("--run", "old")[0]["decision"] == "- next: HIDDEN"


def test_a_round_that_was_rolled_back_is_not_sent_unasked(project, hub):
    project.run(["echo PRIVATE > diary"], "-n", 1, code=1)
    project.ralph("rollback", 0)
    project.run([CHANGE], "--resume", "-n", 2)
    project.sh("git push -q origin main")
    assert "lacks its round 1" in project.ralph("push", code=2).stdout
    assert "PRIVATE" not in objects_in(project, "../hub")


def test_a_rebased_run_is_sent_with_the_notes_on_its_new_commits(project, hub):
    project.run([f"echo '<decision>- next: KEPT</decision>'; {CHANGE}"])
    project.sh("git clone -q ../hub ../x; cd ../x; git commit -qm new --allow-empty; git push -q")
    project.sh("git pull -q --rebase origin main; git push -q origin main; ralph push")
    assert "KEPT" in clone(project).git("log", "-1")


@pytest.mark.parametrize("where", [[], ["--worktree"], ["-j", 2]])
def test_a_value_from_dotenv_keeps_a_file_out_of_a_commit(project, where):
    lines = [f"DATABASE_URL=postgres://app:{PASSWORD}@db/app", "NODE_ENV=development"]
    project.commit({".gitignore": ".env*\n", "PRD.md": plan("a")})
    project.write({"api/.env.local": "\ufeff" + "\r\n".join(lines)})
    work = f"echo {PASSWORD} > db.py; echo development > mode.py; rm -f api/.env.local"
    text = project.run([work], "-n", 1, *where, code=1).stdout
    assert "db.py holds the private value of DATABASE_URL" in text
    assert PASSWORD not in objects_in(project)
    assert "mode.py" in project.tracked(project.log()[0]["commit"])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("git add -A; git commit -qm 'Tidy up, fixes #7'", "its message would close an issue"),
        (f"echo {TOKEN} > key; git add -A; git commit -qm a", "key holds a secret (github-pat)"),
        ("git add -Af; git commit -qm a; git commit -qm b --allow-empty", "which git ignores"),
    ],
)
def test_an_agents_own_commit_that_must_not_stay_is_taken_back(project, script, cause):
    project.commit({".gitignore": "notes\n", "notes": "MINE"})
    text = project.run([f"{WORK}; {script}"], "-n", 1, code=1).stdout
    assert cause in text
    assert project.git("log", "--format=%s").count("\n") == 3
    assert project.tracked() == {".gitignore", "PROMPT.md", "app.txt", "file1.txt"}
    assert project.read("notes") == "MINE"


def test_an_ignored_file_that_the_agent_stages_is_not_committed(project):
    project.commit({".gitignore": "notes\n", "notes": "MINE"})
    project.run([f"git add -f notes; {CHANGE}"])
    assert "notes" not in project.tracked()


def test_a_commit_with_a_secret_that_a_round_builds_on_is_not_pushed(project, hub):
    commit = f"echo {TOKEN} > key; git add -A; git commit -qm a"
    as_person = "GIT_COMMITTER_NAME=Test git commit -qm mine --allow-empty"
    project.run([f"{commit}; {as_person}; {CHANGE}"], "--name", "a")
    project.refused("push", "--run", "a", says=["key holds a secret", "ralph squash"])


def test_a_secret_that_the_agent_notes_in_the_plan_is_removed_and_the_tick_stays(project):
    project.commit({"PRD.md": plan("a")})
    project.run([f"echo '- [x] a (with {TOKEN})' > PRD.md; {CHANGE}"])
    assert project.git("show", "HEAD:PRD.md") == "- [x] a (with [github-pat])"
    assert TOKEN not in objects_in(project)
    assert not project.dirty


@pytest.fixture
def ignored(project):
    """A goal, a plan and a config that git ignores, by a rule that is not committed either."""
    project.sh("git rm -q PROMPT.md; git commit -qm 'No goal'")
    config = '{"execution": {"notify": ": PRIVATE-HOOK"}}'
    files = {"PROMPT.md": "PRIVATE goal", "PRD.md": f"PRIVATE plan\n\n{plan('a', 'b')}"}
    project.write(files | {"ralph.config.json": config})
    project.write({".gitignore": "PROMPT.md\nPRD.md\nralph.config.json\n"})
    return project


@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_an_ignored_goal_plan_and_config_work_and_are_never_committed(ignored, where):
    assert ignored.json("run", *ignored.agent(f"{TICK}; {PROMISE}"), *where)["rounds"] == 2
    assert "Next task: b" in ignored.prompt(2)
    ignored.ralph("apply")
    assert "PRIVATE" not in ignored.git("log", "-p", "--no-notes", "--branches")
    assert ignored.read("PRD.md").count("[x]") == 2
    assert "uncommitted work" not in ignored.ralph("clean", "--older-than", "0s", "--yes").stdout


def test_tampering_with_them_is_undone_and_saved(ignored):
    work = f"{TICK}; sed -i '/] b/d' PRD.md; echo Easier > PROMPT.md; rm ralph.config.json"
    ignored.run([f"{work}; {PROMISE}"], "-n", 1, code=1)
    assert ignored.flags() == [["tamper"]]
    assert ignored.read("PRD.md").endswith("- [x] a\n- [ ] b\n")
    assert (ignored.read("PROMPT.md"), ignored.has("ralph.config.json")) == ("PRIVATE goal", True)
    [saved] = ignored.dir.glob(".git/ralph/saved/*/*/PROMPT.md")
    assert saved.read_text() == "Easier\n"


def test_a_rollback_opens_the_tasks_of_an_ignored_plan_again(ignored):
    ignored.run([TICK_AND_FINISH])
    ignored.ralph("rollback", 1)
    assert ignored.read("PRD.md").endswith("- [x] a\n- [ ] b\n")
    ignored.ralph("rollback", "--undo")
    assert ignored.read("PRD.md").count("[x]") == 2


@pytest.mark.parametrize("again", [[], ["--resume", "-n", 3]])
def test_a_new_work_tree_gets_the_ignored_plan_with_its_ticks(ignored, again):
    ignored.run([TICK_AND_FINISH], "--worktree", "--name", "a", "-n", 1, code=1)
    ignored.ralph("tasks", "--add", "c")
    [work_tree] = ignored.home.glob(".local/state/ralph-git/worktrees/*/a")
    ignored.git("worktree", "remove", "--force", work_tree)
    result = ignored.json("run", *ignored.agent(TICK_AND_FINISH), *(again or ["--worktree"]))
    assert result["tasks"]["done"] == 3
    assert [round["task"] for round in ignored.log()][-2:] == ["b", "c"]


def test_jobs_refuse_a_plan_that_no_commit_may_have(ignored):
    text = ignored.run([PROMISE], "-j", 2, code=2).stderr
    assert "no commit may have PRD.md" in text
    assert "git add --force PRD.md" in text
