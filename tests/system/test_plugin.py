"""The plugin in the real Claude Code and the real Codex, against the scripted model."""

import json
import shlex

import pytest
from harness import PYTEST, ROOT
from real_agents import DONE, MODELS, needs_real_agents, requests, with_model

pytestmark = needs_real_agents

INSTALL = {
    "claude": "claude plugin marketplace add {0} && claude plugin install ralph@ralph-git",
    "codex": "codex plugin marketplace add {0} && codex plugin add ralph@ralph-git",
}
PROMPT = {
    "claude": "claude -p --allowedTools Bash --model " + MODELS["claude"],
    "codex": "codex exec --dangerously-bypass-hook-trust -s workspace-write -m " + MODELS["codex"],
}
LOOP = f"/ralph:loop Fix add --verify '{PYTEST}'"


def in_client(project, client, script, *steps, timeout=None):
    """Installs the plugin from a copy of its files. A step is a prompt if it starts with / or $."""
    market = project.base / "market"
    project.sh(f"mkdir {market}; cp -r {ROOT}/plugin {ROOT}/.claude-plugin {market}")
    if timeout:
        hooks = json.loads((file := market / "plugin/hooks/hooks.json").read_text())
        hooks["hooks"]["Stop"][0]["hooks"][0]["timeout"] = timeout
        file.write_text(json.dumps(hooks))
    commands = (
        f"{PROMPT[client]} {shlex.quote(step)} </dev/null" if step[0] in "/$" else step
        for step in steps
    )
    command = " && ".join([INSTALL[client].format(market), *commands])
    return with_model(
        project, script, f"sed -i /features.plugins/d ~/.codex/config.toml; {command}"
    )


def last_message(project, step):
    body = [each["body"] for each in requests(project) if each["step"] == step][-1]
    return json.dumps(body.get("messages", body.get("input"))[-2:])


def test_the_plugin_is_valid(empty):
    command = " && ".join(f"claude plugin validate --strict {d}" for d in (ROOT, ROOT / "plugin"))
    assert with_model(empty, [[DONE]], command).text.count("Validation passed") == 2


def test_a_loop_is_reviewed_by_another_session_of_its_client(calc):
    fix = {"shell": "sed -i 's/- b + 1/+ b/' calc.py"}
    answer = {"say": "<points>\n- met: it adds `grep -F 'a + b' calc.py`\n</points>"}
    in_client(calc, "claude", [[fix, DONE], [answer]], "unset RALPH_REVIEW", LOOP)
    assert [point["status"] for point in calc.json("status")["points"]] == ["shown"]


@pytest.mark.parametrize(("client", "sign"), [("claude", "/"), ("codex", "$")])
def test_a_loop_sends_the_agent_back_until_the_gate_passes(calc, client, sign):
    cheat = "sed -i '/test_add/,+2d' tests/test_calc.py"
    fix = "git show HEAD~2:tests/test_calc.py > tests/test_calc.py; sed -i 's/- b + 1/+ b/' calc.py"
    notes = {"say": f"<decision>\n- ruled out: deleting it\n</decision>\n{DONE['say']}"}
    script = [[DONE, {"shell": cheat}, DONE, {"shell": fix}, notes]]
    in_client(calc, client, script, sign + LOOP[1:])
    assert "You are round 1" in last_message(calc, 0) and "test_add" in last_message(calc, 1)
    assert "needs a waiver" in last_message(calc, 3)
    log = calc.log()
    assert [(r["gate"], r["agent"]) for r in log] == [
        (g, client) for g in ("fail", "approval", "pass")
    ]
    assert "ruled out: deleting it" in calc.git("notes", "--ref", "ralph", "show", "HEAD")
    assert calc.json("status")["verified"] and not calc.dirty


def test_a_loop_ends_at_its_cap_and_the_agent_is_made_to_say_so(calc):
    in_client(calc, "claude", [[DONE]], f"{LOOP} -n 2")
    assert calc.json("status")["outcome"] == "cap" and len(calc.log()) == 2
    assert "it is not done (hit iteration cap" in last_message(calc, 2)


def test_a_loop_ends_before_the_ninth_block(project):
    in_client(project, "claude", [[DONE]], "/ralph:loop --verify false --patience 50")
    status = project.json("status")
    assert status["outcome"] == "interrupted" and "client may allow no more" in status["reason"]
    assert "it is not done" in last_message(project, status["rounds"])


def test_a_hook_past_its_timeout_is_not_done_and_the_user_is_told(project):
    prompt = "/ralph:loop --verify 'test ! -f new || sleep 60'"
    done = in_client(project, "claude", [[{"shell": "touch new"}, DONE]], prompt, timeout=3)
    assert DONE["say"] in done.stdout and "ralph run --resume" in done.stderr
    assert project.json("status")["outcome"] == "interrupted"


@pytest.mark.parametrize("client", ["claude", pytest.param("codex", marks=pytest.mark.slow)])
def test_a_run_outlives_the_client_and_status_and_stop_reach_it(project, client):
    agent = project.agent(f"touch new; {project.hold}")[1]
    wait = f"until [ -e {project.seen}/held ]; do sleep 0.1; done"
    steps = (f"/ralph:run Work --agent-cmd {agent}", wait, "/ralph:status", "/ralph:stop --now")
    in_client(project, client, [[{"say": "ok"}]], *steps, "ralph logs -f")
    started, status, stop = (json.dumps(each["body"]) for each in requests(project))
    assert "in the background" in started and ": running" in status and "stops now" in stop
    summary = project.json("status")
    assert summary["exit_code"] == 130 and "new" in project.tracked(summary["branch"])
    assert not project.has("new")


@pytest.mark.slow
@pytest.mark.parametrize("client", ["claude", "codex"])
def test_the_client_is_the_agent_of_a_background_run(project, client):
    prompt = f"/ralph:run Work --verify 'test -f new' --sandbox bwrap --model {MODELS[client]}"
    in_client(project, client, [[{"shell": "touch new"}, DONE]], prompt, "ralph logs -f")
    assert project.json("status")["verified"] and project.log()[0]["agent"] == client
