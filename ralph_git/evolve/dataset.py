"""Where tasks come from, and their split into training, validation and test."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from ralph_git.config.load import layer_from_flags, merge_layers
from ralph_git.config.settings import Layer, Settings, as_layer
from ralph_git.errors import RalphError, Warn
from ralph_git.evolve.candidate import fingerprint
from ralph_git.evolve.compare import MIN_TEST_TASKS
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.detect.find import guess_for_checkout
from ralph_git.git import trees
from ralph_git.globs import glob_matcher
from ralph_git.history import runs
from ralph_git.model.task import Task
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.runner.project import Project
from ralph_git.text import (
    head_and_tail,
    one_line,
    parse_json,
    parse_yaml,
    plural,
    read_text,
    relative_to,
    sanitize,
)

MIN_TASKS = 6  # two for each split
MIN_TASKS_TO_DECIDE = 3 * MIN_TEST_TASKS
MORE_TASKS_HINT = "Add --from-commits, --from-runs or --tasks FILE."


class Splits(NamedTuple):
    training: list[Task]
    validation: list[Task]
    test: list[Task]


class _TaskEntry(msgspec.Struct, forbid_unknown_fields=True):
    goal: str
    verify: str | list[str] = []
    commit: str = "HEAD"
    name: str = ""
    setup: str = ""
    metric: str = ""
    target: str = ""


def from_runs(project: Project, settings: Settings) -> Iterator[Task]:
    """Yield a task for each past run whose gate failed at its start.

    A run that inherited from another is left out, since it started with part of the answer.
    """
    for run in runs.newest_first(project.repo):
        first = run.first_start
        has_commands = first.settings["gate.verify"] or first.settings["gate.metric"]
        if has_commands and not first.inherits and not first.verdict.passed:
            plan = first.plan and relative_to(first.plan, first.directory)
            gate = _gate_settings(first.settings) | {"goal.prd": plan} | _setup(settings.setup)
            yield Task(
                name=run.name,
                goal=first.goal,
                base=run.start_tree,
                overrides=gate,
                directory=first.directory,
            )


def from_file(project: Project, settings: Settings, file: Path) -> Iterator[Task]:
    try:
        entries = msgspec.convert(_entries(file), list[_TaskEntry])
    except msgspec.ValidationError as error:
        example = '[{"goal": "Fix the parser", "verify": "pytest -q", "commit": "v1.2"}]'
        raise RalphError(f"{file.name}: {error}.", f"Example: {example}") from None
    for number, each in enumerate(entries, 1):
        own = {name: getattr(each, name) or None for name in ("verify", "metric", "target")}
        gate = merge_layers(_gate_settings(as_layer(settings)), layer_from_flags(own))
        if not (gate["gate.verify"] or gate["gate.metric"]) or not each.goal.strip():
            raise RalphError(
                f"{file.name}: task {number} lacks a goal or a check.", "Give it both."
            )
        if not (tree := project.repo.resolve(each.commit, "tree")):
            raise RalphError(f"{each.commit} is no commit of this repository.", "Fetch or fix it.")
        yield Task(
            name=each.name or one_line(each.goal, 40),
            goal=each.goal.strip(),
            base=tree,
            overrides=gate | _setup(each.setup or settings.setup),
            directory=project.prefix,
        )


def from_commits(
    project: Project, settings: Settings, evaluator: Evaluator, limit: int, log: Warn
) -> list[Task]:
    """Return a task for each commit whose tests fail on its parent's code and pass on its own."""
    if not (settings.verify or settings.no_verify):
        settings = replace(
            settings, verify=guess_for_checkout(project.repo, project.prefix, "tests")
        )
    if not settings.verify:
        raise RalphError(
            "--from-commits needs the project's test command.", "Give it: --verify CMD"
        )
    pairs = list(_before_and_after(project, settings, limit))
    log(f"running the checks before and after each of {plural(len(pairs), 'commit')}")
    for latest in evaluator.probe([fixed for _, fixed in pairs[:1]]):
        if not latest.verified:
            log(f"warning: they fail on the latest one:\n{head_and_tail(latest.feedback, 600)}")
    before = evaluator.probe([task for task, _ in pairs])
    failing = [pair for pair, result in zip(pairs, before, strict=True) if not result.verified]
    log(f"they fail before {len(failing)} of those commits")
    after = evaluator.probe([fixed for _, fixed in failing])
    if after and not any(result.verified for result in after):
        raise RalphError(
            "the tests pass on no commit, in a fresh repository that cannot see this one. On the "
            f"latest:\n{head_and_tail(after[0].feedback, 1500)}",
            "Install what they need there with --setup CMD, and check --verify.",
        )
    return [task for (task, _), result in zip(failing, after, strict=True) if result.verified]


def _before_and_after(
    project: Project, settings: Settings, limit: int
) -> Iterator[tuple[Task, Task]]:
    """Yield two tasks for each recent commit: its tests on its parent's code, and on its own.

    The tests come with their settings, since no rollout could change those without a waiver.
    """
    repo, gate = project.repo, _gate_settings(as_layer(settings))
    is_test = glob_matcher((*settings.test_files, *settings.runner_configs), project.prefix)
    for commit in islice((c for c in repo.walk(repo.head) if len(c.parents) == 1), limit):
        parent, message = repo.tree_of(commit.parents[0]), sanitize(commit.message.strip())
        baseline = BaselineFiles(repo, GateSpec(settings, Baseline(parent), project.prefix))
        tests = {change.path for change in baseline.changes(commit.tree)}
        tests.update(filter(is_test, trees.changed_paths(repo, parent, commit.tree)))
        if (tree := trees.copy_paths(repo, parent, commit.tree, tests)) != commit.tree:
            goal = f"Make the failing tests pass. The change is described as:\n\n{message}"
            task = Task(
                name=commit.id[:10], goal=goal, base=tree, overrides=gate, directory=project.prefix
            )
            yield task, structs.replace(task, base=commit.tree)


def id_of(task: Task) -> str:
    return fingerprint([task.goal, task.base, task.directory])


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Drop duplicates, which would leak between splits, and sort by content."""
    by_content = {id_of(task): task for task in tasks}
    return [by_content[key] for key in sorted(by_content)]


def split(tasks: list[Task], seed: int) -> Splits:
    if len(tasks) < MIN_TASKS:
        raise RalphError(
            f"{plural(len(tasks), 'task')} cannot be split into training, validation and test.",
            f"At least {MIN_TASKS} are needed, and {MIN_TASKS_TO_DECIDE} to tell a win from luck. "
            f"{MORE_TASKS_HINT}",
        )
    # By hash, so that one more task moves at most two others, and none from training to the test.
    shuffled = sorted(tasks, key=lambda task: fingerprint([seed, task.goal, task.base]))
    third = len(tasks) // 3
    return Splits(shuffled[2 * third :], shuffled[third : 2 * third], shuffled[:third])


def _gate_settings(settings: Layer) -> Layer:
    """A holdout is for one goal, and no worker has it."""
    gate = {k: v for k, v in settings.items() if k.startswith("gate.") or k == "execution.setup"}
    return gate | {"gate.holdout": ""}


def _setup(command: str) -> Layer:
    return {"execution.setup": command} if command else {}


def _entries(file: Path) -> object:
    text = read_text(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        entries = parse_yaml(text, file.name)
    else:
        entries = parse_json(text, file.name)
    return entries["tasks"] if isinstance(entries, dict) and "tasks" in entries else entries
