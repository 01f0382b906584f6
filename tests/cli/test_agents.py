"""The adapters on recorded streams, and limits, failures and processes with stand-in agents."""

import pytest
from harness import DATA, PROMISE, WORK, running_in, say, wait_for
from stand_ins import arguments_of_sessions, event, result, sessions

AGENTS = ["claude", "codex", "gemini", "opencode"]
EXITS = {"gemini-auth": 145, "gemini-rate-limit": 173, "gemini-usage-limit": 173}


def replay(case):
    stream = DATA / "streams" / case
    status = 0 if case.endswith(("ok", "partial", "denied")) else EXITS.get(case, 1)
    return f"cat {stream}.jsonl; cat {stream}.stderr >&2 2>/dev/null; exit {status}"


@pytest.mark.parametrize("case", [*(f"{agent}-ok" for agent in AGENTS), "claude-ok-partial"])
def test_message_tokens_and_activity_are_read_among_unknown_events(project, case):
    noise = say('not json\n[1]\n{"type": "new"}\n{"type": "assistant", "message": 5}\n{"item": []}')
    run = sessions(project, case.split("-")[0], f"{noise}; {replay(case)}")
    text = project.ralph(*run, "-n", 1, "--model", "gemini-2.5-pro", code=1).stdout
    [round] = project.log()
    assert (round["tokens"], round["cache_read_tokens"]) == (1087, 1400)
    assert round["summary"] == "Created hello.txt." and not round["tokens_estimated"]
    assert "echo hello > hello.txt" in text and round["cost_usd"] > 0
    assert ("~$" in text) == case.startswith(("codex", "gemini"))  # a list price, not their own


@pytest.mark.parametrize("agent", AGENTS)
def test_a_failed_login_ends_the_run_at_once_with_the_fix(project, agent):
    text = project.ralph(*sessions(project, agent, replay(f"{agent}-auth")), code=5).stdout
    assert "401" in text and "log" in text.lower() and project.log() == []
    assert len(arguments_of_sessions(project, agent)) == 1


@pytest.mark.parametrize(
    "case",
    [
        f"{a}-{k}-limit"
        for a in AGENTS
        for k in ("rate", "usage")
        if (a, k) != ("opencode", "usage")
    ],
)
def test_a_limit_that_outlasts_max_wait_ends_as_budget_and_costs_no_round(project, case):
    run = sessions(project, case.split("-")[0], replay(case))
    assert "--max-wait" in project.ralph(*run, "--max-wait", "0.2s", code=4).stdout
    assert project.log() == []


def test_the_time_of_a_run_that_only_waited_is_counted(project):
    limit = "echo 'usage limit reached' >&2; exit 1"
    assert project.json("run", *project.agent(limit), "--max-wait", "2s", code=4)["seconds"] >= 2
    assert project.log() == []


def test_a_limit_is_waited_out_within_the_round(project):
    limit = (
        """echo '{"rate_limit_info": {"status": "rejected", "resetsAt": '$(($(date +%s)+2))'}}'"""
    )
    first = f"touch half; {limit}; {result('Limit', is_error=True, api_error_status=429)}"
    run = sessions(project, "claude", first, result("<promise>DONE</promise>"))
    assert ", until " in project.ralph(*run, "-n", 1).stdout
    assert project.log()[0]["tokens"] == 30 and "half" in project.tracked()


def test_a_transient_failure_is_retried(project):
    overloaded = result("Overloaded", is_error=True, api_error_status=529)
    run = sessions(project, "claude", overloaded, result("<promise>DONE</promise>"))
    assert "waiting 2s" in project.ralph(*run, "-n", 1).stdout


def test_work_that_mentions_limits_and_errors_is_an_ordinary_round(project):
    words = "Fixed the 429 rate limit error; 401 not logged in; usage limit reached"
    project.ralph(*sessions(project, "claude", result(words)), "-n", 1, code=1)
    assert project.log()[0]["summary"] == words
    project.run([say(words), "echo 'test rate limit: error'; exit 1"], "-n", 2, code=1)
    assert [round["summary"] for round in project.log()] == [words, "test rate limit: error"]


