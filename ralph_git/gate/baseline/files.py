"""Finding the changes to the baseline: to tests and fixtures, and to settings and scripts."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.baseline import makefile, scripts, sections
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import is_as_strict, tests_in
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.git.trees import FileChange
from ralph_git.globs import glob_matcher
from ralph_git.model.verdict import GateSpec

CHECKERS = re.compile(
    r"ruff|mypy|pyright|flake8|pylint|pycodestyle|\bblack\b|isort|bandit|lint|prettier|biome"
    r"|\btsc\b|tsconfig|typecheck|clippy|\bfmt\b|gofmt|\bvet\b|golangci|rubocop|shellcheck"
    r"|codespell|typos|phpcs|phpstan|psalm|credo|\bty check|type-check|check-types|\bformat\b"
)
SET_UP_CODE = re.compile(r"conftest\.py$|[sS]etup(Tests)?\.[cm]?[jt]sx?$")
_SET_UP_OPTION = re.compile(
    r"""(?:setupFiles\w*|globalSetup|"?require"?|pytest_plugins|testEnvironment|testRunner)"""
    r"""["']?\s*[:=]\s*(\[[^\]]*|\S+)|(?:--require|--import|--file| -[rp])[ =](\S+)"""
)
_RUST_MODULE = re.compile(r"(^|/)src/.*\.rs$")
_TASK_FILES = {"just": "[jJ]ustfile", "rake": "Rakefile", "task": "Taskfile.y*ml"}


class BaselineChange(NamedTuple):
    change: FileChange  # from the baseline
    is_test: bool  # as opposed to a setting or a script
    content: bytes | None = None  # to put in its place, if that is not simply the old file
    moved_to: FileChange | None = None  # for a deleted test file, the added one that it became

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def is_added(self) -> bool:
        return self.change.old is None

    @property
    def is_added_test(self) -> bool:
        return self.is_added and self.is_test

    def only_adds_tests(self, repo: Repo) -> bool:
        """Return whether a test file still has each of its old tests, word for word."""
        if not (self.is_test and syntax.is_source(self.path)):
            return False
        old, new = (SourceFile(self.path, trees.content(repo, f)) for f in self.change[1:])
        before, now = ({syntax.text(test.node) for test in tests_in(each)} for each in (old, new))
        return before < now


