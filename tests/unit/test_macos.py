"""What is passed and said on macOS. Nothing here has run on one."""

import json
import sys

from ralph_git.agents.adapter import SessionOptions
from ralph_git.agents.claude import Claude
from ralph_git.cli import cron
from ralph_git.config.settings import Settings
from ralph_git.model.task import Task
from ralph_git.runner import agent_preflight
from ralph_git.runner.project import open_project
from ralph_git.sandbox.policy import Sandbox


def test_claudes_own_sandbox_allows_local_ports_and_keeps_the_users_hosts(tmp_path):
    own = '{"sandbox": {"network": {"allowedDomains": ["pypi.org"]}}}'
    argv = Claude(SessionOptions(tmp_path, arguments=("--settings", own), sandbox="own")).argv()
    network = json.loads(argv[argv.index("--settings") + 1])["sandbox"]["network"]
    assert network == {"allowedDomains": ["pypi.org"], "allowLocalBinding": True}
    assert argv.count("--settings") == 1 and "bypassPermissions" not in argv


def test_cron_add_says_that_the_keychain_cannot_be_read(project, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    job = open_project(project.dir), Task(directory=str(project.dir), goal="Go")
    assert "claude setup-token" in cron._warnings(*job, {})[-1]
    assert "Keychain" not in "".join(cron._warnings(*job, {"CLAUDE_CODE_OAUTH_TOKEN": "x"}))


def test_the_start_says_that_a_detached_server_may_survive(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    [warning] = agent_preflight.warnings(Settings(agent="claude"), Sandbox())
    assert "may outlive the round" in warning
