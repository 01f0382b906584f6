"""What the rules for doubts look at: a run's diff, its results and its rounds."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.plan_check import read_plan
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import test_lines
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File, FileChange
from ralph_git.model.verdict import GateSpec, Verdict

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_ROUNDS = 100  # the latest, whose own changes are read
_KEPT_BYTES = 600_000  # of source that stays parsed, which takes some 60 times as much memory
_PROSE = re.compile(r"(?i)\.(md|rst|adoc|txt)$|(^|/)(LICEN[SC]E|NOTES?|TODO|CHANGES)$")
_FOR_READERS = re.compile(
    r"(?i)(^|/)docs?/|readme|notes?|todo|change|news|history|licen[sc]e|progress|status|plan|log"
)
_BUILD_INPUT = re.compile(r"(requirements|constraints|CMake).*\.txt$")
_NOT_OURS = re.compile(r"(^|/)(vendor|third_party|dist|docs?|examples?)/|\.min\.js$|\.pb\.go$")

_TOOL = re.compile(
    r"(?i)(^|/)(scripts?|tools?|ci|hack|xtask|fuzz\w*|\.\w+)/|(^|[/_.-])(bench|test|gen(erate)?\b)"
    r"|(^|/)(setup|noxfile|build|manage|gulpfile|gruntfile)\.\w+$|\.conf(ig)?\.\w+$"
)

# A comment that a compiler, a checker or doctest reads.
_DIRECTIVE = re.compile(rb">>>|```|//go:|noqa|type: |pragma|@ts-|eslint|nolint")


class Observation(NamedTuple):
    path: str
    line: int
    text: str


def is_tool(path: str) -> bool:
    """Return whether a file builds, tests or measures the product, and is no part of it."""
    return bool(_TOOL.search(path))


@dataclass
class EditedSource:
    old: SourceFile
    new: SourceFile
    is_test: bool

    @property
    def path(self) -> str:
        return self.new.path

    @cached_property
    def added(self) -> set[int]:
        """The numbers of the lines that are new or changed."""
        from rapidfuzz.distance import Levenshtein

        old, new = ([line.strip() for line in f.data.split(b"\n")] for f in (self.old, self.new))
        return {op.dest_pos + 1 for op in Levenshtein.editops(old, new) if op.tag != "delete"}

    @cached_property
    def added_code(self) -> set[int]:
        """The added lines that belong to no test."""
        return set() if self.is_test else self.added - test_lines(self.new)

    @property
    def new_code(self) -> Iterator["Node"]:
        """The nodes that have a part on those lines."""
        return self.new.nodes_on(self.added_code)


@dataclass
class Evidence:
    repo: Repo
    spec: GateSpec
    files: BaselineFiles
    trial: BaselineTrial
    verdicts: tuple[Verdict, ...]  # the kept ones, and last the one that is being made
    flaky: frozenset[str]
    _kept: dict[FileChange, EditedSource] = field(default_factory=dict)
    _kept_bytes: int = 0

    @property
    def tree(self) -> str:
        return self.verdicts[-1].tree

    @property
    def has_results(self) -> bool:
        """Whether the checks tell each test's outcome."""
        return bool(self.verdicts[-1].stored_results)

    @cached_property
    def changes(self) -> list[FileChange]:
        return self.changes_between(self.spec.baseline.tree, self.tree)

    @property
    def sources(self) -> Iterator[EditedSource]:
        """Take one at a time, and keep no node: those of a wide change would not fit in memory."""
        return self.sources_in(self.changes)

    @property
    def code(self) -> Iterator[EditedSource]:
        """The sources that are no test files."""
        return self.sources_in(each for each in self.changes if not self.is_test(each.path))

    @property
    def request(self) -> str:
        """What the user has asked for."""
        return f"{self.spec.goal}\n{self.plan_text}"

    @cached_property
    def plan_text(self) -> str:
        return read_plan(self.repo, self.spec, self.tree).decode(errors="replace")

    @property
    def steps(self) -> Iterator[tuple[Verdict, Verdict]]:
        """Each round's verdict, after the one before it."""
        return pairwise(self.verdicts[-_MAX_ROUNDS:])

    @property
    def agents_steps(self) -> Iterator[tuple[Verdict, Verdict]]:
        """The same, but each earlier verdict has the tree with what people changed in between."""
        for before, after in self.steps:
            yield structs.replace(before, tree=after.before or before.tree), after

    def changes_between(self, old: str, new: str) -> list[FileChange]:
        every = trees.changes(self.repo, old, new)
        return [change for change in every if change.path not in self.spec.input_files]

    def sources_in(self, changes: Iterable[FileChange]) -> Iterator[EditedSource]:
        for change in changes:
            if syntax.is_source(change.path) and not _NOT_OURS.search(change.path):
                yield self._kept.get(change) or self._read_source(change)

    def sources_with_tests(self, changes: Iterable[FileChange]) -> Iterator[EditedSource]:
        """Rust has tests in any file."""
        return self.sources_in(c for c in changes if c.path.endswith(".rs") or self.is_test(c.path))

    def _read_source(self, change: FileChange) -> EditedSource:
        old, new = (self.read(change.path, file) for file in (change.old, change.new))
        source = EditedSource(old, new, self.is_test(change.path))
        if self._kept_bytes + (size := len(old.data) + len(new.data)) <= _KEPT_BYTES:
            self._kept[change] = source
            self._kept_bytes += size
        return source

    def read(self, path: str, file: File | None) -> SourceFile:
        return SourceFile(path, trees.content(self.repo, file, syntax.MAX_SOURCE_BYTES))

    def version(self, path: str, tree: str) -> SourceFile:
        return self.read(path, trees.find(self.repo, tree, path))

    def is_test(self, path: str) -> bool:
        return self.files.is_test(path) or self.files.is_setting(path)

    def users_of(self, path: str) -> list[str]:
        """List the source files that have this file's name in them."""
        found = trees.paths_with_text(self.repo, self.tree, posixpath.basename(path))
        return [each for each in found if each != path and syntax.is_source(each)]

    def is_prose(self, change: FileChange) -> bool:
        """Return whether a change is only to comments, or to a text that no code reads."""
        if syntax.is_source(change.path):
            old, new = (self.read(change.path, file) for file in (change.old, change.new))
            code = [[line.rstrip() for line in f.code_lines if line.strip()] for f in (old, new)]
            has_text = bool(old.data and new.data) and old.data != new.data
            return has_text and code[0] == code[1] and not _DIRECTIVE.search(new.data)
        name = posixpath.basename(change.path)
        is_input = self.is_test(change.path) or _BUILD_INPUT.search(change.path)
        is_named = any(name in command for command in self.trial.current)
        # A project's own .txt file, such as a list of words, may be read under no fixed name.
        is_data = change.old and name.endswith(".txt") and not _FOR_READERS.search(change.path)
        is_text = bool(_PROSE.search(name)) and not (is_input or is_named or is_data)
        return is_text and not self.users_of(change.path)
