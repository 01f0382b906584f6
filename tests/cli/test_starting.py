"""init, settings, goals and templates, and all that is refused before a run begins."""

import json
import os
import pty
import subprocess

import pytest
from harness import BIN, PROMISE, WORK, Project

DESIGN_CONFIG = """{
  "loop": {"maxRounds": 20, "stabilityThreshold": 0.87, "checkpointInterval": 3},
  "memory": {"enableDecisionLog": true, "maxArchiveSize": 200, "archiveCompress": true},
  "context": {"injectAt": "before_user", "maxContextChunk": 6000},
  "execution": {"autoApply": false, "verifyFiles": true,
                "dangerousCommands": ["rm -rf", "git push --force"]}
}"""
ANY = ["--agent-cmd", "true"]


def test_init_creates_the_files_and_proposes_the_check(calc):
    calc.git("rm", "-q", "PROMPT.md")
    calc.commit({".gitignore": "build"})
    calc.ralph("init", "--project-dir", calc.dir, "--agent", "codex", cwd=calc.base)
    config = json.loads(calc.read("ralph.config.json"))
    assert config.pop("gate") == {"verify": ["python3 -m pytest -q"]}
    assert config.pop("agent") == {"name": "codex"}
    assert config == json.loads(DESIGN_CONFIG)
    assert calc.read(".gitignore") == "build\n.ralph/\n"
    assert calc.has(".ralph") and calc.has("PRD.md")


def test_init_overwrites_nothing(project):
    project.ralph("init")
    project.write({"ralph.config.json": "{}", "PRD.md": "- [ ] mine"})
    before = project.state()
    project.ralph("init")
    assert project.state() == before
    assert project.read("PROMPT.md") == "Make it work.\n"


def test_a_placeholder_goal_is_refused_and_a_placeholder_plan_is_ignored(empty):
    empty.ralph("init")
    empty.refused("run", *ANY, says=["PROMPT.md, line 3", "placeholder"])
    goal = empty.read("PROMPT.md").split("\n")
    empty.write({"PROMPT.md": "\n".join([*goal[:2], "Say hello.", *goal[3:]])})
    empty.run([PROMISE], "--no-verify")
    assert "Say hello." in empty.prompt(1)
    assert "PRD.md" not in empty.prompt(1) and "todo export" not in empty.prompt(1)


def test_init_names_no_check_while_the_tests_cannot_run(empty):
    empty.write({"package.json": '{"scripts": {"test": "absent", "lint": "test -e ."}}'})
    assert "each run will look for the checks" in empty.ralph("init").stdout
    assert json.loads(empty.read("ralph.config.json"))["gate"]["verify"] == []


def test_a_run_finds_the_check_and_says_so(calc):
    assert "using: python3 -m pytest -q" in calc.run([PROMISE], "-n", 1, code=1).text
    assert calc.why_not_done().endswith("exit 1, 1 failing")
    assert "unverified" in calc.run([PROMISE], "--no-verify").text


def test_flag_beats_environment_beats_config(project):
    def cap(*flags, **env):
        return project.ralph("run", *ANY, "--dry-run", *flags, env=env).stdout.split()[7]

    assert cap() == "20"
    project.write({"ralph.config.json": '{"loop": {"maxRounds": "1k"}}'})
    assert cap() == "1000"
    assert cap(MAX_ITER="7") == "7"
    assert cap(MAX_ITER="7", RALPH_MAX_ITERATIONS="6") == "6"
    assert cap("-n", "5", RALPH_MAX_ITERATIONS="6") == "5"


