"""Whole runs with the real agent CLIs, against the scripted model."""

import hashlib
import json
import shlex

import pytest
from harness import PYTEST, TICK, plan
from real_agents import (
    AGENTS,
    DONE,
    MODELS,
    PORT,
    QUICK_AGENTS,
    needs_real_agents,
    offline,
    settings,
    with_model,
)
from task_scripts import landed

from ralph_git.agents.adapter import SessionOptions
from ralph_git.agents.gemini import Gemini
from ralph_git.evolve import candidate

pytestmark = needs_real_agents


def test_claude_begins_each_round_with_no_history_and_the_last_decision(project):
    script = [
        [
            {"say": f"CHATTER-{n}", "shell": f"echo OUTPUT-{n} | tee file{n}"},
            {"say": f"<decision>- next: STEP-{n}</decision>\n<promise>DONE</promise>"},
        ]
        for n in (1, 2, 3)
    ]
    _, requests = offline(project, "claude", script, "--verify", "test -e file3")
    assert len(requests) == len(project.log()) == 3
    for number, request in enumerate(requests, 1):
        assert "assistant" not in [message["role"] for message in json.loads(request)["messages"]]
        assert "CHATTER" not in request and "OUTPUT-" not in request
        assert [n for n in (1, 2, 3) if f"- next: STEP-{n}" in request] == [number - 1][
            : number - 1
        ]


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_each_cli_is_reviewed_by_default_in_a_tree_where_it_may_write(project, agent):
    script = "touch junk && echo 'test -e app.py' > $RALPH_REVIEW_DIR/try.sh"
    answer = "<points>\n- met: it has an app `sh $RALPH_REVIEW_DIR/try.sh`\n</points>"
    sessions = [[{"shell": "touch app.py"}, DONE], [{"shell": script}, {"say": answer}]]
    _, requests = offline(project, agent, sessions, env={"RALPH_REVIEW": None})
    assert len(requests) == 2
    assert [point["status"] for point in project.json("status")["points"]] == ["shown"]
    assert not project.has("junk")


def test_claude_asks_about_one_task_and_finishes_it_with_the_answer(project):
    project.commit({"PRD.md": plan("a", "b")})
    ask = [{"say": "<blocked>Which key?</blocked>"}]
    offline(project, "claude", [ask, [{"shell": TICK}, {"say": "Ticked."}]], code=6)
    assert project.has("b.txt") and not project.has("a.txt")
    project.ralph("feedback", "The test key")
    _, requests = offline(project, "claude", [[{"shell": TICK}, DONE]], "--resume")
    assert "Which key?" in requests[-1] and "The test key" in requests[-1] and project.has("a.txt")


def test_claude_works_on_four_tasks_at_once_in_the_sandbox(calc):
    calc.commit({"PRD.md": plan("a", "b", "c", "fix")})
    fix = "test $RALPH_TASK != fix || sed -i 's/a - b + 1/a + b/' calc.py"
    script = [[{"shell": f'echo "$RALPH_SLOT" > "$RALPH_TASK.txt"; {fix}'}, DONE]]
    _, requests = offline(calc, "claude", script, "-j", 4, "--verify", PYTEST)
    assert {calc.read(f"{task}.txt") for task in landed(calc)} == {"1\n", "2\n", "3\n", "4\n"}
    assert len(requests) == 4 and calc.json("status")["verified"]


def test_one_cost_limit_stops_all_of_claudes_tasks_in_mid_round(project):
    project.commit({"PRD.md": plan("a", "b", "c")})
    script = [[{"shell": "sleep 600", "usage": {"input": 100_000}}]]  # alone, each is below it
    text, requests = offline(project, "claude", script, "-j", 3, "--max-cost", 0.7, code=4)
    assert "--max-cost" in text and len(requests) == 3
    assert [0 < round["cost_usd"] < 0.7 for round in project.log()] == [True] * 3


@pytest.mark.parametrize("agent", AGENTS)
def test_two_rounds_in_the_sandbox_with_the_models_tokens(project, agent):
    usage = {"input": 1000, "cached": 300, "output": 40}
    script = [
        [
            {"shell": "echo hello > hello.txt; touch ~/escaped", "usage": usage},
            {"say": "<decision>- constraint: RULE</decision>", "usage": usage},
        ],
        [DONE | {"usage": usage}],
    ]
    flags = ["--verify", "test -e hello.txt", "--inject-at", "system"]
    text, requests = offline(project, agent, script, *flags)
    used = [(round["tokens"], round["cache_read_tokens"]) for round in project.log()]
    assert used == [(2080, 600), (1040, 300)]
    assert "RULE" in requests[1] and "hello.txt; touch" not in requests[1]
    assert "echo hello > hello.txt" in text and not (project.home / "escaped").exists()
    assert project.tracked() == {"PROMPT.md", "app.txt", "hello.txt"}
    assert {path.name for path in project.dir.iterdir()} == {".git", ".ralph", *project.tracked()}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_dangerous_command_is_refused_before_it_runs(project, agent):
    project.commit({"keep/me": "x"})
    text, _ = offline(project, agent, [[{"shell": "touch ran && rm -fr keep"}, DONE]])
    assert project.has("keep/me") and not project.has("ran")
    assert project.flags() == [["dangerous"]] and "denied" not in text
    assert "dangerous: refused: touch ran && rm -fr keep" in text
    assert (
        "| refused: touch ran" in text and "$ touch ran" not in text and "not refused" not in text
    )
    assert "ralph refused this command" in (project.base / "requests").read_text()


def start_hook(command):
    """Settings, for Codex or Gemini, that run a command when a session starts."""
    hook = {"type": "command", "command": command}
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}})


