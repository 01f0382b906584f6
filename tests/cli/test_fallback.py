"""--fallback-agent, with stand-ins for Claude Code and Codex."""

from harness import PROMISE, WORK, plan
from stand_ins import arguments_of_sessions, event, result, sessions

DONE = "<promise>DONE</promise>"
FALLBACK = ["--fallback-agent", "codex:gpt-4o"]
OVERLOADED = result("Overloaded", is_error=True, api_error_status=529, modelUsage={})


def claude_limit(seconds, **more):
    reset = f"'$(($(date +%s)+{seconds}))'"
    limit = f"""echo '{{"rate_limit_info": {{"status": "rejected", "resetsAt": {reset}}}}}'"""
    more = {"modelUsage": {}} | more
    return f"{limit}; {result('Limit', is_error=True, api_error_status=429, **more)}"


def codex_says(text):
    message = event(type="item.completed", item={"type": "agent_message", "text": text})
    return f"{message}; {event(type='turn.completed', usage={'input_tokens': 10_000})}"


def codex_fails(message):
    return event(type="turn.failed", error={"message": message})


def test_it_works_until_the_reset_with_its_own_model_price_and_arguments(project):
    begun = claude_limit(9999, modelUsage={"m": {"inputTokens": 10}}, total_cost_usd=1)
    run = sessions(project, "claude", f"touch begun; {begun}")
    sessions(
        project,
        "codex",
        f"{WORK}; {codex_says('On it')}",
        codex_says(DONE),
        codex_says("<veto>none</veto>"),
    )
    flags = [
        "--model",
        "opus",
        "--max-wait",
        "1m",
        "--review",
        "--review-model",
        "big",
        "--",
        "--own-flag",
    ]
    text = project.ralph(*run, *FALLBACK, *flags).stdout
    assert [(r["agent"], r["cost_usd"]) for r in project.log()] == [
        ("codex", 1.025),
        ("codex", 0.05),
    ]
    assert len(arguments_of_sessions(project, "claude")) == text.count("takes over") == 1
    for arguments in arguments_of_sessions(project, "codex"):
        assert "--model gpt-4o" in arguments and "--own-flag" not in arguments
    assert "pass  review by codex:gpt-4o" in text
    for command in (["log"], ["show", 1], ["report"]):
        assert "claude:opus, then codex:gpt-4o" in project.ralph(*command).stdout


def test_the_first_agent_is_tried_again_in_the_round_after_an_overload(project):
    run = sessions(project, "claude", OVERLOADED, result(DONE))
    sessions(project, "codex", codex_says("On it"))
    assert "waiting" not in project.ralph(*run, *FALLBACK).stdout
    assert [round["agent"] for round in project.log()] == ["codex", "claude"]


def test_with_both_at_a_limit_the_earlier_reset_is_waited_for(project):
    run = sessions(project, "claude", claude_limit(3), result(DONE))
    sessions(project, "codex", codex_fails("Usage limit. Try again at Dec 28th, 2099 4:08 PM."))
    assert "waiting" in project.ralph(*run, *FALLBACK).stdout
    assert [round["agent"] for round in project.log()] == ["claude"]


def test_two_limits_past_max_wait_end_the_run(project):
    run = sessions(project, "claude", claude_limit(9999))
    sessions(project, "codex", codex_fails("You've hit your usage limit."))
    summary = project.json(*run, *FALLBACK, "--max-wait", "0.2s", code=4)
    assert "past --max-wait" in summary["reason"] and project.log() == []


def test_a_fallback_that_is_not_logged_in_does_not_end_the_night(project):
    run = sessions(project, "claude", claude_limit(3), result(DONE))
    sessions(project, "codex", codex_fails("Not logged in"))
    text = project.ralph(*run, *FALLBACK).stdout
    assert "codex:gpt-4o cannot take over" in text and "codex login" in text
    assert "cannot take over: Not logged in" in project.ralph("report").stdout
    assert project.log()[0]["agent"] == "claude"


def test_a_failed_login_of_the_first_agent_is_not_covered_up(project):
    run = sessions(project, "claude", result("Not logged in", is_error=True, modelUsage={}))
    sessions(project, "codex", codex_says(DONE))
    assert "Run `claude` once" in project.ralph(*run, *FALLBACK, code=5).stdout
    assert not arguments_of_sessions(project, "codex")


def test_a_command_has_a_fallback_too(project):
    sessions(project, "codex", codex_says(DONE))
    project.run(['echo "You are out of extra usage"; exit 1'], *FALLBACK)
    assert project.log()[0]["agent"] == "codex"


def test_jobs_share_what_they_know_of_a_limit(project):
    project.commit({"PRD.md": plan("a", "b", "c", "d", "e")})
    run = sessions(project, "claude", claude_limit(9999))
    sessions(project, "codex", f'touch "$RALPH_TASK"; {codex_says(DONE)}')
    text = project.ralph(*run, *FALLBACK, "-j", 2).stdout
    assert {round["agent"] for round in project.log()} == {"codex"}
    assert len(arguments_of_sessions(project, "claude")) <= 2 and text.count("takes over") == 1


def test_a_fallback_that_cannot_work_is_refused_at_the_start(project):
    run = sessions(project, "claude", PROMISE)
    project.refused(*run, "--fallback-agent", "gpt", says="one of claude, codex")
    project.refused(*run, "--fallback-agent", "claude", says="the first agent again")
    project.refused(*run, *FALLBACK, says="codex is not on PATH")