def test_an_agent_flag_overrides_the_configs_other_kind_of_agent(project):
    project.write({"ralph.config.json": '{"agent": {"name": "gemini"}}'})
    project.run([PROMISE])


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ('{"loop": {"maxRound": 3}}', ['"loop.maxRound"', '"loop.maxRounds"']),
        ('{"maxRounds": 3}', ['"loop.maxRounds"']),
        ('{"Loop": {"MaxRounds": 3}}', ['"loop.maxRounds"']),
        ('{"loop": {\n\n"maxRounds": 3,}}', ["ralph.config.json, line 3"]),
        ('{"loop": {"maxRounds": 0}}', ["loop.maxRounds", "more than 0"]),
        ('{"loop": {"maxRounds": true}}', ["loop.maxRounds"]),
        ('{"loop": {}, "loop": {}}', ["twice"]),
        ('{"loop": 3}', ["section"]),
        ('{"context": {"injectAt": "top"}}', ["before_user, after_user, system"]),
        ('{"budget": {"roundTimeout": "soon"}}', ["90s"]),
        ("[]", ["no object"]),
        ("{}".encode("utf-16"), ["UTF-8"]),
    ],
)
def test_a_broken_config_is_refused(project, config, says):
    project.write({"ralph.config.json": config})
    project.refused("run", *ANY, says=says)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["-n", "0", *ANY], "--max-iterations"),
        (["  ", *ANY], "goal is empty"),
        (["--prompt-file", "nope.md", *ANY], "nope.md"),
        (["--prd", "nope.json", *ANY], "nope.json"),
        (["--name", "a b", *ANY], "cannot name a run"),
        (["--metric", "echo 1", *ANY], "--target"),
        (["--metric", "echo 1", "--target", "5", *ANY], "'>=0.95'"),
        (["--min-iterations", "30", *ANY], "never be done"),
        (["--no-promise", *ANY], "nothing to go by"),
        (["--verify", "true", "--no-verify", *ANY], "conflict"),
        (["--resume", *ANY], "no run yet"),
        (["--agent-cmd", "no-such-agent -p"], "no-such-agent was not found"),
        (["--verify", "no-such-check -q", *ANY], "no-such-check is missing"),
        (["--verify", "false", "--verify", "sh gone.sh", *ANY], "gone.sh is missing"),
        (["--verify", "python -m no_such_module", *ANY], "no_such_module is missing"),
    ],
)
def test_bad_requests_are_refused(project, arguments, says):
    project.refused("run", *arguments, says=says)


def test_a_missing_agent_is_refused_with_how_to_install_one(project):
    only = project.base / "only-git"
    only.mkdir()
    (only / "git").symlink_to(project.bin / "git")
    project.refused("run", says="npm install -g @anthropic-ai/claude-code", env={"PATH": str(only)})


def test_a_check_may_call_what_is_yet_to_be_written(project):
    project.commit({"check.sh": "./tool\n"})
    project.run([f"echo true > tool; chmod +x tool; {PROMISE}"], "--verify", "sh check.sh")


@pytest.mark.parametrize(
    ("goal", "says"),
    [("", "empty"), ("\ufeff \r\n", "empty"), (b"fine\ncaf\xe9", "PROMPT.md, line 2: not UTF-8")],
)
def test_an_unusable_goal_is_refused(project, goal, says):
    project.write({"PROMPT.md": goal})
    project.refused("run", *ANY, says=says)


def test_a_missing_goal_or_repository_is_refused(empty, tmp_path):
    empty.refused("run", *ANY, says=["no goal", "ralph init"])
    plain = Project(tmp_path, "plain", init=False)
    assert "git init" in plain.ralph("run", "goal", *ANY, code=2).stderr
    assert not list(plain.dir.iterdir())


def test_a_dirty_tree_is_refused_with_the_ways_out(project):
    project.write({"app.txt": "edited", "new.txt": ""})
    project.refused("run", *ANY, says=["app.txt, new.txt", "--allow-dirty", "--worktree"])
    project.run([PROMISE], "--allow-dirty")
    assert project.git("show", "HEAD^:app.txt") == "edited"


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"n\n", 2)])
def test_on_a_terminal_a_dirty_tree_is_asked_about(project, answer, code):
    project.write({"new.txt": ""})
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    argv = [BIN / "ralph", "run", *project.agent(PROMISE)]
    options = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.DEVNULL}
    assert subprocess.run(argv, cwd=project.dir, env=project.env, **options).returncode == code
    assert ("new.txt" in project.tracked()) == (code == 0)