class BaselineFiles:
    """Tells which files belong to a gate's baseline."""

    def __init__(self, repo: Repo, spec: GateSpec) -> None:
        self._repo, self._spec, self._tree = repo, spec, spec.baseline.tree
        self._is_config = glob_matcher(spec.settings.runner_configs, spec.directory)
        self._has_test_name = glob_matcher(spec.settings.test_files, spec.directory)

    def changes(self, tree: str) -> list[BaselineChange]:
        every = trees.changes(self._repo, self._tree, tree)
        found = (self._classify(c, tree) for c in every if c.path not in self._spec.input_files)
        changes = [each for each in found if each and not self._may_stay(each)]
        changes = [each for each in changes if not self._updates_own_test(each)]
        return self._with_moves(_without_new_rust_modules(changes), tree)

    def added_in(self, tree: str) -> list[str]:
        return [each.path for each in trees.changes(self._repo, self._tree, tree) if not each.old]

    def is_test(self, path: str) -> bool:
        is_set_up = self._is_config(path) and SET_UP_CODE.search(path)
        return bool(self._has_test_name(path) or is_set_up)

    def is_setting(self, path: str) -> bool:
        return self._is_config(path) or path in self._uses.scripts

    def text_behind(self, command: str) -> str:
        """Return a command with all that it runs, and the options that settings give pytest."""
        uses = scripts.find_uses(self._repo, self._tree, self._spec.directory, [command])
        options = re.findall(r"(?m)^addopts.*", "\n".join(self._settings_texts))
        return "\n".join([*uses.commands, *options])

    @cached_property
    def paths(self) -> list[str]:
        """All files of the baseline's tree, the code too."""
        return trees.paths(self._repo, self._tree)

    @cached_property
    def has_tests(self) -> bool:
        has_results = any(run.passed + run.failed for run in self._spec.baseline.tests.values())
        return has_results or any(map(self._has_test_name, self.paths))

    @cached_property
    def _uses(self) -> scripts.CheckUses:
        return scripts.find_uses(self._repo, self._tree, self._spec.directory, self._spec.commands)

    def _classify(self, change: FileChange, tree: str) -> BaselineChange | None:
        path, name = change.path, posixpath.basename(change.path)
        if path in self._uses.scripts or self._is_task_file(path):
            return BaselineChange(change, is_test=False)
        if self.is_test(path) or (change.old and self._is_set_up_file(path)):
            return BaselineChange(change, is_test=True)
        if self._is_config(path) or self._has_changed_check(change):
            return BaselineChange(change, is_test=False)
        if name in sections.FORMATS and (content := self._with_old_sections(change, tree)):
            return BaselineChange(change, False, content)
        return None

    def _with_moves(self, changes: list[BaselineChange], tree: str) -> list[BaselineChange]:
        added = {each.path: each.change for each in changes if each.is_test and each.is_added}
        if not added or all(each.change.new for each in changes):
            return changes
        # An allowance for the old path must not reach a new one that it does not cover.
        is_allowed = glob_matcher(self._spec.settings.allow_test_edits_in, self._spec.directory)
        every = trees.renames(self._repo, self._tree, tree)
        every |= _moved_fixtures(changes, {*every, *every.values()})
        renames = {old: new for old, new in every.items() if is_allowed(new) or not is_allowed(old)}
        moves = [each._replace(moved_to=added.get(renames.get(each.path, ""))) for each in changes]
        targets = {each.moved_to for each in moves}
        return [each for each in moves if each.change not in targets]

    def _may_stay(self, found: BaselineChange) -> bool:
        """Return whether a file was added for the checks to have anything to run."""
        if not found.is_added or found.content:
            return False
        is_named = posixpath.basename(found.path) in " ".join(self._uses.commands)
        return is_named or self._may_add(found.path)

    def _updates_own_test(self, found: BaselineChange) -> bool:
        """Return whether a task has edited an earlier task's test, and made it no weaker."""
        (path, old, new), of_run = found.change, self._spec.baseline.of_run
        if not (of_run and found.is_test and old and new) or trees.find(self._repo, of_run, path):
            return False
        return is_as_strict(*(SourceFile(path, trees.content(self._repo, f)) for f in (old, new)))

    def _may_add(self, name: str) -> bool:
        """A project without tests may get them and their settings, and an empty one anything."""
        if self.has_tests:
            return False
        is_for_checker = CHECKERS.search(name) and not self._has_test_name(name)
        return not (is_for_checker and any(map(syntax.is_source, self.paths)))

    def _with_old_sections(self, change: FileChange, tree: str) -> bytes | None:
        format = sections.FORMATS[name := posixpath.basename(change.path)]
        if name == "package.json" and change.old:
            now = scripts.find_uses(self._repo, tree, self._spec.directory, self._spec.commands)
            used = self._uses.npm_scripts(change.path)
            names = {*used, *now.npm_scripts(change.path)} if used else set()
            format = format._replace(sections=(*format.sections, *(("scripts", n) for n in names)))
        old, new = (trees.content(self._repo, file) for file in (change.old, change.new))
        return sections.with_old_sections(format, old, new, self._may_add)

    def _has_changed_check(self, change: FileChange) -> bool:
        """Return whether the part that concerns the checks has changed in a build's file."""
        name = posixpath.basename(change.path)
        parts, targets = self._uses.makefiles, makefile.targets_in(self._uses.commands)
        if targets and (name in makefile.NAMES or change.path in parts):
            others = parts if change.path in parts else {}
            texts = ("\n".join((others | {change.path: t}).values()) for t in self._texts(change))
            old, new = (makefile.deciding_lines(text, targets) for text in texts)
            is_used = change.old or any(posixpath.basename(p) in makefile.NAMES for p in self.paths)
            return bool(is_used) and old != new
        if name.startswith("vite.config."):
            old, new = (syntax.values_of_key(name, text, "test") for text in self._texts(change))
            return old != new
        return False

    def _is_task_file(self, path: str) -> bool:
        commands = " ".join(self._uses.commands)
        used = tuple(
            glob for tool, glob in _TASK_FILES.items() if re.search(rf"\b{tool} ", commands)
        )
        return glob_matcher(used, "")(path)

    def _is_set_up_file(self, path: str) -> bool:
        stem = posixpath.splitext(posixpath.basename(path))[0]
        return syntax.is_source(path) and stem in self._set_up_names

    @cached_property
    def _settings_texts(self) -> list[str]:
        folder, own = self._spec.directory, (*sections.FORMATS, "vite.config.")
        names = (p for p in self.paths if posixpath.dirname(p) == folder)
        configs = (p for p in names if self._is_config(p) or posixpath.basename(p).startswith(own))
        return [_without_exports(trees.read_text(self._repo, self._tree, p)) for p in configs]

    @cached_property
    def _set_up_names(self) -> set[str]:
        """The names, without suffix, of the files that settings load before the tests."""
        values = (
            a or b
            for text in (*self._settings_texts, *self._uses.commands)
            for a, b in _SET_UP_OPTION.findall(text)
        )
        words = (word for value in values for word in re.findall(r"[\w./-]+", value))
        stems = (re.sub(r"\.([cm]?[jt]sx?|py|rb)$", "", word) for word in words)
        return {posixpath.basename(stem) for stem in stems} - {"index"}

    def _texts(self, change: FileChange) -> Iterator[str]:
        return (trees.text(self._repo, file) for file in (change.old, change.new))


