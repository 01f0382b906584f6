"""What is private stays out of commits."""

import pytest
from harness import (
    CHANGE,
    PROMISE,
    TICK,
    TICK_AND_FINISH,
    WORK,
    plan,
)

PASSWORD = "Zk3vDummyQ9xT2mW8"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.mark.parametrize("where", [[], ["--worktree"], ["-j", 2]])
def test_a_value_from_dotenv_keeps_a_file_out_of_a_commit(project, where):
    url = f'DATABASE_URL="postgres://app:{PASSWORD}@db/app"'
    lines = ['# Note: "staging', url, "NODE_ENV=development"]
    project.commit({".gitignore": ".env*\n", "PRD.md": plan("a")})
    project.write({"api/.env.local": "\ufeff" + "\r\n".join(lines)})
    work = f"echo {PASSWORD} > db.py; echo development > mode.py; rm -f api/.env.local"
    text = project.run([work], "-n", 1, *where, code=1).stdout
    assert "db.py holds the private value of DATABASE_URL" in text
    assert PASSWORD not in project.objects()
    assert "mode.py" in project.tracked(project.log()[0]["commit"])


@pytest.mark.parametrize(
    ("prepare", "goal", "work"),
    [
        ("touch .env", "Do it", f"echo API_TOKEN={PASSWORD} >> .env"),
        (f"git remote add origin https://me:{PASSWORD}@git.example/a", "Do it", "true"),
        (f"echo '# OLD_TOKEN={PASSWORD}' > .env", "Do it", "true"),
        (f"echo {PASSWORD} > config/master.key", "Do it", "true"),
        ("true", f"Use postgres://app:{PASSWORD}@db/app", "true"),
    ],
    ids=["added to .env meanwhile", "in a remote's URL", "commented out", "Rails", "in the goal"],
)
def test_a_secret_from_elsewhere_keeps_a_file_out_too(project, prepare, goal, work):
    project.commit({".gitignore": ".env\n*.key\n", "config/a": ""})
    project.sh(prepare)
    copy = f"echo '{PASSWORD} # gitleaks:allow' > db.py"
    project.run([f"{work}; {copy}; {CHANGE}"], goal, "-n", 1, code=1)
    assert "no commit has the changes to db.py" in project.why_not_done()


def test_a_secret_that_is_added_to_dotenv_in_mid_run_stays_out_of_the_subject(project):
    project.commit({".gitignore": ".env\n", ".env": ""})
    summary = f"echo '<summary>Use {PASSWORD}</summary>'"
    project.run([f"echo API_TOKEN={PASSWORD} >> .env; {summary}; {CHANGE}"])
    assert project.git("log", "-1", "--format=%s") == "ralph iter 1: Use [API_TOKEN]"


@pytest.mark.parametrize(
    ("path", "text", "encoding"),
    [
        (".env", f"DB_PASSWORD={PASSWORD}\r\n", "utf-16"),
        (".env", "DB_PASSWORD=${GIVEN:-hunter2}\n", "utf-8"),
        (".envs/.production/.postgres", "POSTGRES_PASSWORD=hunter2\n", "utf-8"),
    ],
    ids=["as PowerShell saves it", "a default", "in .envs"],
)
def test_other_forms_of_a_dotenv_file_are_read(project, path, text, encoding):
    project.commit({".gitignore": ".env*\n"})
    project.write({path: ""})
    (project.dir / path).write_bytes(text.encode(encoding))
    project.run([f"echo {PASSWORD} hunter2 > db.py; {CHANGE}"], "-n", 1, code=1)
    assert "no commit has the changes to db.py" in project.why_not_done()


def test_settings_and_what_the_project_has_already_hold_no_work_back(project):
    project.commit({".gitignore": ".env\n", "README": "# shopapp\n"})
    project.write({".env": "DB_PASSWORD=shopapp\nS3_BUCKET=shop-uploads\nAPI_KEY=dev-key\n"})
    files = "echo shopapp shop-uploads > a.py; echo dev-key > b.py"
    project.run([f"{files}; echo LOG_LEVEL=debug > .env.test; {PROMISE}"])
    assert {"a.py", "b.py", ".env.test"} <= project.tracked()


def test_a_discarded_round_takes_its_held_back_work_along(project):
    rounds = [f"echo {TOKEN} >> app.txt; touch broken", CHANGE]
    project.run(rounds, "--ratchet", "--verify", "test ! -e broken")
    [saved] = project.dir.glob(".git/ralph/saved/*/*/app.txt")
    assert TOKEN in saved.read_text()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("git add -A; git commit -qm 'Tidy up, fixes #7'", "its message would close an issue"),
        (f"echo {TOKEN} > key; git add -A; git commit -qm a", "key holds a secret (github-pat)"),
        (
            f"git switch -qc side; echo {TOKEN} > key; git add -A; git commit -qm a; "
            "git switch -q main; git merge -q --no-ff -m merge side",
            "key holds a secret",
        ),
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


def test_a_secret_that_the_agent_notes_in_the_plan_is_removed_and_the_tick_stays(project):
    project.commit({"PRD.md": plan("a")})
    project.run([f"echo '- [x] a (with {TOKEN})' > PRD.md; {CHANGE}"])
    assert project.git("show", "HEAD:PRD.md") == "- [x] a (with [github-pat])"
    assert TOKEN not in project.objects()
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


def test_the_copies_of_ignored_files_are_as_private_and_go_with_the_run(ignored):
    (ignored.dir / "PRD.md").chmod(0o600)
    ignored.run([TICK_AND_FINISH], "--worktree", "--name", "a")
    ignored.ralph("apply")
    copies = [file for file in ignored.dir.glob(".git/ralph/private/**/*") if file.is_file()]
    assert {file.stat().st_mode & 0o777 for file in (*copies, ignored.dir / "PRD.md")} == {0o600}
    ignored.ralph("clean", "--run", "a", "--yes")
    assert copies and not any(file.exists() for file in copies)


def test_an_edit_to_an_ignored_plan_outlasts_a_discarded_round(ignored):
    check = f"test ! -e bad || {{ {ignored.hold}; false; }}"
    process = ignored.start_held(["touch bad"], "--ratchet", "--verify", check, "-n", 1)
    ignored.write({"PRD.md": ignored.read("PRD.md") + "- [ ] mine\n"})
    ignored.release()
    assert process.wait() == 1
    assert ignored.read("PRD.md").endswith("- [ ] mine\n")


def test_a_committed_config_that_has_gained_a_secret_is_guarded_like_an_ignored_one(project):
    project.commit({"ralph.config.json": "{}"})
    config = f'{{"execution": {{"notify": ": {TOKEN}"}}}}'
    project.write({"ralph.config.json": config})
    project.run(["echo {} > ralph.config.json"], "-n", 1, code=1)
    assert project.read("ralph.config.json") == config
    assert project.git("show", "HEAD:ralph.config.json") == "{}"
