"""Telling from which of a run's changed files an ignored one seems to be generated."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.git import excludes, trees
from ralph_git.git.gc import GIT_ERRORS
from ralph_git.workspace.dependencies import is_manifest

_HEADER = 500  # bytes, in which a generator names itself and its input
_MAX_TOOLS = 1000  # files that are searched for the names of ignored ones
_MAX_NAMESAKES = 5  # a name that more files have, such as index.js, points to none
# Settings, and a version number that comes from git's tags.
_BY_HAND = re.compile(r"(^|/)(\.env[^/]*|_*version_*\.\w+|\.idea/.*|\.vscode/.*)$")
_NO_INPUT = re.compile(r"(?i)\.(example|sample|dist)(\.\w+)?$|\.(md|rst|lock)$|ignore$|^\.github/")
_MARKED = re.compile(r"(?i)(\b|_)((code|auto)?gen(erated)?|pb2?)(\b|_)|do not edit")
_GENERATOR = re.compile(r"(?i)(^|/)(code)?gen(erate)?([._-][^/]*)?$")
_MAIN_GENERATOR = re.compile(r"(?i)(^|/)(code)?gen(erate)?([._-](all|code))?(\.\w+)?$")
_DATABASE = (".db", ".sqlite", ".sqlite3")  # is named after the app, as many other files are
_SCHEMA = re.compile(r"\.(proto|graphqls?|gql|prisma|thrift|fbs|capnp|avsc)$|openapi|swagger")
_COMPILED = re.compile(r"(?i)\.([ch](pp|xx|c|h)?|inc|pyx|px[di]|rs|go|zig|f\d*|cu|mm?|i|s|asm)$")
_TOOL = re.compile(r"(?i)gen|build|make|compile|(^|/)(scripts?|tools?|bin|hack)/")
_RULE_FILE = re.compile(r"(?i)(make|just|task|rake)file[^/]*$|\.(mk|sh)$")
_RULE = re.compile(r"""(?i)>|\s(-o|--\w*out\w*)[ =]|\bgen|^[^\s"'][^=]*:(\s|$)""")
_WRITES = re.compile(r"""(?i)write|open\(.*["']w""")
_IMPORTS = re.compile(r"^\s*(import|from|export|#include)\b|require\(")
_WORD = re.compile(r"[\w*-][\w.*-]*")


def changed_sources(evidence: Evidence, top: Path, ignored: Mapping[str, str]) -> dict[str, str]:
    """Return the files for which a likely source has changed, each with one such.

    Each ignored file comes with the tree for which a set-up made it, or an empty string.
    """

    @cache
    def changed_since(tree: str) -> set[str]:
        with suppress(*GIT_ERRORS):  # gc may have pruned a tree that no round kept
            if tree:
                return set(trees.changed_paths(evidence.repo, tree, evidence.tree))
        return {change.path for change in evidence.changes}

    paths = list(filter(_may_be_generated, ignored))
    sources, found = _Sources(evidence, top, paths), {}
    for path in paths:
        changed = changed_since(ignored[path])
        if source := next((each for each in sources.of(path) if each in changed), ""):
            found[path] = source
    return found


