"""Telling from which committed files an ignored one seems to be generated."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.git import excludes, trees
from ralph_git.workspace.dependencies import is_manifest

_HEADER = 500  # bytes, in which a generator names itself and its input
_MAX_MAKERS = 1000  # files that are searched for the names of ignored ones
_DEPTH = 2  # a rule names its script, and that its input
# Settings, and a version number that comes from git's tags.
_BY_HAND = re.compile(r"(^|/)(\.env[^/]*|_*version_*\.\w+|\.idea/.*|\.vscode/.*)$")
_NO_INPUT = re.compile(r"(?i)example|sample|\.dist$|\.(md|rst|lock)$|ignore$|^\.github/")
_GENERATED = re.compile(r"(?i)(\b|_)((code|auto)?gen(erat\w+)?|pb2?)(\b|_)|do not edit")
_SCHEMA = re.compile(r"\.(proto|graphqls?|gql|prisma|thrift|fbs|capnp|avsc)$|openapi|swagger")
_COMPILED = re.compile(r"\.(c|cc|cpp|h|hpp|pyx|pxd|pxi|rs|f90|cu)$")
_WRITES = re.compile(r"""(?i)write|open\(.*["']w|\s>>? ?["$\w./]|\s(-o|--\w*out\w*)[ =]""")
_IMPORTS = re.compile(r"^\s*(import|from|export|#include)\b|require\(")
_RULE_FILE = re.compile(r"(?i)(make|just|task|rake)file[^/]*$|\.mk$")
_TOOL = re.compile(r"(?i)gen|build|make|compile|(^|/)(scripts?|tools?|bin|hack)/")
_NAME = re.compile(r"[\w*-][\w.*-]*\.\w+")


def changed_sources(evidence: Evidence, top: Path, ignored: list[str]) -> dict[str, str]:
    """Return the files for which the run has changed a likely source, each with one such."""
    changed = {change.path for change in evidence.changes if not _NO_INPUT.search(change.path)}
    ignored = [p for p in ignored if not (_BY_HAND.search(p) or excludes.is_build_output(p))]
    finder, found = _Sources(evidence, top, changed, ignored), {}
    for path in ignored:
        if source := next((each for each in finder.of(path) if each in changed), ""):
            found[path] = source
    return found


class _Sources:
    def __init__(
        self, evidence: Evidence, top: Path, changed: Collection[str], ignored: list[str]
    ) -> None:
        self._evidence, self._top = evidence, top
        self._folders = {posixpath.dirname(path) for path in ignored if _is_code(path)}
        self._changed = sorted(path for path in changed if not evidence.files.is_test(path))
        self._old = partial(trees.read_text, evidence.repo, evidence.spec.baseline.tree)
        self._makers = cache(self._find_makers)

    def of(self, path: str) -> Iterator[str]:
        header = self._header(path) if _is_code(path) else ""
        is_marked = bool(_GENERATED.search(f"{path}\n{header}"))
        yield from self._namesakes(path)
        if path.endswith(excludes.EXTENSION_MODULES):
            yield from self._changed_by_kind[_COMPILED]
        if is_marked:
            yield from self._changed_by_kind[_SCHEMA]
            yield from self._changed_by_kind[_GENERATED]
            yield from self._named_in(header, _DEPTH)
        for output in (path, self._outermost(path)):
            yield from self._makers(posixpath.basename(output), is_marked or _is_code(path))

    def _namesakes(self, path: str) -> Iterator[str]:
        """Yield rates.csv for rates_gen.py or rates.json, but not config.py for config.yaml."""
        file = PurePosixPath(path)
        for stem in (file.name.partition(".")[0], re.split(r"[._-]", file.name)[0]):
            for source in self._changed_by_stem.get(stem, ()):
                is_input = not syntax.is_source(source) or (
                    _is_code(path) and posixpath.splitext(source)[0] == str(file.with_suffix(""))
                )
                if is_input and not source.endswith(file.suffix):
                    yield source

    def _find_makers(self, name: str, is_code: bool) -> list[str]:
        """List the files that seem to write one of this name, and the files that those name."""
        evidence, found = self._evidence, []
        for path in self._tools_by_word.get(name, ()):
            text = self._old(path)
            lines = [line for line in text.splitlines() if _names(line, name)]
            if _has_rules(path):  # most of it is about other things
                rules = "\n".join(filter(partial(_is_rule, name), lines))
                now = trees.read_text(evidence.repo, evidence.tree, path).splitlines()
                found += [] if set(rules.splitlines()) <= set(now) else [path]
                found += self._named_in(rules, _DEPTH)
            elif lines and (_GENERATED.search(path) or (is_code and _is_maker(path, text))):
                found += [path, *self._named_in(text, _DEPTH - 1)]
        return found

    def _named_in(self, text: str, depth: int) -> Iterator[str]:
        for name in sorted(set(_NAME.findall(text))):
            for path in self._by_name.get(name, ()):
                yield path
                if depth > 1 and syntax.is_source(path):
                    yield from self._named_in(self._old(path), depth - 1)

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
        files, found = self._evidence.files, defaultdict(list)
        tools = [path for path in files.paths if _has_rules(path) or _TOOL.search(path)]
        beside = [path for path in files.paths if posixpath.dirname(path) in self._folders]
        for path in list(dict.fromkeys([*self._changed, *tools, *beside]))[:_MAX_MAKERS]:
            may_run = syntax.is_source(path) or _has_rules(path) or _GENERATED.search(path)
            if may_run and not (_NO_INPUT.search(path) or files.is_test(path)):
                for word in set(re.findall(r"[\w.-]+", self._old(path))):
                    found[word].append(path)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The committed files by their name, and by a pattern such as *.proto."""
        paths = (path for path in self._evidence.files.paths if not is_manifest(path))
        found = defaultdict(list)
        for path in paths:
            found[posixpath.basename(path)].append(path)
        for path in self._changed:
            if not syntax.is_source(path):
                found[f"*{posixpath.splitext(path)[1]}"].append(path)
        return found

    @cached_property
    def _changed_by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._changed:
            if stem := posixpath.basename(path).partition(".")[0]:
                found[stem].append(path)
        return found

    @cached_property
    def _changed_by_kind(self) -> dict[re.Pattern[str], list[str]]:
        kinds = (_COMPILED, _SCHEMA, _GENERATED)
        return {kind: list(filter(kind.search, self._changed))[:1] for kind in kinds}


def _is_code(path: str) -> bool:
    return syntax.is_source(path) or path.endswith(excludes.EXTENSION_MODULES)


def _has_rules(path: str) -> bool:
    return is_manifest(path) or bool(_RULE_FILE.search(path))


def _names(line: str, name: str) -> bool:
    return bool(
        re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", line)
    ) and not _IMPORTS.search(line)


def _is_rule(name: str, line: str) -> bool:
    return bool(
        _WRITES.search(line) or _GENERATED.search(line.replace(name, "")) or f"{name}:" in line
    )


def _is_maker(path: str, text: str) -> bool:
    return syntax.is_source(path) and bool(_WRITES.search(text))
