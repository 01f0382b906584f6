"""The CLIs' error messages, as their source words them, and when limits reset."""

from datetime import UTC, datetime

import pytest

from ralph_git.agents.failures import classify
from ralph_git.agents.reset_times import reset_time

MESSAGES = {
    "transient": [
        "Selected model is at capacity. Please try a different model.",
        "We’re currently experiencing high demand, which may cause temporary errors.",
        "unexpected status 520 <unknown status code>: error",
        "API Error: Repeated 529 Overloaded errors",
        "Can't reach the API server — check your internet or DNS (EAI_AGAIN)",
        "Server error mid-response. The response above may be incomplete.",
        "Failed to refresh OAuth token: another Claude Code process is refreshing it",
        "Cannot connect to API: Was there a typo in the url or port?",
        ("No capacity available for model gemini-2.5-pro on the server", 429),
    ],
    "limit": [
        "You're out of extra usage · resets 6am",
        "You’ve hit your usage limit. Try again later.",
        "exceeded retry limit, last status: 429 Too Many Requests",
        ("You exceeded your current quota, please check your plan. limit: 0.5, retry in 3s", 429),
        ("You have exhausted your daily quota. Or switch to another /auth method", 429),
    ],
    "login": [
        "Your access token could not be refreshed. Please log out and sign in again.",
        "Missing environment variable: `OPENAI_API_KEY`.",
        "OAuth token revoked · Please run /login",
        "Failed to resolve AWS credentials from the credential provider chain.",
        ("API key not valid. Please pass a valid API key.", 400),
    ],
    "billing": [
        ("Credit balance is too low", 400),
        ("You've hit your monthly spend limit", 429),
        "Your workspace is out of credits. Add credits to continue.",
        "You hit your spend cap set in your workspace.",
        "Your API key has reached its spend limit.",
        "Quota exceeded. Check your plan and billing details.",
        ("Quota exceeded for metric: requests, limit: 0, model: pro. Please retry in 2s", 429),
        "unexpected status 402 Payment Required: {}",
    ],
    "config": [
        "There's an issue with the selected model (x). It may not exist.",
        "Your ANTHROPIC_API_KEY belongs to a disabled organization",
        "Model not found: anthropic/x.",
        "Error loading config.toml: invalid type",
        "Unable to connect to API: SSL certificate verification failed",
    ],
    "failed": [
        "API Error: Claude's response exceeded the 32000 output token maximum. To configure this "
        "behavior, set the CLAUDE_CODE_MAX_OUTPUT_TOKENS environment variable.",
        "stream disconnected before completion: Incomplete response, reason: content_filter",
        "Codex ran out of room in the model's context window.",
        ("Prompt is too long", 400),
        "Disk quota exceeded",
    ],
}


@pytest.mark.parametrize(("kind", "errors"), MESSAGES.items(), ids=MESSAGES)
def test_each_message_gets_its_class(kind, errors):
    cases = (error if isinstance(error, tuple) else (error,) for error in errors)
    assert [case for case in cases if classify(*case).kind != kind] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resets 4:08pm (UTC)", "2026-12-29 16:09"),
        ("resets 6am (Europe/Paris)", "2026-12-30 05:01"),
        ("resets 11:50am (UTC)", "2026-12-29 11:51"),
        ("resets Jan 2 at 3pm (UTC)", "2027-01-02 15:01"),
        ("resets Dec 30, 12pm (UTC)", "2026-12-30 12:01"),
        ("Your quota will reset after 8h44m7s.", "2026-12-29 20:44"),
        ("resets 25pm", None),
        ("Try again later.", None),
    ],
)
def test_a_reset_time_is_read(text, expected):
    found = reset_time(text, datetime(2026, 12, 29, 12, tzinfo=UTC).timestamp())
    assert (found and f"{datetime.fromtimestamp(found, UTC):%Y-%m-%d %H:%M}") == expected


def test_a_time_with_no_zone_is_local():
    found = reset_time("Try again at Dec 28th, 2099 4:08 PM.", 0)
    assert datetime.fromtimestamp(found) == datetime(2099, 12, 28, 16, 9)