def test_uncommitted_goal_plan_and_config_go_into_round_0(project):
    files = {"PROMPT.md": "New.", "PRD.md": "- [x] a", "ralph.config.json": DESIGN_CONFIG}
    project.write(files | {".gitignore": "*.log\n"})
    project.run([PROMISE], "--no-verify")
    assert project.tracked("HEAD^") == {*files, ".gitignore", "app.txt"}
    assert not project.dirty


def test_dry_run_prints_prompt_and_command_and_changes_nothing(project):
    project.program("claude", "touch ran")
    project.write({"PRD.md": "- [ ] First thing"})
    before = project.state()
    text = project.ralph("run", "--dry-run", "--model", "sonnet", "--", "--effort", "low").stdout
    assert "Make it work." in text and "Next task: First thing" in text
    assert "claude -p" in text and "--model sonnet --effort low" in text
    assert project.state() == before


def test_arguments_after_the_dashes_reach_the_agent_as_they_are(project):
    project.ralph("run", "-n", 1, "--agent-cmd", "printf '[%s]' >got", "--", "a b", "$(x)", code=1)
    assert project.read("got") == "[a b][$(x)]"


def test_a_taken_name_gets_a_suffix(project):
    names = [project.json("run", *project.agent(PROMISE), "--name", "job")["run"] for _ in "ab"]
    assert names == ["job", "job-2"]
    project.refused("status", "--run", "jbo", says="nearest is job")


def test_a_goal_argument_ignores_the_plan(project):
    project.commit({"PRD.md": "- [ ] open"})
    project.run([PROMISE], "Something else")
    assert "Make it work" not in project.prompt(1)


def test_jinja_goal_and_plan_are_rendered(empty):
    empty.commit({"PROMPT.md.j2": "Port {{ what }}.", "PRD.md.j2": "- [ ] Move {{ what }}"})
    empty.refused("run", *ANY, says=["'what' is undefined", "--var"])
    empty.run([f"echo '- [x] Move a=b' > PRD.md; {PROMISE}"], "--var", "what=a=b", code=6)
    assert "Port a=b." in empty.prompt(1) and "Next task: Move a=b" in empty.prompt(1)


def test_jinja_is_sandboxed(empty):
    empty.commit({"PROMPT.md.j2": "{{ ''.__class__.__mro__ }}"})
    empty.refused("run", *ANY, says="unsafe")


def test_a_template_replaces_the_round_template(project):
    project.write({"t.j2": "{{ goal }} {{ nope }}"})
    project.refused("run", *ANY, "--template", "t.j2", says="'nope' is undefined")
    project.write({"t.j2": "{{ who }} in round {{ round }}: {{ goal }}"})
    project.run([WORK], "--template", "t.j2", "--var", "who=me", "-n", 1, code=1)
    assert project.prompt(1) == "me in round 1: Make it work.\n"


def test_a_virtual_environment_without_pytest_runs_unittest(project):
    test = "from unittest import TestCase\nclass T(TestCase):\n    def test_a(self): pass\n"
    project.commit({".gitignore": ".venv", "test_a.py": test})
    project.sh("python -m venv --without-pip .venv")
    project.ralph("init")
    assert '".venv/bin/python -m unittest"' in project.read("ralph.config.json")


def test_no_promise_with_a_plan_without_tasks_is_refused(project):
    project.commit({"PRD.md": "Be fast."})
    project.refused("run", "--agent-cmd", "true", "--no-promise", says="nothing to go by")


def test_likely_mistakes_are_pointed_out_at_the_start(project):
    project.commit({"PRD.md": "- [ ] open"})
    text = project.run([PROMISE], "goal.md").stdout
    for hint in ("--prd PRD.md", "--prompt-file goal.md"):
        assert hint in text
