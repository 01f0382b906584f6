"""What a remote or the forge receives has no secret, and no commit that was not asked for."""

import json
import random
import string

import pytest
from harness import (
    CHANGE,
    PROMISE,
    PYTEST,
    TICK,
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

    sent = project.objects("../hub") + json.dumps(github.pull)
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
    assert "UNANNOUNCED" not in project.objects("../hub")
    assert "HIDDEN" not in project.objects("../hub")
    project.ralph("push", "--run", "old")
    assert clone(project).log("--run", "old")[0]["decision"] == "- next: HIDDEN"


def test_a_round_that_was_rolled_back_is_not_sent_unasked(project, hub):
    project.run(["echo PRIVATE > diary"], "-n", 1, code=1)
    project.ralph("rollback", 0)
    project.run([CHANGE], "--resume", "-n", 2)
    project.sh("git push -q origin main")
    assert "lacks its round 1" in project.ralph("push", code=2).stdout
    assert "PRIVATE" not in project.objects("../hub")


def test_a_rebased_run_is_sent_with_the_notes_on_its_new_commits(project, hub):
    project.run([f"echo '<decision>- next: KEPT</decision>'; {CHANGE}"])
    project.sh("git clone -q ../hub ../x; cd ../x; git commit -qm new --allow-empty; git push -q")
    project.sh("git pull -q --rebase origin main; git push -q origin main; ralph push")
    assert "KEPT" in clone(project).git("log", "-1")


def test_a_commit_with_a_secret_that_a_round_builds_on_is_not_pushed(project, hub):
    commit = f"echo {TOKEN} > key; git add -A; git commit -qm a"
    as_person = "GIT_COMMITTER_NAME=Test git commit -qm mine --allow-empty"
    project.run([f"{commit}; {as_person}; {CHANGE}"], "--name", "a")
    project.refused("push", "--run", "a", says=["key holds a secret", "ralph squash"])


def test_a_squash_does_not_carry_a_secret_that_the_run_has_committed(project):
    commit = f"echo {TOKEN} > key; git add -A; git commit -qm a"
    as_person = "GIT_COMMITTER_NAME=Test git commit -qm mine --allow-empty"
    project.run([f"{commit}; {as_person}; {CHANGE}"], "--worktree")
    project.refused("squash", says=["is not squashed", "key holds a secret"])


def test_a_file_that_was_amended_away_or_discarded_is_not_sent_unasked(project, hub):
    project.run([f"echo PRIVATE > dump; {CHANGE}"], "--name", "amended")
    project.sh("git rm -q dump; git commit -q --amend --no-edit")
    rounds = ["echo PRIVATE > bad", f"touch good; {PROMISE}"]
    project.run(rounds, "--name", "discarded", "--new", "--ratchet", "--verify", "test ! -e bad")
    project.sh("git push -q origin main")
    text = project.ralph("push", code=2).stdout
    assert "amended stays here" in text and "discarded stays here" in text
    assert "PRIVATE" not in project.objects("../hub")


def test_the_commands_of_an_ignored_config_are_not_sent(project, hub):
    project.commit({".gitignore": "ralph.config.json\n"})
    project.write({"ralph.config.json": '{"execution": {"setup": ": PRIVATE"}}'})
    project.run([CHANGE])
    project.sh("git push -q origin main; ralph push")
    assert "PRIVATE" not in project.objects("../hub")


def test_a_fetched_run_names_the_ignored_plan_that_it_needs(project, hub):
    project.commit({".gitignore": "PRD.md\n"})
    project.write({"PRD.md": plan("a", "b")})
    project.run([f"{TICK}; {PROMISE}"], "-n", 1, code=1)
    project.sh("git push -q origin main; ralph push")
    resume = ["run", "--resume", "-n", 2, "--agent-cmd", "true"]
    clone(project).refused(*resume, says=["PRD.md, which no commit has", "Copy it"])