class _Sources:
    def __init__(self, evidence: Evidence, top: Path, ignored: Collection[str]) -> None:
        self._evidence, self._top = evidence, top
        self._folders = {posixpath.dirname(path) for path in ignored if _is_code(path)}
        self._changed = {c.path for c in evidence.changes if self._may_be_input(c.path)}
        self._old = partial(trees.read_text, evidence.repo, evidence.spec.baseline.tree)
        self._written_by = cache(self._find_writers)
        self._words_of = cache(self._find_words)
        self._of_kind = cache(self._find_kind)

    def of(self, path: str) -> Iterator[str]:
        header = self._header(path) if _is_code(path) else ""
        is_marked = bool(_MARKED.search(f"{path}\n{header}"))
        if not path.endswith(_DATABASE):
            yield from self._namesakes(path)
        if path.endswith(excludes.EXTENSION_MODULES):
            yield from self._of_kind(_COMPILED)
        if is_marked:
            yield from (*self._of_kind(_SCHEMA), *self._of_kind(_MAIN_GENERATOR))
            yield from self._named_in(header)
        for output in (path, self._outermost(path)):
            yield from self._written_by(posixpath.basename(output), is_marked or _is_code(path))

    def _namesakes(self, path: str) -> Iterator[str]:
        """Yield rates.csv for rates_gen.py or rates.json, but not config.py for config.yaml."""
        file = PurePosixPath(path)
        for stem in (file.name.partition(".")[0], re.split(r"[._-]", file.name)[0]):
            for source in self._changed_by_name.get(f"{stem}.*", ()):
                is_beside = PurePosixPath(source).with_suffix(file.suffix) == file
                is_input = not syntax.is_source(source) or (is_beside and _is_code(path))
                if is_input and not source.endswith(file.suffix):
                    yield source

    def _find_writers(self, name: str, is_code: bool) -> list[str]:
        """List the rules and programs that seem to write a file, and the files that they name."""
        found = set[str]()
        for path in self._tools_by_word.get(name, ()):
            text = self._old(path)
            lines = [line for line in text.splitlines() if name in _WORD.findall(line)]
            lines = [line for line in lines if not _IMPORTS.search(line)]
            is_generator = _GENERATOR.search(path) or (is_code and _WRITES.search(text))
            if _has_rules(path) and not _GENERATOR.search(path):  # most of it is about other things
                rules = list(filter(_RULE.search, lines))
                now = trees.read_text(self._evidence.repo, self._evidence.tree, path)
                found.update(self._named_in("\n".join(rules)))
                if not all(rule in now for rule in rules):
                    found.add(path)
            elif lines and is_generator:
                found.update(self._with_inputs(path))
        return sorted(found & self._changed)

    def _named_in(self, text: str) -> Iterator[str]:
        """Yield the changed files that a text names, or that a program names which it names."""
        for word in sorted(set(_WORD.findall(text))):
            yield from self._changed_by_name.get(word, ())
            for program in self._programs_by_name.get(word, ()):
                yield from self._with_inputs(program)

    def _with_inputs(self, program: str) -> Iterator[str]:
        for word in (posixpath.basename(program), *self._words_of(program)):
            yield from self._changed_by_name.get(word, ())

    def _find_words(self, path: str) -> list[str]:
        return sorted(self._changed_by_name.keys() & _WORD.findall(self._old(path)))

    def _find_kind(self, kind: re.Pattern[str]) -> list[str]:
        return sorted(filter(kind.search, self._changed))

    def _may_be_input(self, path: str) -> bool:
        return not (_NO_INPUT.search(path) or self._evidence.files.is_test(path))

    def _outermost(self, path: str) -> str:
        """Return the ignored folder that a file is in, or else the file."""
        repo, tree = self._evidence.repo, self._evidence.spec.baseline.tree
        while (parent := posixpath.dirname(path)) and not trees.has_path(repo, tree, parent):
            path = parent
        return path

    def _header(self, path: str) -> str:
        with suppress(OSError), (self._top / path).open("rb") as file:
            return file.read(_HEADER).decode(errors="replace")
        return ""

    @cached_property
    def _tools_by_word(self) -> dict[str, list[str]]:
        """The committed files that may generate others, by each word in them."""
        paths, found = self._evidence.files.paths, defaultdict(list)
        tools = [path for path in paths if _has_rules(path) or _TOOL.search(path)]
        beside = [path for path in paths if posixpath.dirname(path) in self._folders]
        for path in list(dict.fromkeys([*tools, *beside, *sorted(self._changed)]))[:_MAX_TOOLS]:
            may_run = syntax.is_source(path) or _has_rules(path) or _GENERATOR.search(path)
            if may_run and self._may_be_input(path):
                for word in set(_WORD.findall(self._old(path))):
                    found[word].append(path)
        return found

    @cached_property
    def _programs_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in filter(syntax.is_source, self._evidence.files.paths):
            found[posixpath.basename(path)].append(path)
        return {name: paths for name, paths in found.items() if len(paths) <= _MAX_NAMESAKES}

    @cached_property
    def _changed_by_name(self) -> dict[str, list[str]]:
        """The changed files by their name, and by patterns: api.proto, api.* and *.proto."""
        found = defaultdict(list)
        for file in (
            PurePosixPath(path) for path in sorted(self._changed) if not is_manifest(path)
        ):
            names = [file.name, f"{file.name.partition('.')[0] or file.name}.*"]
            if not syntax.is_source(file.name):
                names.append(f"*{file.suffix}")
            for name in names:
                found[name].append(str(file))
        return {name: paths[:_MAX_NAMESAKES] for name, paths in found.items() if "." in name}


def _may_be_generated(path: str) -> bool:
    return not _BY_HAND.search(path) and (_is_code(path) or not excludes.is_build_output(path))


def _is_code(path: str) -> bool:
    return syntax.is_source(path) or path.endswith(excludes.EXTENSION_MODULES)


def _has_rules(path: str) -> bool:
    return is_manifest(path) or bool(_RULE_FILE.search(path))
