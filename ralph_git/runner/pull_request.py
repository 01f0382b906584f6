"""Opening a run's pull request, with the person's pre-push hook confined as a check is."""

import os
import shlex
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.github.publish import publish
from ralph_git.github.push import PushOptions
from ralph_git.model.run import Run
from ralph_git.report.overview import Overview
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, sandbox_for_checks, trusted_settings
from ralph_git.sandbox.credentials import GITHUB_TOKENS
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Tail
from ralph_git.text import sanitize

_HOOK_OUTPUT = 2000  # bytes


def open_pull_request(
    repo: Repo, run: Run, events: EventBus, with_my_commits: bool = False
) -> None:
    options = PushOptions(partial(_run_hook, repo, run, events), with_my_commits)
    publish(Overview(repo, run), options, events)


def _run_hook(repo: Repo, run: Run, events: EventBus, argv: list[str], line: str) -> None:
    """Run the hook as git would, but in the sandbox and with no token. Raise if it refuses."""
    project, settings = Project(repo, repo.top), trusted_settings(repo, run)
    events.info("running your pre-push hook, as a check is run")
    # Git LFS's hook would need the login. The push uploads its files itself.
    script = f"unset {' '.join(GITHUB_TOKENS)}; GIT_LFS_SKIP_PUSH=1 exec {shlex.join(argv)}"
    policy, output = Policy(network=not settings.no_network), Tail(_HOOK_OUTPUT)
    with (
        open_shell(project, sandbox_for_checks(project, settings), events.warn, run) as shell,
        NamedTemporaryFile(buffering=0) as stdin,
        Path(os.devnull).open("wb") as log,
    ):
        stdin.write(line.encode())
        status = shell.run(
            ["sh", "-c", script],
            policy,
            log,
            on_output=lambda each: output.add(each.lines),
            should_stop=lambda elapsed: elapsed.running > settings.verify_timeout,
            stdin=Path(stdin.name),
            merge_stderr=True,
        )
        if status:
            shell.explain(str(output), policy)
            said = sanitize(str(output)).strip() or "no output"
            raise RalphError(
                f"your pre-push hook refuses the push (exit {status}): {said}",
                f"The run is safe here. Once that is fixed: ralph pr --run {run.name}",
            )
