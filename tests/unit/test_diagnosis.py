"""Reading from a command's output what the sandbox denied it."""

import json

import pytest

from ralph_git.hosts import Host
from ralph_git.sandbox.bubblewrap import Bubblewrap
from ralph_git.sandbox.policy import Policy


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", "x")
    for name in ("repo/.git", ".my tool/deep", ".tool", ".local/share", ".aws"):
        (tmp_path / name).mkdir(parents=True)

    def explain(output, network=True, **fields):
        top = tmp_path / "repo"
        sandbox = Bubblewrap(top=top, protected=(), hidden=(), all_agent_paths=(), **fields)
        causes = sandbox.explain(output.replace("@", str(tmp_path)), Policy(network=network))
        return "\n".join(causes).replace(str(tmp_path), "@")

    return explain


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        ("/bin/sh: 1: cannot create @/.tool/x: Read-only file system", "it: --writable @/.tool"),
        ("OSError: [Errno 30] Read-only file system: '@/.my tool/x'", "--writable '@/.my tool'"),
        ("EROFS: read-only file system, mkdir '@/.tool/a/b'", "it: --writable @/.tool"),
        ("to create `@/.tool/x`\n\nCaused by:\n  Read-only file system", "it: --writable @/.tool"),
        (
            "mkdir @/.local/share/a/b: read-only file system",
            "created it: --writable @/.local/share/a",
        ),
        (
            json.dumps('ok /a/b\ntouch: "@/.tool/x": Read-only file system\n/c'),
            "--writable @/.tool",
        ),
        ("temporary file @/sedkI5nRx: Read-only file system", "leave the sandbox: --writable @"),
        ("Read-only file system: '@/tmpa_1b2c3d'", "leave the sandbox: --writable @"),
        ("Read-only file system: '@/.my tool/deep/x.lock'", "it: --writable '@/.my tool/deep'"),
        ("temporary file @/.new/a/x: Read-only file system", "created it: --writable @/.new"),
        ("NoCredentialsError: Unable to locate credentials", "--writable @/.aws"),
    ],
)
def test_the_fix_names_the_directory(explain, output, fix):
    assert explain(output).partition("\n")[0].endswith(fix)


@pytest.mark.parametrize(
    "output",
    [
        "pytest\n    assert render('GITHUB_TOKEN') == '@/.aws'",
        'raise OSError(30, "Read-only file system", "/etc/app.conf")',
        "assert 'Read-only file system' in message",
        "cat: @/.aws/missing: No such file or directory",
        "connect: Network is unreachable",
    ],
)
def test_the_sandbox_is_not_blamed_for_the_rest(explain, output):
    assert explain(output) == ""


def test_no_flag_is_advised_for_gits_files_and_a_risk_is_named(explain):
    assert "No flag opens git's" in explain("'@/repo/.git/index.lock': Read-only file system")
    assert "gives the agent those credentials: --pass-env" in explain("x\nGITHUB_TOKEN is not set")
    assert "if the agent may change" in explain("/usr/bin/x: Read-only file system")


def test_a_connection_that_never_came_to_the_proxy_is_explained(explain):
    output = "connect: Network is unreachable"
    assert "refused a direct connection" in explain(output, allowed_hosts=(Host("a.test"),))
    assert "drop --no-network" in explain(output, network=False)
