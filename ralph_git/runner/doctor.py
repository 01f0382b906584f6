"""For `ralph doctor`: starting the agents and the checks in the sandbox that a run would use."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ralph_git.agents import registry
from ralph_git.agents.cli_session import agent_policy
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError, Warn
from ralph_git.events import EventBus
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.runners.results import failed
from ralph_git.git.workspace import Workspace, open_workspace
from ralph_git.model.cancel import CancelToken
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.runner.agent_preflight import refuse_broken_own_sandbox
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, project_sandbox, removing_mount_points
from ralph_git.runner.services import open_services
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.probe import probe
from ralph_git.sandbox.process import Shell
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.text import join_names, one_line


class Trial(NamedTuple):
    name: str
    error: str  # empty if it worked
    denials: tuple[str, ...]  # what the sandbox denied it, with the fixes
    sandbox: Sandbox
    could_run: bool


def try_agents(project: Project, settings: Settings) -> Iterator[Trial]:
    """Ask each CLI for its version. An --agent-cmd is only looked for, as it may cost tokens."""
    with removing_mount_points(project, settings), _open_shell(project, settings) as shell:
        refuse_broken_own_sandbox(settings, shell.sandbox)
        for agent in registry.with_fallback(settings):
            if not agent.agent_cmd:
                yield _try_agent(agent, shell, agent.agent, [agent.agent, "--version"])
            elif program := registry.first_program(agent.agent_cmd):
                name = shlex.quote(program)
                lookup = f"command -v {name} || ! echo {name}: not found"
                yield _try_agent(agent, shell, program, ["sh", "-c", lookup])


def try_checks(
    project: Project, settings: Settings, cancel: CancelToken, warn: Warn
) -> list[Trial]:
    """Run each check once, with the services, and undo what it changes, as a run does."""
    events, owner = EventBus(), f"doctor@{project.repo.git_dir.name}"
    commands = CommandRunner(settings, should_stop=cancel.reason)
    with (
        open_workspace(project.repo, warn, owner) as unconfined,
        _open_shell(project, settings) as shell,
        open_services(unconfined.with_shell(shell), commands, events) as (_, served),
    ):
        workspace = unconfined.with_shell(shell).for_run(owner, served)
        workspace, before = workspace.expecting(project.repo.read_head()), _untracked(workspace)
        spec = GateSpec(settings, Baseline(""), project.prefix, "")
        runner = CheckRunner(spec, commands, events, spec.commands)
        outputs = runner.run(workspace, workspace.snapshot())
        trials = [_trial_of(output, shell) for output in outputs]
        if new := join_names(sorted(_untracked(workspace) - before)):
            warn(f"the checks left new files, which runs keep out of commits: {new}")
        return trials


def _untracked(workspace: Workspace) -> set[str]:
    return set(workspace.ignored_or_untracked()).difference(workspace.index.ignored())


@contextmanager
def _open_shell(project: Project, settings: Settings) -> Iterator[Shell]:
    with open_shell(project, project_sandbox(project, settings), lambda _text: None) as shell:
        try:
            yield shell
        except RalphError as error:  # a service may have died of a denial
            error.hint = "\n".join([*_take_denials(shell), error.hint])
            raise


def _try_agent(settings: Settings, shell: Shell, name: str, argv: list[str]) -> Trial:
    with scratch_directory(shell.env_marker) as scratch:
        policy = agent_policy(settings, shell)._replace(scratch=scratch)
        status, output = probe(shell, argv, policy)
    if status:
        shell.explain(output, policy)
    error = _error(f"exit {status}", output) if status else ""
    return Trial(name, error, _take_denials(shell), shell.sandbox, could_run=not status)


def _trial_of(output: CheckOutput, shell: Shell) -> Trial:
    result = output.result
    tests = join_names(failed(output.tests.outcomes), 3)
    error = "" if result.passed else _error(result.result, tests or result.report)
    could_run = not (output.missing_program or "timed out" in result.result)
    return Trial(result.name, error, _take_denials(shell), shell.sandbox, could_run)


def _take_denials(shell: Shell) -> tuple[str, ...]:
    shell.denials.forget()
    return shell.denials.take()


def _error(result: str, output: str) -> str:
    return ": ".join(filter(None, (result, one_line(output.strip().rpartition("\n")[2]))))