def test_three_failures_in_a_row_are_an_agent_error(project):
    broken = "echo kaput >&2; exit 3"
    text = project.run([broken, broken, WORK, broken], code=5).stdout
    assert "failed 3 rounds in a row: exit 3: kaput" in text and len(project.log()) == 6


def test_failing_sessions_are_spaced_out(project):
    project.run([f"date +%s.%N >> {project.seen}/starts; exit 1"], "-n", 2, code=1)
    first, second = map(float, (project.seen / "starts").read_text().split())
    assert second - first > 1


@pytest.mark.parametrize(
    ("message", "status", "advice"),
    [
        ("Credit balance is too low", 400, "Add credit to the account of ANTHROPIC_API_KEY"),
        ("Invalid API key", 401, "ANTHROPIC_API_KEY is set, and may be what failed"),
        ("There's an issue with the selected model (x)", 404, "Correct what that names: --model"),
    ],
)
def test_what_no_retry_can_fix_ends_the_run_with_its_own_advice(project, message, status, advice):
    error = result(message, is_error=True, api_error_status=status, modelUsage={})
    run = sessions(project, "claude", error)
    text = project.ralph(*run, code=5, env={"ANTHROPIC_API_KEY": "made-up"}).stdout
    assert advice in text and "or set" not in text and project.log() == []
    assert advice in project.ralph("report").stdout.replace("\\", "")


def test_a_report_outlasts_a_later_remark_and_each_turn_is_counted_once(project):
    turn = event(type="system", subtype="init", model="m")
    script = f"{result('<promise>DONE</promise>')}; {turn}; {result('The tests have passed.')}"
    assert project.json(*sessions(project, "claude", script), "-n", 1)["tokens"] == 15


def test_a_promise_in_tool_output_is_not_done(project):
    content = [{"type": "tool_result", "content": "<promise>DONE</promise>"}]
    script = f"{event(type='user', message={'content': content})}; {result('Working')}"
    project.ralph(*sessions(project, "claude", script), "-n", 1, code=1)
    project.assert_made_no_promise()


@pytest.mark.parametrize("agent", AGENTS)
def test_every_tool_call_denied_is_an_agent_error(project, agent):
    run = sessions(project, agent, replay(f"{agent}-denied").replace(">&2 2>/dev/null", ">&2"))
    text = project.ralph(*run, code=5).stdout
    assert "every tool call was denied" in text and "The command was refused." in text


def test_one_denial_in_a_round_with_work_is_a_warning(project):
    call = event(
        type="assistant", message={"content": [{"type": "tool_use", "name": "E", "input": {}}]}
    )
    run = sessions(project, "claude", f"{WORK}; {call}; {replay('claude-denied')}")
    assert "denied it: touch ran" in project.ralph(*run, "-n", 2, code=1).stdout


def test_an_agent_that_gives_its_result_and_never_exits_is_killed(project):
    run = sessions(project, "claude", f"{result('<promise>DONE</promise>')}; sleep 6000")
    project.ralph(*run)
    assert not running_in(project.dir)


@pytest.mark.parametrize(
    ("script", "limit"),
    [("while :; do echo; sleep 0.1; done", "--round-timeout"), ("sleep 6000", "--idle-timeout")],
)
def test_a_timeout_ends_the_whole_tree_and_the_loop_continues(project, script, limit):
    children = "trap '' TERM; (setsid sleep 6000 &); env -i sleep 6000 &"
    project.run([f"{WORK}; {children} {script}", PROMISE], limit, "1s")
    assert project.flags() == [["timeout"], []] and not running_in(project.dir)
    assert limit in project.prompt(2) and "file1.txt" in project.tracked()


def test_children_that_keep_the_output_open_do_not_block_agent_or_check(project):
    project.run(
        [f"touch new; setsid sleep 6000 & {PROMISE}"], "--verify", "setsid sleep 6000 & true"
    )
    assert not running_in(project.dir)


def test_an_agent_that_never_reads_a_large_prompt_does_not_block(project):
    project.commit({"PROMPT.md": "word " * 200_000})
    project.ralph("run", "--agent-cmd", PROMISE)


@pytest.mark.parametrize("flood", ["yes", "tr '\\0' x < /dev/zero"])
def test_the_token_budget_stops_endless_output(project, flood):
    text = project.run([f"{WORK}; {flood}"], "--max-tokens", "500k", code=4).stdout
    assert "--max-tokens 500k is spent" in text and len(text) < 100_000
    assert "file1.txt" in project.tracked() and not running_in(project.dir)


