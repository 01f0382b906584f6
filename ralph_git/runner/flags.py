"""From the flags of `ralph run`, or keyword arguments with their names, to a Task."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path

import msgspec

from ralph_git.config.load import layer_from_environment, layer_from_flags, merge_layers
from ralph_git.config.settings import OPTIONS, Layer
from ralph_git.errors import RalphError
from ralph_git.model.task import Task
from ralph_git.runner.project import Project, find_project
from ralph_git.text import one_line

# The flags that are no settings, since they say how one command starts.
_TASK_FLAGS = (
    *("goal", "name", "base", "worktree", "clean_slate", "new", "resume", "run"),
    *("allow_dirty", "skip_if_green", "issue"),
)
_NOT_WITH_RESUME = {
    "goal": "a goal",
    "issue": "--issue",
    "new": "--new",
    "name": "--name",
    "clean_slate": "--clean-slate",
}


def make_task(directory: Path, flags: Mapping[str, object]) -> Task:
    """Return the task for flags that were given in a directory. None stands for the default."""
    refuse_unknown(flags, [*_TASK_FLAGS, *(option.name for option in OPTIONS)], "run")
    _refuse_conflicts(flags)
    project, overrides = project_and_overrides(directory, flags)
    fields = {name: flags[name] for name in _TASK_FLAGS if flags.get(name) is not None}
    if "issue" in fields:
        fields["issue_number"] = _issue_number(fields.pop("issue"))
    try:
        task = msgspec.convert({"directory": str(project.directory), **fields}, Task)
    except msgspec.ValidationError as error:
        raise RalphError(f"{error}.".replace("$.", ""), "Give it that type.") from None
    return msgspec.structs.replace(task, overrides=overrides)


def project_and_overrides(directory: Path, flags: Mapping[str, object]) -> tuple[Project, Layer]:
    """Find the project from a directory, and the settings that override its config."""
    overrides = merge_layers(layer_from_environment(), layer_from_flags(flags))
    project = find_project(directory)
    return project, project.resolve_paths(overrides, directory.resolve())


def refuse_unknown(names: Iterable[str], known: Collection[str], function: str) -> None:
    for name in (name for name in names if name not in known):
        nearest = "".join(f"The nearest is {each}. " for each in get_close_matches(name, known, 1))
        raise RalphError(
            f'{function}() has no setting "{name}".',
            f"{nearest}Settings are named like the flags of `ralph {function}`.",
        )


def _issue_number(value: object) -> int:
    if not (match := re.fullmatch(r"#?([1-9][0-9]{0,8})", str(value).strip())):
        raise RalphError(
            f'--issue cannot be "{one_line(str(value), 100)}".',
            "It takes the number of an issue in this repository, such as 12.",
        )
    return int(match[1])


def _refuse_conflicts(flags: Mapping[str, object]) -> None:
    given = {name for name, value in flags.items() if value}
    for name, other in _NOT_WITH_RESUME.items():
        if {"resume", name} <= given:
            raise RalphError(f"--resume cannot be combined with {other}.", "Drop one.")
    if "issue" in given and given & {"goal", "prompt_file"}:
        raise RalphError(
            "--issue is the goal, so there can be no other.", 'To add to it: ralph feedback "TEXT"'
        )
    if "in_checkout" in given and given & {"worktree", "clean_slate"}:
        raise RalphError("--in-checkout cannot be combined with a work tree.", "Drop one.")
    if "skip_if_pending" in given and "clean_slate" not in given:
        raise RalphError("--skip-if-pending is for clean-slate runs.", "Add --clean-slate.")
    if "run" in given and "resume" not in given:
        raise RalphError("--run chooses the run to --resume.", "To name a new run, use --name.")
    if "base" in given and not given & {"worktree", "clean_slate"}:
        raise RalphError(
            "--base is where a new work tree starts.", "Add --clean-slate or --worktree."
        )
