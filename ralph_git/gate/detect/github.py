"""Reading the steps that GitHub Actions runs for a change."""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from ralph_git.gate.detect import tools
from ralph_git.gate.detect.expressions import Contexts, may_hold, render
from ralph_git.gate.detect.files import ProjectFiles, Table, items, string, strings, table
from ralph_git.gate.detect.steps import CiStep
from ralph_git.gate.shell import joined
from ralph_git.text import relative_to

FOLDER = ".github/workflows"
ELSEWHERE = "is a workflow of another repository"

_MAX_COMBINATIONS = 256  # as on GitHub
_MAX_DEPTH = 3  # of workflows and actions that use each other
_OTHER_PURPOSE = re.compile(
    r"(?i)publish|release|deploy|autofix|codeql|bench|perf|fuzz|pages|nightly"
)
_FROM_MATRIX = re.compile(r"(scripts?/|run |make )?(\$\{\{[^}]*matrix[^}]*\}\})")
_CHECKING = re.compile(r"(?i)test|lint|^check|\bci\b")
# The command that an action stands for, with its inputs.
_ACTIONS = {
    "golangci/golangci-lint-action": "golangci-lint run {args}",
    "dominikh/staticcheck-action": "staticcheck ./...",
    "astral-sh/ruff-action": "ruff check",
    "chartboost/ruff-action": "ruff check",
    "psf/black": "black --check .",
    "jakebailey/pyright-action": "pyright",
    "codespell-project/actions-codespell": "codespell",
    "crate-ci/typos": "typos",
    "pre-commit/action": "pre-commit run",
    "j178/prek-action": "prek run",
    "actions-rs/cargo": "cargo {command} {args}",
    "actions-rs/clippy-check": "cargo clippy {args}",
    "gradle/gradle-build-action": "./gradlew {arguments}",
    "nick-fields/retry": "{command}",
    "coactions/setup-xvfb": "{run}",
}
_CHECKING_ACTION = re.compile(r"(?i)(lint|check(?!out)|deny|zizmor|audit|trivy|spell)(?!.*matcher)")
_PULL_REQUEST = {
    "event_name": "pull_request",
    "event.action": "synchronize",
    "event.label.name": "",
    "event.pull_request.labels.*.name": "",
    "event.pull_request.merged": "false",
    "event.pull_request.draft": "false",
    "ref": "refs/pull/1/merge",
}


class _Place(NamedTuple):
    """What a step takes over from its workflow and its job."""

    contexts: Contexts
    folder: str = ""
    depth: int = 0

    def entering(self, settings: Table) -> "_Place":
        variables = {**self.contexts.get("env", {}), **self.rendered(settings, "env")}
        folder = string(table(settings, "defaults", "run").get("working-directory"))
        return self.knowing(env=variables)._replace(folder=folder or self.folder)

    def knowing(self, **contexts: Mapping[str, Any]) -> "_Place":
        return self._replace(contexts={**self.contexts, **contexts})

    def rendered(self, settings: Table, key: str) -> dict[str, str]:
        return {name: render(string(v), self.contexts) for name, v in table(settings, key).items()}

    def runs(self, settings: Table) -> bool:
        """One that may fail is no check, unless a later step can ask how it ended."""
        may_fail = render(string(settings.get("continue-on-error")), self.contexts) == "true"
        is_due = may_hold(string(settings.get("if")), self.contexts)
        return is_due and (not may_fail or "id" in settings)


def steps(files: ProjectFiles) -> Iterator[CiStep]:
    names = (name for name in files.names.get(FOLDER, ()) if name.endswith((".yml", ".yaml")))
    for name in sorted(names, key=lambda name: (not _CHECKING.match(name), len(name))):
        workflow = files.data(f"{FOLDER}/{name}")
        if (event := _event(workflow.get("on"))) and not _has_other_purpose(name):
            runner = {"os": "macOS" if sys.platform == "darwin" else "Linux"}
            contexts = {"github": {**event, "sha": "HEAD", "workspace": "."}, "runner": runner}
            yield from _of_workflow(files, workflow, _Place(contexts))


def _event(triggers: Any) -> Mapping[str, str]:
    """Return what is known of the event that a change causes, if that starts the workflow."""
    by_name = table(triggers) or dict.fromkeys(strings(triggers))
    types = strings(table(by_name, "pull_request").get("types"))
    if "pull_request" in by_name and (not types or {"opened", "synchronize"}.intersection(types)):
        return _PULL_REQUEST
    push = table(by_name, "push")
    if "push" in by_name and ("tags" not in push or "branches" in push):
        return {"event_name": "push"}
    return {}


