"""Each agent CLI's adapter, on the output that the CLI was recorded to print."""

import pytest
from harness import DATA

from ralph_git.agents.adapter import SessionOptions
from ralph_git.agents.registry import ADAPTERS

GEMINI_STATUSES = {"auth": 145, "rate-limit": 173}


def replay(agent, case, scratch):
    adapter = ADAPTERS[agent](SessionOptions(scratch))
    adapter.read((DATA / f"streams/{agent}-{case}.jsonl").read_bytes())
    return adapter


@pytest.mark.parametrize("agent", ADAPTERS)
def test_a_session_gives_its_message_its_usage_and_its_commands(agent, tmp_path):
    adapter = replay(agent, "ok", tmp_path)
    assert adapter.finished and not adapter.failure and "Created hello.txt." in adapter.message
    assert (adapter.tokens.usage.tokens, adapter.tokens.usage.cache_read) == (1087, 1400)
    assert "echo hello > hello.txt" in adapter.pending_commands[0]


@pytest.mark.parametrize(("case", "kind"), [("auth", "login"), ("rate-limit", "limit")])
@pytest.mark.parametrize("agent", ADAPTERS)
def test_errors_are_classified(agent, case, kind, tmp_path):
    adapter, status = (
        replay(agent, case, tmp_path),
        GEMINI_STATUSES[case] if agent == "gemini" else 1,
    )
    assert (adapter.failure or adapter.failure_at_exit(status, "")).kind == kind
