"""Following a command through task runners and shell scripts, to the programs that it ends in."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from ralph_git.gate import shell
from ralph_git.gate.detect import tasks, tools
from ralph_git.gate.detect.files import ProjectFiles, is_aside, is_within, upwards
from ralph_git.gate.detect.tasks import Runner
from ralph_git.gate.detect.tools import Kind
from ralph_git.gate.shell import Call, joined

_MAX_DEPTH = 20
_UNREADABLE = "cannot be followed to its end"
_NODE_RUNNERS = r"npm|pnpm|yarn|bun(?! test)|nr|turbo|lerna|nx|run-[sp]|npm-run-all2?|node --run"
_NODE_VERBS = ("run", "run-script", "run-many", "workspace", "workspaces", "foreach")
_NODE_MEMBERS = ("--filter", "-F", "--workspace", "workspace", "--scope")
_NODE_ALL = {"-r", "--recursive", "--workspaces", "-ws", "workspaces", "turbo", "lerna", "nx"}
_FOLDER_OPTIONS = ("-C", "--prefix", "--dir", "--cwd", "--directory")


class Leaf(NamedTuple):
    """A call that leads to nothing further that can be read."""

    call: Call
    words: tuple[str, ...]  # without its launchers
    kind: Kind | None
    language: str
    refusal: str = ""
    is_named: bool = False  # it is a check by its own words, and not only by its task's name


class _Context(NamedTuple):
    """What the task or script that has a call says about it."""

    kind: Kind | None = None
    language: str = ""
    depth: int = 0


class _Target(NamedTuple):
    runner: Runner
    folder: str
    name: str


@dataclass
class Follower:
    files: ProjectFiles
    leaves: list[Leaf] = field(default_factory=list)
    kind: Kind | None = None  # by the name of the first task or script
    _seen: set[tuple[str, ...]] = field(default_factory=set)

    def follow(self, script: str, folder: str, context: _Context) -> None:
        for call in shell.calls(script, folder):
            self._follow_call(call, context)

    def _follow_call(self, call: Call, context: _Context) -> None:
        words = tools.unwrapped(call.words)
        if not words:
            return
        if reason := _refusal(words, context):
            leaf = _leaf(call, words, context)
            kind = "tests" if "test" in words else leaf.kind  # as in a container
            self.leaves.append(leaf._replace(kind=kind, refusal=reason))
        elif targets := list(_targets(self.files, call, words)):
            for target in targets:
                self._follow_task(call, target, context)
        elif inline := _inline_script(call, words):
            self.follow(inline, call.folder, context._replace(depth=context.depth + 1))
        elif tools.identify(words)[0]:
            self.leaves.append(_leaf(call, words, context))
        elif scripts := self._scripts(call, words[0]):
            for path in scripts:
                self._follow_script(path, call.folder, context)
        elif inner_call := _without_package_manager(call, words):
            self._follow_call(inner_call, context._replace(depth=context.depth + 1))
        else:
            self.leaves.append(_leaf(call, words, context))

    def _follow_script(self, path: str, folder: str, context: _Context) -> None:
        if inner := self._enter((folder, path), posixpath.basename(path), "", context):
            self.follow(self.files.text(path), folder, inner)

    def _follow_task(self, call: Call, target: _Target, context: _Context) -> None:
        runner, folder, name = target
        task = runner.tasks_in(self.files, folder).get(name)
        key = (runner.command, folder, name)
        if not (task and (inner := self._enter(key, name, runner.language, context))):
            return
        if reason := tools.refusal_of_name(name):
            self.leaves.append(Leaf(call, (name,), None, "", reason))
        if context.depth > _MAX_DEPTH:
            self.leaves.append(Leaf(call, (name,), None, "", _UNREADABLE))
            return
        for needed in task.needs:
            self._follow_task(call, target._replace(name=needed), inner)
        arguments = _passed_on(call, name) if runner is tasks.NODE else ""
        for script in task.scripts:
            self.follow(script + arguments, folder, inner)

    def _enter(
        self, key: tuple[str, ...], name: str, language: str, context: _Context
    ) -> _Context | None:
        """Return the context inside a task or a script, unless that has been followed before."""
        if key in self._seen:
            return None
        self._seen.add(key)
        kind = tools.kind_of_name(name)
        if not context.depth:
            self.kind = self.kind or kind
        return _Context(kind, language or context.language, context.depth + 1)

    def _scripts(self, call: Call, name: str) -> list[str]:
        """List the shell scripts that a name may stand for, as `$(dirname "$0")/lib.sh` does."""
        base, paths = posixpath.basename(name), [joined(call.folder, name)]
        if "$" in name + call.folder and "/" in name:
            paths = [joined(f, base) for f, names in self.files.names.items() if base in names]
        is_given_to_a_shell = tools.starts_with(r"(ba|da|z)?sh|source|\.", call.words)

        def is_shell(text: str) -> bool:
            if text.startswith("#!"):
                return bool(re.match(r"#!.*sh\b", text))
            return bool(text) and bool(is_given_to_a_shell or name.endswith(".sh"))

        if re.search(r"(mvn|gradle)w$", name):
            return []
        return [path for path in paths if is_shell(self.files.text(path))]


def follow(files: ProjectFiles, command: str, folder: str) -> Follower:
    follower = Follower(files)
    follower.follow(command, folder, _Context())
    return follower


def _refusal(words: tuple[str, ...], context: _Context) -> str:
    if context.depth > _MAX_DEPTH:
        return _UNREADABLE
    if not tools.starts_with("g?make", words):
        return tools.refusal(words)
    if any("$" in folder for folder in _values(words, _FOLDER_OPTIONS)):
        return _UNREADABLE
    values = (word.partition("=")[2].split() for word in words if "=" in word)
    return next(filter(None, map(tools.refusal, (words, *filter(None, values)))), "")


def _leaf(call: Call, words: tuple[str, ...], context: _Context) -> Leaf:
    kind, language = tools.identify(words)
    if kind:
        return Leaf(call, words, kind, language, is_named=True)
    if tools.is_chore(words):
        return Leaf(call, words, None, context.language)
    names = [
        posixpath.basename(word) for word in words[:3] if re.fullmatch(r"\w[\w./:-]*|\./\S+", word)
    ]
    kind = tools.kind_of_name(" ".join(names))
    is_python = any(word.endswith(".py") for word in names)
    language = "python" if is_python else context.language
    return Leaf(call, words, context.kind or kind, language, is_named=bool(kind))


def _inline_script(call: Call, words: Sequence[str]) -> str:
    if tools.starts_with("concurrently", words):
        return "\n".join(words[1:]).replace("npm:", "npm run ")
    is_after_a_shell = call.words[-len(words) - 1 :][0] in ("-c", "-ec", "-lc")
    return words[0] if is_after_a_shell and " " in words[0] else ""


def _without_package_manager(call: Call, words: Sequence[str]) -> Call | None:
    """pnpm and Yarn run a package's program if no script has its name."""
    if len(words) < 2 or words[0] not in ("pnpm", "yarn", "bun"):
        return None
    rest = tuple(words[2:] if words[1] == "run" else words[1:])
    is_program = (
        tools.identify(rest)[0] or tools.refusal(rest) or tools.starts_with(_NODE_RUNNERS, rest)
    )
    return call._replace(written=call.written[-len(rest) :]) if is_program else None


