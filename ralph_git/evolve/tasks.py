"""Where tasks come from, and their split into training, validation and test."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ralph_git import config
from ralph_git.errors import Refusal
from ralph_git.evolve.candidate import fingerprint
from ralph_git.evolve.evaluator import Evaluator, Task
from ralph_git.gate.frozen import matcher
from ralph_git.history import experiments, runs, trees
from ralph_git.settings import Layer, Settings, as_layer
from ralph_git.start import detect
from ralph_git.start.request import Project
from ralph_git.text import head_and_tail, one_line, parse_json, parse_yaml, plain, plural, read_text

FEWEST = 6  # two for each split


class Splits(NamedTuple):
    training: list[Task]
    validation: list[Task]
    test: list[Task]


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    goal: str
    verify: str | list[str] = []
    commit: str = "HEAD"
    name: str = ""
    setup: str = ""
    metric: str = ""
    target: str = ""


def from_runs(project: Project, settings: Settings) -> Iterator[Task]:
    """An heir's start has part of the answer, and a gate that holds at once measures nothing."""
    for run in runs.each(project.repo):
        first = run.first
        is_judged = first.settings["gate.verify"] or first.settings["gate.metric"]
        if is_judged and not first.inherits and not first.verdict.holds:
            plan = first.plan and posixpath.relpath(f"/{first.plan}", f"/{first.directory}")
            gate = _gate(first.settings) | {"goal.prd": plan} | _setup(settings.setup)
            yield Task(run.name, first.goal, first.verdict.tree, gate, first.directory)


def from_file(project: Project, settings: Settings, file: Path) -> Iterator[Task]:
    try:
        written = msgspec.convert(_entries(file), list[_Written])
    except msgspec.ValidationError as error:
        example = '[{"goal": "Fix the parser", "verify": "pytest -q", "commit": "v1.2"}]'
        raise Refusal(f"{file.name}: {error}.", f"Example: {example}") from None
    for number, each in enumerate(written, 1):
        own = {
            "verify": each.verify or None,
            "metric": each.metric or None,
            "target": each.target or None,
        }
        gate = config.merge(_gate(as_layer(settings)), config.from_flags(own))
        if not (gate["gate.verify"] or gate["gate.metric"]) or not each.goal.strip():
            raise Refusal(f"{file.name}: task {number} lacks a goal or a check.", "Give it both.")
        tree = experiments.resolve_tree(project.repo, each.commit)
        name, gate = (
            each.name or one_line(each.goal, 40),
            gate | _setup(each.setup or settings.setup),
        )
        yield Task(name, each.goal.strip(), tree, gate, project.prefix)


def from_commits(
    project: Project, settings: Settings, evaluator: Evaluator, limit: int
) -> list[Task]:
    """A commit is a task if its tests fail on its parent's code, and pass on its own."""
    repo, found = project.repo, detect.checks(project.directory, project.repo.top)
    gate = _gate(as_layer(settings))
    if not settings.verify:
        gate |= {"gate.verify": found.verify, "gate.junit": found.junit}
    if not gate["gate.verify"]:
        raise Refusal("--from-commits needs the project's test command.", "Give it: --verify CMD")
    is_test = matcher((*settings.test_files, *settings.runner_configs), project.prefix)
    posed, solved = [], []
    for step in experiments.recent_steps(repo, limit):
        tests = filter(is_test, trees.changed_paths(repo, step.before, step.after))
        if (tree := trees.graft(repo, step.before, step.after, tests)) != step.after:
            goal = (
                f"Make the failing tests pass. The change is described as:\n\n{plain(step.message)}"
            )
            posed.append(task := Task(step.id[:10], goal, tree, gate, project.prefix))
            solved.append(task._replace(tree=step.after))
    first = zip(posed, solved, evaluator.probe(posed), strict=True)
    failing = [(task, fixed) for task, fixed, result in first if not result.verified]
    after = evaluator.probe([fixed for _, fixed in failing])
    if after and not any(result.verified for result in after):
        raise Refusal(
            "the tests pass on no commit, in a fresh repository that cannot see this one. On the "
            f"latest:\n{head_and_tail(after[0].feedback, 1500)}",
            "Install what they need there with --setup CMD, and check --verify.",
        )
    return [task for (task, _), result in zip(failing, after, strict=True) if result.verified]


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """In an order that depends on the tasks alone. A twin in another split would leak."""
    by_content = {fingerprint([task.goal, task.tree, task.directory]): task for task in tasks}
    return [by_content[key] for key in sorted(by_content)]


def split(tasks: list[Task], seed: int) -> Splits:
    if len(tasks) < FEWEST:
        raise Refusal(
            f"{plural(len(tasks), 'task')} cannot be split into training, validation and test.",
            f"At least {FEWEST} are needed. Add --from-commits, --from-runs or --tasks FILE.",
        )
    # By hash, so that one more task moves at most two others, and none from training to the test.
    shuffled = sorted(tasks, key=lambda task: fingerprint([seed, task.goal, task.tree]))
    third = len(tasks) // 3
    return Splits(shuffled[2 * third :], shuffled[third : 2 * third], shuffled[:third])


def _gate(settings: Layer) -> Layer:
    return {k: v for k, v in settings.items() if k.startswith("gate.") or k == "execution.setup"}


def _setup(command: str) -> Layer:
    return {"execution.setup": command} if command else {}


def _entries(file: Path) -> object:
    text = read_text(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        entries = parse_yaml(text, file.name)
    else:
        entries = parse_json(text, file.name)
    return entries["tasks"] if isinstance(entries, dict) and "tasks" in entries else entries