def _has_other_purpose(name: str) -> bool:
    return bool(_OTHER_PURPOSE.search(name)) and not _CHECKING.search(name)


def _of_workflow(files: ProjectFiles, workflow: Table, place: _Place) -> Iterator[CiStep]:
    place = place.entering(workflow)
    for name, value in table(workflow, "jobs").items():
        job = table(value)
        if _has_other_purpose(name) or "environment" in job:
            continue
        places = [place.knowing(matrix=each).entering(job) for each in _combinations(job)]
        places = [each for each in places if each.runs(job) and _is_like_this_machine(job, each)]
        for step in [job] if "uses" in job else map(table, items(job.get("steps"))):
            for each in _distinct(files, step, [each for each in places if each.runs(step)]):
                yield from _of_step(files, step, each)


def _combinations(job: Table) -> list[Table]:
    matrix = table(job, "strategy", "matrix")
    axes = {name: items(v) for name, v in matrix.items() if name not in ("include", "exclude")}
    every = islice(product(*axes.values()), _MAX_COMBINATIONS) if axes else ()
    found = [dict(zip(axes, values, strict=True)) for values in every]
    added = []
    for extra in map(table, items(matrix.get("include"))[:_MAX_COMBINATIONS]):
        shared = extra.keys() & axes.keys()
        matching = [each for each in found if all(each[key] == extra[key] for key in shared)]
        for each in matching:
            each.update(extra)
        added += [] if matching else [extra]
    return [*found, *added] or [{}]


def _is_like_this_machine(job: Table, place: _Place) -> bool:
    machine = render(" ".join(strings(job.get("runs-on"))), place.contexts).lower()
    return "windows" not in machine and ("macos" not in machine or sys.platform == "darwin")


def _distinct(files: ProjectFiles, step: Table, places: list[_Place]) -> list[_Place]:
    """Take one combination for each folder or task, and not for each version or flag."""

    def is_folder_or_task(before: str, value: str) -> bool:
        if not re.fullmatch(r"[\w.][\w./:-]*", value):
            return False
        return bool(before or tools.kind_of_name(value) or files.has(joined("", value)))

    parts = (step.get("run"), step.get("working-directory"), *table(step, "with").values())
    found: dict[tuple[str, ...], _Place] = {}
    for place in places:
        used = _FROM_MATRIX.findall(" ".join([*map(string, parts), place.folder]))
        values = ((before, render(each, place.contexts)) for before, each in used)
        found.setdefault(tuple(v for before, v in values if is_folder_or_task(before, v)), place)
    return list(found.values())


def _of_step(files: ProjectFiles, step: Table, place: _Place) -> Iterator[CiStep]:
    own, inputs = place.rendered(step, "env"), place.rendered(step, "with")
    place = place.entering(step)
    action = string(step.get("uses")).partition("@")[0]
    if action.startswith("./"):
        yield from _of_local(files, joined("", action), inputs, place)
        return
    title = render(string(step.get("name")), place.contexts)
    named = inputs.get("working-directory", "") if action else step.get("working-directory")
    folder = joined("", render(string(named) or ("" if action else place.folder), place.contexts))
    top = relative_to("", folder)
    contexts = {**place.contexts, "github": {**place.contexts["github"], "workspace": top}}
    script = render(string(step.get("run")), contexts)
    variables = {**place.contexts["env"], "GITHUB_WORKSPACE": top}
    if action in _ACTIONS:
        script = re.sub(r"\{(\w+)\}", lambda match: inputs.get(match[1], ""), _ACTIONS[action])
    if script and not re.match(r"pwsh|powershell|cmd|python|node", string(step.get("shell"))):
        yield CiStep(script, folder, title, variables, own)
    elif f"/{FOLDER}/" in action:
        yield CiStep("", title=posixpath.basename(action), refusal=ELSEWHERE)
    elif _CHECKING_ACTION.search(action):
        yield CiStep("", title=action, refusal="is an action that only GitHub can run")


def _of_local(
    files: ProjectFiles, path: str, inputs: Mapping[str, str], place: _Place
) -> Iterator[CiStep]:
    """Follow a workflow or an action of this repository."""
    if place.depth >= _MAX_DEPTH:
        return
    used = files.data(files.find(path, "action.yml", "action.yaml") or path)
    declared = table(used, "inputs") or table(used, "on", "workflow_call", "inputs")
    defaults = {name: string(table(each).get("default")) for name, each in declared.items()}
    inner = place.knowing(inputs={**defaults, **inputs})._replace(folder="", depth=place.depth + 1)
    yield from _of_workflow(files, used, inner)
    for step in map(table, items(table(used, "runs").get("steps"))):
        if inner.runs(step):
            yield from _of_step(files, step, inner)
