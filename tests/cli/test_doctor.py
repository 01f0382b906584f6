"""`ralph doctor`, which tries agent and checks in the sandbox."""

import re
import shlex

import pytest
from harness import PROMISE, needs_bubblewrap

ON = ["--sandbox", "bwrap"]


def faults(project, *flags, code=2, **options):
    found = project.json("doctor", *flags, code=code, **options)
    return [f"{each['text']} {each['hint']}" for each in found if each["state"] == "fault"]


def test_doctor_gives_the_fix_for_each_problem(project):
    project.program("claude", "echo 9.9.9")
    assert "claude: 9.9.9" in project.ralph("doctor").stdout
    project.program("codex", "exit 1")
    project.program("bwrap", "echo no namespaces >&2; exit 1")
    project.write({"ralph.config.json": '{"loop": {"maxRound": 1}}', "PROMPT.md": ""})
    found = project.json("doctor", code=2)
    assert [f["subject"] for f in found if f["state"] == "fault"] == ["config", "goal", "codex"]
    assert all(f["hint"] for f in found if f["state"] != "ok")
    assert "no namespaces" in found[-1]["text"]
    assert "git init" in project.ralph("doctor", code=2, cwd=project.home).stdout


@needs_bubblewrap
@pytest.mark.parametrize(
    ("agent", "check", "fix"),
    [
        ("touch ~/.tool/state", "true", "--writable HOME/.tool"),
        (". ~/.aws/env", "true", "--writable HOME/.aws"),
        ("true", "python -c 'import os; os.mkdir(\"../home/.tool/x\")'", "--writable HOME/.tool"),
        ("true", "git config --global a.b c", "--writable HOME"),
        ("true", 'test -n "$GH_TOKEN"', "--pass-env GH_TOKEN"),
    ],
)
def test_it_names_the_flag_that_allows_what_the_sandbox_denies(project, agent, check, fix):
    project.sh("mkdir ~/.tool ~/.aws; touch ~/.aws/env")
    project.program("claude", f"{agent} && echo 1.0")
    flags, env = [*ON, "--verify", check], {"GH_TOKEN": "x"}
    [fault] = faults(project, *flags, env=env)
    named = re.search("To allow it.*: (--.*)", fault)[1]
    assert "fails in the sandbox" in fault and named == fix.replace("HOME", str(project.home))
    assert faults(project, *flags, *shlex.split(named), code=0, env=env) == []


@needs_bubblewrap
def test_a_failing_test_is_no_fault_and_what_a_check_changes_is_undone(calc):
    flags = [*ON, "--agent-cmd", "true", "--verify", "echo x >> calc.py; false"]
    assert "fine if it is the work to do" in calc.ralph("doctor", *flags).stdout and not calc.dirty
    assert "nosuch" in faults(calc, *ON, "--agent-cmd", "true", "--verify", "nosuch")[0]


def test_what_a_check_writes_does_not_reach_the_checkout(project):
    flags = ["--agent-cmd", "true", "--verify", "echo mine >> app.txt; touch new"]
    text = project.ralph("doctor", *flags).stdout
    assert "touch new` passes" in text
    assert not project.dirty


@needs_bubblewrap
def test_each_check_gets_the_whole_fix(project):
    project.sh("mkdir ~/.one ~/.two")
    flags = [*ON, "--agent-cmd", "true", "--writable", "~/.one"]
    found = faults(project, *flags, "--verify", "touch ~/.two/a", "--verify", "touch ~/.two/b")
    fix = f"--writable {project.home}/.two --writable {project.home}/.one"
    assert [each.endswith(fix) for each in found] == [True, True]


@needs_bubblewrap
def test_a_secret_is_named_though_a_directory_above_it_is_writable(project):
    project.sh("mkdir ~/.ssh; touch ~/.ssh/key")
    flags = [*ON, "--agent-cmd", "true", "--verify", "cat ~/.ssh/key", "--writable", "~"]
    assert f"The sandbox hides {project.home}/.ssh." in faults(project, *flags)[0]


@needs_bubblewrap
def test_it_names_what_a_dead_service_was_denied(project):
    project.sh("mkdir ~/.tool")
    flags = [*ON, "--agent-cmd", "true", "--verify", "true", "--service", "touch ~/.tool/x"]
    [fault] = faults(project, *flags)
    assert "died" in fault and f"--writable {project.home}/.tool" in fault


@needs_bubblewrap
def test_it_points_out_sandbox_settings_that_have_no_effect(project):
    flags = [*ON, "--agent-cmd", "true", "--hide", "~/typo", "--allow-host", "localhost"]
    text = project.ralph("doctor", *flags).stdout
    assert "/typo does not exist" in text and "--allow-host localhost:PORT" in text


def test_it_runs_no_check_beside_a_run(project):
    process = project.start_held([f"{project.hold}; {PROMISE}"])
    text = project.ralph("doctor", "--agent-cmd", "true", "--verify", "touch ran").stdout
    project.release()
    assert "while a run works here" in text and process.wait() == 0 and not project.has("ran")
