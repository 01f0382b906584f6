"""Asking again for the commands that `ralph push` has withheld from a run's journal."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from ralph_git.config.settings import BY_KEY, Settings
from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo
from ralph_git.history.outgoing import Cleaner
from ralph_git.model.run import Run

# The settings without which a run would work in another way, each with those that can replace it.
_NEEDED = {
    "agent.command": ("agent_cmd", "agent"),
    "gate.verify": ("verify", "no_verify"),
    "gate.metric": ("metric",),
    "gate.holdout": ("holdout",),
    "execution.setup": ("setup",),
    "execution.service": ("service",),
    "sandbox.command": ("sandbox_cmd", "sandbox"),
}
_FOR_CHECKS = ("gate.verify", "gate.metric", "execution.setup", "execution.service")


def refuse_if_not_given_again(run: Run, settings: Settings) -> None:
    if flags := _missing_flags(run, settings, _NEEDED):
        raise RalphError(
            f"{run.name} came from a remote, which was not given all of its commands.",
            f"Give them again: ralph run --resume --run {run.name} {flags}",
        )


def refuse_without_private_plan(repo: Repo, run: Run) -> None:
    if run.has_private_plan and not (repo.top / run.plan).is_file():
        raise RalphError(
            f"{run.name} works on the plan {run.plan}, which no commit has and this clone lacks.",
            f"Copy it from where the run last worked, to {repo.top / run.plan}",
        )


def with_configured_checks(run: Run, configured: Settings) -> Run:
    """Return the run with the config's commands in place of any withheld ones, for a merge."""
    if flags := _missing_flags(run, configured, _FOR_CHECKS):
        raise RalphError(
            f"the merge cannot be checked: {run.name} came from a remote without its {flags}.",
            "Put that into ralph.config.json. To merge without the checks: ralph apply --no-verify",
        )
    names = (BY_KEY[key].name for key in _FOR_CHECKS if key in run.latest_start.withheld)
    settings = replace(run.settings, **{name: getattr(configured, name) for name in names})
    return replace(run, settings=settings)


def with_commands_of(run: Run, fetched: Run, clean: Cleaner) -> Run:
    """Return the fetched run with its baseline tests under the checks that were given again."""
    commands = {clean(command): command for command in run.settings.verify}
    tests = {commands.get(name, name): each for name, each in fetched.baseline.tests.items()}
    return replace(fetched, baseline=structs.replace(fetched.baseline, tests=tests))


def _missing_flags(run: Run, settings: Settings, keys: Iterable[str]) -> str:
    defaults = Settings()

    def is_given(key: str) -> bool:
        return any(getattr(settings, name) != getattr(defaults, name) for name in _NEEDED[key])

    missing = (key for key in keys if key in run.latest_start.withheld and not is_given(key))
    return " ".join(
        f"{BY_KEY[key].flag} {'DIR' if key == 'gate.holdout' else 'CMD'}" for key in missing
    )
