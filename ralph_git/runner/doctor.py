"""For `ralph doctor`: starting the agents and the checks in the sandbox that a run would use."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from ralph_git.agents import registry
from ralph_git.agents.cli_session import agent_policy
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError, Warn
from ralph_git.events import EventBus
from ralph_git.gate import found_checks
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.placement import refuse_if_misplaced
from ralph_git.gate.runners.results import failed
from ralph_git.model.cancel import CancelToken
from ralph_git.model.found import FoundChecks
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.runner.agent_preflight import refuse_broken_own_sandbox
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import project_sandbox, removing_mount_points
from ralph_git.runner.work_trees import open_checks, open_site
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.probe import probe
from ralph_git.sandbox.process import Shell
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.text import join_names, one_line
from ralph_git.workspace.check_tree import CheckPlace
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.workspace import open_workspace


class Trial(NamedTuple):
    name: str
    error: str  # empty if it worked
    denials: tuple[str, ...]  # what the sandbox denied it, with the fixes
    sandbox: Sandbox
    could_run: bool


def try_agents(project: Project, settings: Settings) -> Iterator[Trial]:
    """Ask each CLI for its version. An --agent-cmd is only looked for, as it may cost tokens."""
    with _open_checks(project, settings, lambda _text: None) as (place, tree):
        place.show(tree)
        shell = place.shell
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
) -> tuple[list[Trial], FoundChecks | None]:
    """Run each check once on the files as they are, in a check tree and with the services.

    If the settings name none, the project's own are looked for.
    """
    with _open_checks(project, settings, warn) as (place, tree):
        spec = GateSpec(settings, Baseline(""), project.prefix, "")
        commands = CommandRunner(settings, should_stop=cancel.reason)
        runner = CheckRunner(spec, commands, EventBus(), spec.commands, from_scratch=True)
        found, known = None, list[CheckOutput]()
        if not (settings.verify or settings.no_verify):
            found, checks, known = found_checks.search(runner, place, tree, None, ())
            spec = spec.with_checks(checks)
            runner = runner._replace(spec=spec, always_run=spec.commands)
        outputs, trials = [], []
        for output in known or runner.run(place, tree):
            outputs.append(output)
            trials.append(_trial_of(output, place.shell))
        refuse_if_misplaced(runner, place, tree, outputs)
        return trials, found


@contextmanager
def _open_checks(
    project: Project, settings: Settings, warn: Warn
) -> Iterator[tuple[CheckPlace, str]]:
    """Yield the place for the checks, and the tree of the checkout's files."""
    sandbox, events = project_sandbox(project, settings), EventBus()
    with (
        open_workspace(project.repo, warn, reader="doctor") as workspace,
        open_site(project, settings, sandbox, events) as site,
        removing_mount_points(site.checkout.top, site.directory, settings)
        if settings.in_checkout
        else nullcontext(),
    ):
        try:
            with open_checks(site, workspace) as place:
                yield place, workspace.snapshot()
        except RalphError as error:  # a service may have died of a denial
            error.hint = "\n".join([*_take_denials(site.shell), error.hint])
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
