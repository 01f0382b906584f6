"""Readers of task runners. Each gives a folder's tasks by name."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ralph_git.gate.baseline import makefile
from ralph_git.gate.detect.files import ProjectFiles, Table, items, string, strings, table
from ralph_git.gate.shell import joined

_MAX_SUBSTITUTIONS = 5  # of a make variable whose value has another
_MAX_LINE = 10_000  # characters, after which none is substituted


class Recipe(NamedTuple):
    scripts: list[str]
    needs: list[str] = []  # the tasks that run with it


Tasks = Mapping[str, Recipe]


class Runner(NamedTuple):
    command: str  # which is followed by a task's name
    files: tuple[str, ...]
    read: Callable[[ProjectFiles, str], Tasks]
    language: str = ""

    def tasks_in(self, files: ProjectFiles, folder: str) -> Tasks:
        path = files.find(folder, *self.files)
        return files.read_once(self.read, path) if path else {}


def _package_json(files: ProjectFiles, path: str) -> Tasks:
    scripts = table(files.data(path), "scripts")
    return {
        name: Recipe(strings(script), [f"pre{name}", f"post{name}"])
        for name, script in scripts.items()
    }


def _composer(files: ProjectFiles, path: str) -> Tasks:
    def command(line: str) -> str:
        return re.sub(r"^@(?=php |composer )", "", line).replace("@", "composer run-script ", 1)

    scripts = table(files.data(path), "scripts")
    return {name: Recipe(list(map(command, strings(lines)))) for name, lines in scripts.items()}


def _deno(files: ProjectFiles, path: str) -> Tasks:
    tasks = table(files.data(path), "tasks")
    return {name: _from_table(task, "command", "dependencies") for name, task in tasks.items()}


def read_makefile(files: ProjectFiles, path: str) -> Tasks:
    """The task with an empty name is the first."""
    folder, texts, pending = path.rpartition("/")[0], dict[str, str](), [path]
    while pending:
        if (path := pending.pop(0)) not in texts:
            texts[path] = files.text(path)
            pending += (joined(folder, name) for name in makefile.included_by(texts[path]))
    rules, assignments = makefile.parse("\n".join(texts.values()))
    values = {name: lines[-1].partition("=")[2].strip() for name, lines in assignments.items()}
    values["MAKE"] = "make"

    def expanded(line: str) -> str:
        for _ in range(_MAX_SUBSTITUTIONS):
            if len(line) < _MAX_LINE:
                line = re.sub(r"(?<!\$)\$[({](\w+)[)}]", lambda m: values.get(m[1], ""), line)
        return line.replace("$$", "$").replace("$(shell ", "$(")

    # Make runs these as it reads the file. Only those that may be refused are of interest.
    on_reading = [expanded(v) for v in values.values() if re.search(r"\$\(shell .*install", v)]
    tasks: dict[str, Recipe] = {}
    for target, lines in rules.items():
        needs = [each for line in lines if line[:1] == ":" for each in expanded(line[1:]).split()]
        scripts = [expanded(line).lstrip("@-+") for line in lines if line[:1] != ":"]
        tasks |= dict.fromkeys(expanded(target).split(), Recipe([*on_reading, *scripts], needs))
    return tasks | {"": Recipe([], [name for name in rules if name[:1].isalnum()][:1])}


def _justfile(files: ProjectFiles, path: str) -> Tasks:
    recipes = re.findall(
        r"(?m)^@?([\w-]+)[^:\n]*:(?!=)(.*)((?:\n(?:[ \t].*)?$)*)", files.text(path)
    )
    return {
        name: Recipe([re.sub(r"(?m)^\s*[@-]*|\{\{.*?\}\}", "", body)], re.findall(r"[\w-]+", needs))
        for name, needs, body in recipes
    }


def _taskfile(files: ProjectFiles, path: str) -> Tasks:
    tasks = {}
    for name, task in table(files.data(path), "tasks").items():
        own = table(task)
        steps = items(own.get("cmds") or own.get("cmd")) if own else items(task)
        others = (*items(own.get("deps")), *filter(table, steps))
        scripts = [string(step) or string(table(step).get("cmd")) for step in steps]
        tasks[name] = Recipe(scripts, [string(x) or string(table(x).get("task")) for x in others])
    return tasks


def _in_pyproject(*keys: str) -> Callable[[ProjectFiles, str], Tasks]:
    def read(files: ProjectFiles, path: str) -> Tasks:
        tasks = table(files.data(path), "tool", *keys)
        return {name: _from_table(task, "cmd", "sequence") for name, task in tasks.items()}

    return read


def _from_table(task: Any, script_key: str, needs_key: str) -> Recipe:
    own: Table = table(task)
    scripts = strings(own.get(script_key) or own.get("shell") or task)
    needs = strings(own.get(needs_key) or own.get("composite"))
    return Recipe(scripts, [*needs, *scripts])


NODE = Runner("npm run", ("package.json",), _package_json, "node")
MAKE = Runner("make", makefile.NAMES, read_makefile)
OTHERS = (
    Runner("just", ("justfile", "Justfile", ".justfile"), _justfile),
    Runner("task", ("Taskfile.yml", "Taskfile.yaml"), _taskfile),
    Runner("composer run-script", ("composer.json",), _composer, "php"),
    Runner("deno task", ("deno.json",), _deno, "node"),
    Runner("poe", ("pyproject.toml",), _in_pyproject("poe", "tasks"), "python"),
    Runner("pdm run", ("pyproject.toml",), _in_pyproject("pdm", "scripts"), "python"),
    Runner(
        "hatch run",
        ("pyproject.toml",),
        _in_pyproject("hatch", "envs", "default", "scripts"),
        "python",
    ),
)