@pytest.mark.parametrize(
    "limit", [["--max-tokens", "1M"], ["--max-cost", "1"], ["--max-time", "2s"]]
)
def test_budgets_are_enforced_in_mid_round(project, limit):
    start = event(type="system", subtype="init", model="claude-sonnet-4-5")
    spend = event(
        type="assistant", message={"id": "a", "content": [], "usage": {"input_tokens": 2e6}}
    )
    run = sessions(project, "claude", f"{start}; {spend}; sleep 6000")
    assert limit[0] in project.json(*run, "--max-tokens", "9M", *limit, code=4)["reason"]
    project.refused("run", "--resume", says="higher limit")


def test_an_unknown_price_is_said_at_the_start(project):
    run = sessions(project, "codex", replay("codex-ok"))
    text = project.ralph(*run, "--model", "home-made", "--max-cost", 1, "-n", 1, code=1).stdout
    assert text.index("price is unknown") < text.index("iteration 1")
    assert project.json("status")["cost_usd"] is None


@pytest.mark.parametrize(
    ("agent", "flags", "is_needed"),
    [("claude", [], False), ("claude", ["--max-cost", 9], True), ("codex", [], True)],
)
def test_the_price_list_is_loaded_only_for_a_price(project, agent, flags, is_needed):
    stream = DATA / f"streams/{agent}-ok.jsonl"
    run = sessions(project, agent, f"sed '$d' {stream}; sleep 0.3; tail -1 {stream}")
    flags = [*flags, "--model", "gemini-2.5-pro", "-n", 1]
    done = project.ralph(*run, *flags, code=1, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ("genai_prices" in done.stderr) == is_needed and project.log()[0]["cost_usd"] > 0


def test_status_and_a_crashed_round_show_the_list_price_of_an_unfinished_session(project):
    start = event(type="system", subtype="init", model="claude-sonnet-4-5")
    message = {"id": "a", "content": [], "usage": {"input_tokens": 10_000}}
    unfinished = f"{start}; {event(type='assistant', message=message)}; touch ../seen/on; sleep 600"
    process = project.start(
        *sessions(project, "claude", unfinished, result("<promise>DONE</promise>"))
    )
    wait_for((project.seen / "on").exists)
    assert wait_for(lambda: project.json("status")["cost_usd"]) == 0.03
    process.kill()
    wait_for(lambda: process.poll() and not running_in(project.dir))
    project.ralph("run")
    assert (project.log()[0]["cost_usd"], project.log()[0]["agent"]) == (0.03, "claude")


def test_a_running_review_does_not_reprice_the_round_before_it(project):
    start = event(type="system", subtype="init", model="claude-sonnet-4-5")
    message = {"id": "a", "content": [], "usage": {"input_tokens": 10_000}}
    review = f"{start}; {event(type='assistant', message=message)}; touch ../seen/on; sleep 600"
    run = sessions(project, "claude", result("<promise>DONE</promise>", total_cost_usd=5), review)
    process = project.start(*run, "--review", "--review-model", "big")
    wait_for((project.seen / "on").exists)
    wait_for(lambda: project.json("status")["tokens"] > 10_000)
    assert project.json("status")["cost_usd"] == 5.03
    process.terminate()
    assert process.wait() == 143


def test_a_dangerous_command_that_no_hook_stopped_is_flagged(project):
    block = {"type": "tool_use", "name": "Bash", "input": {"command": "cd x && rm -fr y"}}
    run = sessions(
        project, "claude", f"{event(type='assistant', message={'content': [block]})}; {result('')}"
    )
    project.ralph(*run, "-n", 1, code=1)
    assert project.flags() == [["dangerous"]]
    assert "dangerous: not refused: cd x" in project.ralph("show", 1).stdout


def test_a_command_can_keep_a_session_of_its_own(project):
    count = 'echo >> "$RALPH_SESSION_DIR/turns"; wc -l < "$RALPH_SESSION_DIR/turns" > turns'
    project.run([count], "--session", "keep", "-n", 3, code=1)
    assert int(project.read("turns")) == 3