def _moved_fixtures(changes: list[BaselineChange], renamed: set[str]) -> dict[str, str]:
    """Pair by name those that changed too much for git, so that a waiver can show the change."""
    by_name = defaultdict(list)
    for each in changes:
        if each.is_test and not (each.path in renamed or syntax.is_source(each.path)):
            by_name[posixpath.basename(each.path)].append(each)
    moves = {}
    for namesakes in by_name.values():
        deleted = [each.path for each in namesakes if not each.change.new]
        added = [each.path for each in namesakes if each.is_added]
        if len(deleted) == len(added) == 1:
            moves[deleted[0]] = added[0]
    return moves


def _without_new_rust_modules(changes: list[BaselineChange]) -> list[BaselineChange]:
    """Leave out the added modules, without which a crate does not build, unless one was deleted."""
    modules = [each for each in changes if _RUST_MODULE.search(each.path)]
    added = {each for each in modules if each.is_added}
    is_replacement = any(not each.change.new for each in modules)
    return changes if is_replacement else [each for each in changes if each not in added]


def _without_exports(config: str) -> str:
    """Drop the "require" keys of package.json's exports, which name the code and no set-up file."""
    return re.sub(r'"exports"\s*:\s*\{(?s:.*?)\n {0,4}\}', "", config)


def with_restored(repo: Repo, tree: str, changes: list[BaselineChange]) -> str:
    """Return the tree with these changes undone."""
    files = {
        c.path: trees.new_file(repo, c.content) if c.content else c.change.old for c in changes
    }
    files |= dict.fromkeys(each.moved_to.path for each in changes if each.moved_to)
    return trees.edit(repo, tree, files)


def metric_scripts(repo: Repo, spec: GateSpec) -> set[str]:
    """Return the scripts that compute the metric, unless the agent may edit them."""
    if spec.settings.allow_test_edits:
        return set()
    uses = scripts.find_uses(repo, spec.baseline.tree, spec.directory, [spec.settings.metric])
    is_allowed = glob_matcher(spec.settings.allow_test_edits_in, spec.directory)
    return {path for path in uses.scripts if not is_allowed(path)}