def _passed_on(call: Call, name: str) -> str:
    """Return the arguments that go to a script of package.json."""
    if name not in call.words or tools.starts_with("turbo|lerna|nx|run-.|npm-run.*", call.words):
        return ""
    rest = call.written[call.words.index(name) + 1 :]
    if call.words[0] == "npm":
        rest = rest[rest.index("--") :] if "--" in rest else ()
    return "".join(f" {word}" for word in rest if word != "--")


def _targets(files: ProjectFiles, call: Call, words: tuple[str, ...]) -> Iterator[_Target]:
    """Yield the tasks that a call runs. Where that is in doubt, it yields too many."""
    folders = _values(words, _FOLDER_OPTIONS)
    folder = joined(call.folder, folders[0] if folders else "")
    if tools.starts_with(_NODE_RUNNERS, words):
        yield from _node_targets(files, folder, words)
    elif tools.starts_with("g?make", words):
        named = tuple(_values(words, ("-f", "--file")))
        runner = tasks.MAKE._replace(files=named) if named else tasks.MAKE
        known = runner.tasks_in(files, folder)
        others = (word for word in words[1:] if word not in (*named, *folders))
        names = [word for word in others if re.fullmatch(r"[a-zA-Z.][^=]*", word)] or [""]
        for name in (name for name in names if name in known):
            yield _Target(runner, folder, name)
    for runner in tasks.OTHERS:
        if runner.command.split()[0] in (call.words[0], words[0]):
            known = runner.tasks_in(files, folder)
            yield from (_Target(runner, folder, word) for word in call.words[1:] if word in known)


def _node_targets(files: ProjectFiles, folder: str, words: tuple[str, ...]) -> Iterator[_Target]:
    own = words[: words.index("--")] if "--" in words else words
    members = _values(own, (*_NODE_MEMBERS, "-w") if words[0] == "npm" else _NODE_MEMBERS)
    skipped = {*_NODE_VERBS, *members, *_values(own, _FOLDER_OPTIONS)}
    names = [word for word in own[1:] if word not in skipped and not word.startswith("-")]
    if words[0] in ("npm", "pnpm", "yarn", "bun", "nr", "node"):
        names = ["test" if name == "t" else name for name in names[:1]]
    if words[:2] == ("npm", "ci"):
        return
    if members or _NODE_ALL.intersection(own):
        folders = _members(files, folder, members)
    else:
        folders = [each for each in upwards(folder) if files.find(each, "package.json")][:1]
    for each in folders:
        for script in tasks.NODE.tasks_in(files, each):
            if any(fnmatchcase(script, name) for name in names):
                yield _Target(tasks.NODE, each, script)


def _members(files: ProjectFiles, root: str, filters: list[str]) -> list[str]:
    """Return the packages that the filters name, or all if one of them is no plain name."""
    packages = (f for f, names in files.names.items() if "package.json" in names and f != root)
    every = [folder for folder in packages if is_within(folder, root)]
    named = []
    for folder in every:
        name = files.data(f"{folder}/package.json").get("name")
        if any(each == name or joined(root, each) == folder for each in filters):
            named.append(folder)
    if filters and len(named) >= len(filters):
        return named
    return [folder for folder in every if not is_aside(folder, root)] or every


def _values(words: Sequence[str], options: Sequence[str]) -> list[str]:
    found = []
    for word, following in zip(words, (*words[1:], ""), strict=True):
        option, has_value, value = word.partition("=")
        if option in options:
            found.append(value if has_value else following)
    return found
