"""The hosts and clouds that an agent's variables, settings and arguments name."""

import os

import pytest

from ralph_git.agents import registry
from ralph_git.config.settings import Settings


@pytest.mark.parametrize(
    ("settings", "files", "host", "clouds"),
    [
        (
            {"agent": "claude"},
            {".claude/settings.json": '{"allow": ["Bash(CLAUDE_CODE_USE_BEDROCK=1 x)"]}'},
            "api.anthropic.com",
            (),
        ),
        (
            {"agent": "claude", "agent_args": ("--settings=mine.json",)},
            {"repo/mine.json": '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test/v1"}}'},
            "gateway.test:443",
            (),
        ),
        (
            {"agent": "claude"},
            {".claude/settings.json": '\ufeff{"env": {\r\n"CLAUDE_CODE_USE_BEDROCK": "1"}}'},
            "bedrock-runtime.us-east-1.amazonaws.com",
            ("aws",),
        ),
        (
            {"agent_cmd": "claude -p"},
            {"repo/.claude/settings.local.json": '{"env": {"CLAUDE_CODE_USE_VERTEX": "0"}}'},
            "api.anthropic.com",
            (),
        ),
        (
            {"agent": "codex", "agent_args": ("-c", 'model_providers.a.base_url="http://[::1]:9"')},
            {
                ".codex/config.toml": 'model_provider = "a"\n'
                'profiles.b.model_provider = "bedrock"\n'
                'model_providers.c.base_url = "https://unused.test"'
            },
            "[::1]:9",
            (),
        ),
        (
            {"agent": "gemini"},
            {
                ".gemini/settings.json": "{ // mine\n"
                '"security": {"auth": {"selectedType": "vertex-ai",}}}'
            },
            "aiplatform.googleapis.com",
            ("gcloud",),
        ),
        (
            {"agent": "opencode", "review_model": "amazon-bedrock/claude"},
            {
                "repo/opencode.json": '{"provider": {"amazon-bedrock": '
                '{"options": {"region": "eu-west-1"}}}}'
            },
            "bedrock-runtime.eu-west-1.amazonaws.com",
            ("aws",),
        ),
    ],
)
def test_the_provider_is_found(tmp_path, monkeypatch, settings, files, host, clouds):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    provider = registry.provider(Settings(**settings), tmp_path / "repo")
    assert (provider.hosts[0], provider.clouds) == (host, clouds)