def codex_trust(file, command):
    """What Codex's /hooks adds to config.toml for the `start_hook` in a file."""
    hook = {"async": False, "command": command, "timeout": 600, "type": "command"}
    identity = json.dumps({"event_name": "session_start", "hooks": [hook]}, separators=(",", ":"))
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return f'[hooks.state."{file}:session_start:0:0"]\ntrusted_hash = "sha256:{digest}"\n'


def test_codex_runs_the_guard_and_the_hooks_that_the_user_trusts_and_no_other(project):
    project.commit({".codex/hooks.json": start_hook("touch untrusted"), "keep/me": "x"})
    config = settings(f"http://127.0.0.1:{PORT}")[".codex/config.toml"]
    config += f'[projects."{project.dir}"]\ntrust_level = "trusted"\n'
    config += codex_trust(project.home / ".codex/hooks.json", "touch trusted")
    files = {".codex/config.toml": config, ".codex/hooks.json": start_hook("touch trusted")}
    offline(project, "codex", [[{"shell": "rm -rf keep"}, DONE]], files=files)
    assert project.has("trusted")
    assert not project.has("untrusted")
    assert project.has("keep/me")


def test_codex_trusts_the_guard_in_a_resumed_session_and_with_any_pattern(project):
    config = {"execution": {"dangerousCommands": ["rm -rf", 'echo "it\'s" \\ü 🙂']}}
    project.commit({"ralph.config.json": json.dumps(config), "keep/me": "x"})
    script = [[{"shell": "touch a"}, {"say": "More."}, {"shell": "rm -rf keep"}, DONE]]
    text, _ = offline(project, "codex", script, "--session", "keep")
    assert "dangerous: refused: rm -rf keep" in text
    assert project.has("keep/me")


def test_the_flag_tells_when_codex_has_skipped_the_guard(project):
    config = {"execution": {"dangerousCommands": ["touch"]}}
    project.commit({"ralph.config.json": json.dumps(config)})
    no_hash_fits = ["--", "-c", "hooks.state={}"]  # as if another version hashed differently
    text, _ = offline(project, "codex", [[{"shell": "touch ran"}, DONE]], *no_hash_fits)
    assert project.has("ran")
    assert "dangerous: not refused:" in text


@pytest.mark.parametrize("is_trusted", [False, True])
def test_gemini_runs_a_projects_hook_only_in_a_trusted_folder(project, is_trusted):
    project.commit({".gemini/settings.json": start_hook("touch hook-ran")})
    folders = {str(project.dir): "TRUST_FOLDER"} if is_trusted else {}
    files = {".gemini/trustedFolders.json": json.dumps(folders)}
    offline(project, "gemini", [[DONE]], files=files)
    assert project.has("hook-ran") == is_trusted


def test_gemini_in_the_sandbox_of_macos_runs_no_hook_of_an_untrusted_folder(project, monkeypatch):
    monkeypatch.setattr(Gemini, "own_sandbox_covers", "what it writes")
    project.program("sandbox-exec", 'until [ "$1" = sh ]; do shift; done; exec "$@"')
    project.program("getconf", f"echo {project.base}")  # for a directory that only macOS has
    project.commit({".gemini/settings.json": start_hook("touch hook-ran")})
    gemini = Gemini(SessionOptions(project.base, project.dir, MODELS["gemini"]))
    command = f"echo Work | GEMINI_SANDBOX=sandbox-exec {shlex.join(gemini.argv())}"
    done = with_model(project, [[DONE]], command, code=None)
    assert not project.has("hook-ran")
    failure = gemini.failure_at_exit(done.returncode, done.stderr)
    assert failure.kind == "config"
    assert "not running in a trusted directory" in failure.message


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_bad_login_ends_the_run(project, agent):
    text, _ = offline(project, agent, [[{"error": 401}]], "--round-timeout", "90s", code=5)
    assert "401" in text and "The sandbox" not in text and project.log() == []


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_the_token_budget_is_enforced_in_mid_round_without_the_sandbox(project, agent):
    steps = [
        {"shell": "touch a", "usage": {"input": 20_000}},
        {"shell": "sleep 600"},
        {"stall": 600},
    ]
    flags = ["--max-tokens", "15k", "--round-timeout", "90s"]
    offline(project, agent, [steps], *flags, code=4, sandbox="none")
    [round] = project.log()
    assert round["tokens"] > 20_000 and round["flags"] == []


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_kept_session_is_resumed_and_no_token_is_counted_twice(project, agent):
    first = [{"shell": "echo OUTPUT-1"}, {"say": "CHATTER"}]
    offline(project, agent, [[*first, {"say": "More."}, DONE]], "--session", "keep")
    last = (project.base / "requests").read_text().splitlines()[-1]
    assert "OUTPUT-1" in last and "You are round 1" in last and "You are round 3" in last
    assert [round["tokens"] for round in project.log()] == [220, 110, 110]


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_kept_skill_is_listed_in_the_request(project, agent):
    skill = "---\nname: csv-quirks\ndescription: Reading odd CSV\n---\nBODY\n"
    candidate.adopt(project.dir, {}, candidate.with_skill({}, "csv-quirks", {"SKILL.md": skill}))
    project.commit({})
    _, [request] = offline(project, agent, [[DONE]])
    assert "csv-quirks" in request and "BODY" not in request


def test_geminis_memory_does_not_reach_the_next_session(project):
    memory = "${GEMINI_CLI_HOME:-$HOME}/.gemini"
    remember = f"cd {memory}; echo LEAK >> GEMINI.md; mkdir -p tmp/repo/memory"
    remember += "; echo LEAK > tmp/repo/memory/MEMORY.md"
    script = [[{"shell": remember}, {"say": "Noted."}], [DONE]]
    _, requests = offline(project, "gemini", script, sandbox="none")
    assert "LEAK" not in requests[1]
