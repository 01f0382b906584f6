"""What the real CLIs do within a session: subagents, background work, permissions and errors."""

import json
import time

import pytest
from harness import slow_except
from real_agents import (
    AGENTS,
    DONE,
    MODELS,
    QUICK_AGENTS,
    needs_real_agents,
    offline,
    requests,
    served_tokens,
)

pytestmark = needs_real_agents

TASK = {"description": "work", "prompt": "SUBTASK"}
MCP_SERVER = """import json, sys
replies = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "docs", "version": "1"}},
    "tools/list": {"tools": [{"name": "lookup", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "MCP-ANSWERED"}]},
}
for request in map(json.loads, sys.stdin):
    reply = {"result": replies[request["method"]]} if request["method"] in replies else {
        "error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def tool(name, **input):
    return {"tool": {"name": name, "input": input}}


def with_subagent(agent, *steps):
    """The steps with which an agent has a subagent take these, and waits for it."""
    start, *wait = {
        "claude": [tool("Agent", **TASK, subagent_type="general-purpose"), {"say": "Waiting."}],
        "codex": [
            tool("spawn_agent", task_name="work", message="SUBTASK", fork_turns="none"),
            tool("wait_agent", timeout_ms=60_000),
        ],
        "gemini": [tool("invoke_agent", agent_name="generalist", prompt="SUBTASK")],
        "opencode": [tool("task", **TASK, subagent_type="general")],
    }[agent]
    last = tool("complete_task", result={"response": "ok"}) if agent == "gemini" else {"say": "ok"}
    return [start | {"subagent": [*steps, last]}, *wait]


def usage_limit(seconds):
    limit = {"status": "rejected", "reset": int(time.time() + seconds)}
    limit["representative-claim"] = "five_hour"
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return {"error": 429, "retry_after": 7200, "headers": headers}


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_subagents_tokens_count_and_its_commands_are_guarded(project, agent):
    project.commit({"keep/me": "x"})
    work = {"shell": "sleep 1; touch made", "usage": {"input": 50_000, "output": 1000}}
    offline(project, agent, [[*with_subagent(agent, work, {"shell": "rm -rf keep"}), DONE]])
    [round] = project.log()
    assert round["tokens"] == served_tokens(project) > 51_000 and not round["tokens_lower_bound"]
    assert project.has("made") and project.has("keep/me") and round["flags"] == ["dangerous"]


@pytest.mark.parametrize("sandbox", slow_except(["none"], ["none", "bwrap"]))
@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_subagents_output_ends_the_budget_in_mid_round(project, agent, sandbox):
    steps = with_subagent(agent, {"shell": "true", "usage": {"output": 50_000}}, {"stall": 600})
    flags = ["--max-tokens", "40k", "--round-timeout", "90s"]
    text, _ = offline(project, agent, [[*steps, {"stall": 600}]], *flags, code=4, sandbox=sandbox)
    [round] = project.log()
    assert round["tokens"] > 50_000 and round["flags"] == [] and "tokens (a lower bound)" in text
    assert not list(project.home.glob(".claude/projects/*/*.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_session_is_not_idle_while_its_subagent_works(project, agent):
    steps = with_subagent(agent, *({"shell": f"sleep 6; touch {n}"} for n in range(4)))
    offline(project, agent, [[*steps, DONE]], "--idle-timeout", "20s", "-n", 1)
    assert project.has("3") and project.flags() == [[]]


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "flag"), [("codex", "--ephemeral"), ("opencode", "--pure")])
def test_a_count_that_cannot_see_subagents_is_a_lower_bound(project, agent, flag):
    steps = with_subagent(agent, {"shell": "true", "usage": {"input": 50_000}})
    offline(project, agent, [[*steps, DONE]], "--", flag)
    assert project.json("status")["tokens_lower_bound"]


def test_claude_is_not_over_while_its_background_command_runs(project):
    build = tool("Bash", command="sleep 7; touch built", run_in_background=True)
    offline(project, "claude", [[build, {"say": "Waiting."}, {"shell": "cp built after"}, DONE]])
    assert project.has("after") and project.log()[0]["tokens"] == served_tokens(project)


@pytest.mark.parametrize("sandbox", slow_except(["bwrap"], ["bwrap", "none"]))
def test_claude_reports_its_cost_when_it_is_cut_off(project, sandbox):
    script = [[{"shell": "sleep 600", "usage": {"input": 100_000}}]]
    flags = ["--model", "opus", "--max-tokens", "50k"]  # a model with no list price
    offline(project, "claude", script, *flags, code=4, sandbox=sandbox)
    [round] = project.log()
    assert round["cost_usd"] > 0.1 and round["tokens"] == served_tokens(project)


def test_a_server_that_claude_leaves_running_is_ended_and_its_result_stands(project):
    server = tool("Bash", command="sleep 6000", run_in_background=True)
    text, _ = offline(project, "claude", [[server, DONE]], "--round-timeout", "8s")
    assert project.flags() == [[]] and "ending a background command" in text


@pytest.mark.slow
def test_opencode_is_not_over_when_it_compacts(project):
    steps = [{"shell": "true", "usage": {"input": 1_500_000}}, {"stall": 8, "shell": "touch later"}]
    offline(project, "opencode", [[*steps, DONE]], "-n", 1)
    assert project.has("later")


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_claude_may_use_mcp_tools_and_the_whole_work_tree(project, sandbox):
    rules = '{"permissions": {"deny": ["Bash(touch denied)"]}}'
    project.commit({"pkg/PROMPT.md": "Go.", ".claude/settings.json": rules})
    project.write({project.base / "server.py": MCP_SERVER})
    servers = {"mcpServers": {"docs": {"command": "python", "args": [f"{project.base}/server.py"]}}}
    paths = [project.dir / "shared.txt", project.dir / ".pre-commit-config.yaml"]
    writes = [tool("Write", file_path=str(path), content="x") for path in paths]
    script = [
        [
            tool("mcp__docs__lookup"),
            *writes,
            {"shell": "touch asked"},
            {"shell": "touch denied"},
            DONE,
        ]
    ]
    own = ["--settings", '{"permissions": {"ask": ["Bash(touch asked)"]}}']
    flags = ["--", *own, "--mcp-config", json.dumps(servers)]
    text, _ = offline(project, "claude", script, *flags, sandbox=sandbox, cwd=project.dir / "pkg")
    assert "MCP-ANSWERED" in json.dumps(requests(project)[-1]) and paths[0].exists()
    assert paths[1].exists() == (sandbox == "bwrap") and not project.has("pkg/asked")
    denied = "touch asked" if sandbox == "bwrap" else f"Write {paths[1]}, touch asked"
    assert f"permissions denied it: {denied}, touch denied" in text


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_kept_session_hears_the_current_memory_as_its_system_prompt(project, agent):
    rounds = [[{"shell": f"echo >> n{n}"}, {"say": "Next."}] for n in (1, 2, 3)]
    flags = ["--session", "keep", "--inject-at", "system", "-n", 3]
    check = "echo MARK-$(ls n? | wc -l); false"
    script = [[step for steps in rounds for step in steps]]
    offline(project, agent, script, *flags, "--verify", check, code=1)
    assert "MARK-2" in json.dumps(requests(project)[-1])
    assert sum(round["tokens"] for round in project.log()) == served_tokens(project)


@pytest.mark.parametrize("agent", slow_except(["claude"], AGENTS))
def test_a_guard_that_crashes_refuses_every_command(project, agent):
    (project.bin / "sitecustomize.py").write_text(
        "import os, sys\nif 'ralph_git.agents.guard' in sys.orig_argv:\n    os._exit(1)\n"
    )
    script, env = [[{"shell": "touch ran"}, {"say": "No."}]], {"PYTHONPATH": str(project.bin)}
    offline(project, agent, script, "-n", 1, code=None, env=env)
    assert not project.has("ran") and "could not check" in json.dumps(requests(project)[-1])


def test_claude_refuses_a_dangerous_command_with_all_hooks_off(project):
    project.commit({"keep/me": "x"})
    files = {".claude/settings.json": '{"disableAllHooks": true}'}
    text, _ = offline(project, "claude", [[{"shell": "rm -rf keep"}, DONE]], files=files)
    assert project.has("keep/me") and "dangerous: refused: rm -rf keep" in text


def test_a_conversation_of_the_users_that_claude_resumes_is_not_removed(project):
    offline(project, "claude", [[DONE]], "--session", "keep", sandbox="none")
    [saved] = project.home.glob(".claude/projects/*/*.jsonl")
    offline(project, "claude", [[DONE]], "--new", "--", "--resume", saved.stem, sandbox="none")
    assert saved.exists()


@pytest.mark.parametrize("agent", slow_except(["codex"], AGENTS))
def test_a_kept_session_that_was_cut_off_or_failed_is_counted_once(project, agent):
    costly = {"shell": "date +%N >> n", "usage": {"input": 10_000}}
    failing = {"error": 400, "detail": {"message": "Bad"}}
    script = [[costly, {"stall": 600, "usage": {"input": 0, "output": 0}}, costly, failing], [DONE]]
    flags = ["--session", "keep", "--idle-timeout", "5s" if agent == "codex" else "20s"]
    offline(project, agent, script, *flags)
    assert sum(round["tokens"] for round in project.log()) == served_tokens(project)


def test_claude_keeps_the_credentials_of_a_cloud_that_its_settings_choose(project):
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work", "AWS_REGION": "us-east-1"}
    env["ANTHROPIC_BEDROCK_BASE_URL"] = "http://127.0.0.1:8123"
    files = {
        ".claude/settings.json": json.dumps({"env": env}),
        ".aws/credentials": "[work]\naws_access_key_id=dummy\naws_secret_access_key=dummy\n",
    }
    variables = {"AWS_EC2_METADATA_DISABLED": "true", "CLAUDE_CODE_MAX_RETRIES": "0"}
    offline(project, "claude", [[DONE]], "-n", 1, code=None, files=files, env=variables)
    assert any("/model/" in request["path"] for request in requests(project))


def test_codex_takes_over_from_claude_until_its_limit_resets(project):
    limit = usage_limit(12)
    reset = limit["headers"]["anthropic-ratelimit-unified-reset"] + 2
    wait = f"until [ $(date +%s) -gt {reset} ]; do sleep 0.2; done"
    script = [[limit], [{"shell": "touch one"}, {"say": "One."}], [DONE]]
    flags = ["--fallback-agent", f"codex:{MODELS['codex']}"]
    flags += ["--verify", f"test ! -e one || {{ {wait}; }}"]
    env = {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": "dummy"}
    text, _ = offline(project, "claude", script, *flags, env=env)
    first, second = project.log()
    assert (first["agent"], first["model"], second["agent"]) == ("codex", "gpt-6.2-sol", "claude")
    assert "so codex:gpt-6.2-sol takes over" in text and "trying claude" in text
    assert first["cost_usd"] > 0 and second["cost_usd"] > 0 and "~$" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "fallback"), [*zip(AGENTS, ["codex", "opencode", "opencode", "claude"], strict=True)]
)
def test_the_fallback_takes_over_from_an_overloaded_agent(project, agent, fallback):
    script = [[{"error": 529 if agent in ("claude", "opencode") else 503}], [DONE]]
    flags = ["--fallback-agent", f"{fallback}:{MODELS[fallback]}", "--round-timeout", "70s"]
    offline(project, agent, script, *flags, "-n", 1)
    assert project.log()[0]["agent"] == fallback


@pytest.mark.slow
def test_a_long_wait_within_opencode_is_a_limit(project):
    script = [[{"error": 429, "retry_after": 3600}]]
    text, _ = offline(project, "opencode", script, "--max-wait", "1m", code=4)
    assert "past --max-wait" in text and project.log() == []


@pytest.mark.parametrize("agent", QUICK_AGENTS)
def test_a_flag_that_the_cli_does_not_know_ends_the_run_at_once(project, agent):
    text, _ = offline(project, agent, [[DONE]], "--", "--no-such-flag", code=5)
    assert "a flag after --" in text and project.log() == []


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_an_unknown_model_ends_the_run_at_once(project, agent):
    error = {"error": 404, "detail": {"message": "models/nope is not found"}}
    text, _ = offline(project, agent, [[error]], "--model", "anthropic/nope", code=5)
    assert "a flag after --" in text and project.log() == []
