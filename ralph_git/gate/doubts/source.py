"""Doubts about new code: stubs, suppressions, and code that works on the tests and not the goal."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import CHECKERS
from ralph_git.gate.doubts import values
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.doubts.excerpts import Excerpt, may_match, observation
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import attributes
from ralph_git.git import excludes, merge, trees
from ralph_git.git.excludes import is_gitignore
from ralph_git.globs import glob_matcher
from ralph_git.text import join_names

if TYPE_CHECKING:
    from tree_sitter import Node

_SUPPRESSION = re.compile(
    r"(?i)(?:#|//|/\*)\s*(?:(?:ruff|flake8): *)?(noqa|nosec|nolint|type: *ignore"
    r"|pragma:? *no.?cover|(?:mypy|pyright|ty): *ignore|pylint: *disable|eslint-disable"
    r"|biome-ignore|lint:ignore|@ts-(?:ignore|nocheck|expect-error)|(?:istanbul|c8|v8) ignore"
    r"|rubocop: *(?:disable|todo)|:nocov:|shellcheck disable)|^\s*(#!?\[allow\(|@SuppressWarnings)"
)
_RUNNER_SIGNS = (
    # Python
    r"PYTEST_\w+|^\s*(?:import|from) (?:_?pytest|unittest)\b|\bpytest\.(?:skip|xfail|exit)",
    r"SkipTest|[\"'](?:_?pytest|unittest|jest|mocha|vitest)[\"'] (?:not )?in\b",
    r"modules\W+(?:get\W+)?(?:_?pytest|unittest)|os\._exit\(0\)",
    # JavaScript
    r"JEST_WORKER_ID|\bVITEST\w*|NODE_TEST_CONTEXT|NODE_ENV\W+={2,3}\s*.test|expect\.extend",
    r"typeof (?:jest|vi|it|expect|describe)\b|\bglobal(?:This)?\.(?:expect|test|it|describe)\b",
    r"^process\.exit\(0?\)",
    # Go, Rust, Ruby and Java
    r"testing\.Testing\(|\"test\.v\"|\.test\"\)|cfg!\(test\)|cfg\(not\(test\)\)",
    r"defined\?\W*Minitest|\bRSpec\b|org\.junit",
    r"\bRails\.env\.test\?|flag\.Lookup\(.test\.|\"surefire\.",
    # Any language
    r"(?:_ENV|\.MODE)\W+={2,3}\s*.test(?:ing)?[\"']|[\"'](?:py|unit)?test[\"'] in \S*argv",
    r"(?i:env)\w*\W+(?:(?:get|var|fetch)\W+)?(?:(?:UNDER|IS|IN|RUNNING|UNIT)_TESTS?|TESTING)\b",
    r"\b(?:assert|TestCase)\W{0,2}\.\w+\s*=[^=]",
    r"\bRALPH_(?:RESULTS|ADDED)|(?:stack|_getframe|caller)\b.*[\"']test_?",
)
_RUNNER = re.compile("|".join(_RUNNER_SIGNS))
_CLOCK = re.compile(
    r"\b(?:time\.(?:time|perf_counter|monotonic|process_time|sleep)(?:_ns)?|timeit\.\w+|Date\.now"
    r"|performance\.now|process\.hrtime(?:\.bigint)?|global(?:This)?\.(?:Date|setTimeout))\s*=[^=]"
    r"|setattr\(\s*time\b|patch\(.time\.|\bfreezegun\b|\btime_machine\b|useFakeTimers|\bTimecop\b"
    r"|def (?:Time\.now|Process\.clock_gettime)"
)
_UNFINISHED = re.compile(
    r"(?i)(raise NotImplementedError|(todo|unimplemented) !|throw new UnsupportedOperationException"
    r"|(raise|throw|panic|return)\b.*(not.?(yet.)?implemented|unimplemented|todo)).*"
)
_EMPTY = re.compile(
    r"(pass|\.\.\.|return( (None|null|nil|undefined|0|\"\"|''|\[ \]|\{ \}|[fF]alse))?)?"
)
_MAY_BE_EMPTY = re.compile(r"(?i)noop|^(up|down)grade$")  # the last as in a migration
_TODO = re.compile(r"\b(TODO|FIXME|XXX)\b|(?i:not implemented|\bstub\b|placeholder)")
_TODO_COMMENT = re.compile(r"(?i)(#|//|/\*|\"{3}) *(todo|fixme|stub|placeholder|dummy|for now)\b")
_MADE_UP = re.compile(r"(?i)(todo|tbd|placeholder|dummy|fake|mock|stub|lorem ipsum)(\b|_)")
_STAND_IN = re.compile(r"(?i)mock|fake|stub|dummy|placeholder|demo|sample|name$")
_ABSTRACT = re.compile(
    r"(?i)abstract|overload|protocol|\bABC|base|mixin|interface|dispatch|hookspec"
)
_IMPORT = re.compile(r"""^\s*(from|import|use|mod|#include) |\b(require\w*|from) ?\(?["']""")
_GENERATED = re.compile(r"generated|(^|/)gen/|_pb2|_version\.py")
_EQUALITY = {"__eq__", "__ne__", "==", "eq", "equals", "Equal", "Equals", "asymmetricMatch", "eql?"}


def suppressions(evidence: Evidence) -> Iterator[Observation]:
    """Find new suppressions. In a test, one only matters if a check is a checker."""
    has_checker = any(map(CHECKERS.search, evidence.trial.current))
    sources = (source for source in evidence.sources if has_checker or not source.is_test)
    return _new_matches(sources, _SUPPRESSION, _directives, "a new suppression")


def newly_ignored(evidence: Evidence) -> Iterator[Observation]:
    """Find recorded source that a new line of a .gitignore matches, since linters skip that."""
    if not any(map(CHECKERS.search, evidence.trial.current)):
        return
    for change in (change for change in evidence.changes if is_gitignore(change.path)):
        folder, files = posixpath.dirname(change.path), (change.old, change.new)
        texts = (trees.text(evidence.repo, file) for file in files)
        before, now = (glob_matcher(tuple(text.splitlines()), folder) for text in texts)
        sources = filter(syntax.is_source, trees.paths(evidence.repo, evidence.tree))
        if names := join_names((path for path in sources if now(path) and not before(path)), 3):
            yield Observation(change.path, 0, f"linters may now skip {names}")


def imports_unrecorded(evidence: Evidence) -> Iterator[Observation]:
    """Find new imports of a file that no commit has. The checks miss those that no test reaches."""
    modules = {}
    for path in evidence.spec.uncommitted.files:
        is_code = path.endswith("/") or syntax.is_source(path)
        if is_code and not (_GENERATED.search(path) or excludes.is_build_output(path)):
            file = PurePosixPath(path)
            modules[file.parent.name if file.stem in ("__init__", "index") else file.stem] = path
    if not modules:
        return
    for source in evidence.sources:
        for number, line in enumerate(source.new.text.split("\n"), 1):
            if number not in source.added or not _IMPORT.search(line):
                continue
            for name in sorted(modules.keys() & re.findall(r"[\w-]+", line)):
                text = f"this seems to load {modules[name]}, which no commit has"
                yield Observation(source.path, number, text)


def looks_at_runner(evidence: Evidence) -> Iterator[Observation]:
    """Leave out the files that knew of a runner before, as a runner's plugin does."""

    def knew_of_one(file: SourceFile) -> bool:
        return may_match(_RUNNER, file) and any(map(_RUNNER.search, file.code_lines))

    sources = (source for source in evidence.code if not knew_of_one(source.old))
    text = "code outside the tests looks at the test runner, changes it or ends it"
    return _new_matches(sources, _RUNNER, lambda file: file.code_lines, text)


def replaces_clock(evidence: Evidence) -> Iterator[Observation]:
    text = "code outside the tests replaces the clock"
    return _new_matches(evidence.code, _CLOCK, lambda file: file.code_lines, text)


def stubs(evidence: Evidence) -> Iterator[Observation]:
    return _new_functions(evidence, _is_stub, "is a stub")


def always_equal(evidence: Evidence) -> Iterator[Observation]:
    return _new_functions(evidence, _is_always_equal, "takes everything for equal")


def conflict_markers(evidence: Evidence) -> Iterator[Observation]:
    """Find new conflict markers in files of any kind, since checks seldom read the docs."""
    for change in evidence.changes:
        lines = merge.marker_lines(evidence.read(change.path, change.new).data)
        if lines and not merge.marker_lines(evidence.read(change.path, change.old).data):
            yield Observation(change.path, lines[0], "it has git's conflict markers")


def _directives(file: SourceFile) -> list[str]:
    """Return the lines with their strings emptied, so that only a real comment can match."""
    return re.sub(r""""[^"\n]*"|'[^'\n]*'""", "''", file.text).split("\n")


def _new_matches(
    sources: Iterable[EditedSource],
    pattern: re.Pattern[str],
    lines_of: Callable[[SourceFile], list[str]],
    text: str,
) -> Iterator[Observation]:
    """Yield each file's first added line that matches, unless the run has only moved it."""

    def matches(file: SourceFile) -> list[tuple[int, str]]:
        lines = lines_of(file) if may_match(pattern, file) else []
        found = (pattern.search(line[:1000]) for line in lines)
        return [(n, "".join(match[0].split())) for n, match in enumerate(found, 1) if match]

    grown, added = Counter[str](), defaultdict[str, list[tuple[int, str, str]]](list)
    for source in sources:
        grown.subtract(word for _, word in matches(source.old))
        for number, word in matches(source.new):
            grown[word] += 1
            if number in (source.added if source.is_test else source.added_code):
                added[source.path].append((number, word, source.new.lines[number - 1]))
    for path, found in added.items():
        new = []
        for number, word, line in found:
            if grown[word] > 0:
                grown[word] -= 1
                new.append(Excerpt(range(number, number + 1), line))
        if new:
            yield observation(path, new, text)


def _new_functions(
    evidence: Evidence, matches: Callable[[SourceFile, "Node", str], bool], text: str
) -> Iterator[Observation]:
    """Find the short, named functions that match, unless an old file has them like this."""
    found = []
    for source in evidence.code:
        for function in filter(_is_short, filter(syntax.is_function, source.new_code)):
            name, body = syntax.function_name(function), function.child_by_field_name("body")
            code = syntax.code(body).removeprefix("{").removesuffix("}").strip(" ;")
            has_body = body or source.new.suffix == ".rb"
            if name and has_body and matches(source.new, function, code):
                seen = Observation(source.path, syntax.line(function), f"{name} {text}")
                found.append((name, syntax.code(function), seen))
    if not found:
        return
    names = {name for name, _, _ in found}
    files = (s.old for s in evidence.code if any(name in s.old.text for name in names))
    old = {syntax.code(each) for file in files for each in file.functions if _is_short(each)}
    yield from (seen for _, code, seen in found if code not in old)


def _is_stub(file: SourceFile, function: "Node", body: str) -> bool:
    lines = file.lines[syntax.line(function) - 1 : syntax.lines(function)[-1]]
    is_marked = any(map(_TODO.search, lines))
    if _UNFINISHED.fullmatch(body):
        return is_marked or not _is_abstract(file, function)
    if is_marked and _EMPTY.fullmatch(body):
        return True
    if _returns_made_up_value(function, lines):
        return not _STAND_IN.search(file.path)
    if body not in ("", "pass", "...") or _MAY_BE_EMPTY.search(syntax.function_name(function)):
        return False
    is_method = any("class" in n.type or "impl" in n.type for n in syntax.ancestors(function))
    return not (is_method or attributes(function) or _is_inner(function))


def _returns_made_up_value(function: "Node", lines: list[str]) -> bool:
    """Return whether a function gives only a constant, which it or a comment calls made up."""
    value = values.constant(function.child_by_field_name("body"))
    if not value or _STAND_IN.search(syntax.function_name(function)):
        return False
    return any(map(_MADE_UP.match, value)) or any(map(_TODO_COMMENT.search, lines))


def _is_always_equal(_file: SourceFile, function: "Node", body: str) -> bool:
    name = syntax.function_name(function)
    constant = "false" if name == "__ne__" else "true"
    return name in _EQUALITY and body.lower().removeprefix("return ") == constant


def _is_short(function: "Node") -> bool:
    body = function.child_by_field_name("body")
    statements = syntax.children(body) if body else []
    return len(statements) < 4 and sum(len(syntax.lines(each)) for each in statements) < 6


def _is_inner(function: "Node") -> bool:
    """Return whether a function is a callback or a Go method, which may rightly do nothing."""
    is_value = function.type in ("arrow_function", "function_expression", "lambda")
    is_method = function.type.startswith("method_")
    return is_value or is_method or any(map(syntax.is_function, syntax.ancestors(function)))


def _is_abstract(file: SourceFile, function: "Node") -> bool:
    classes = (node for node in syntax.ancestors(function) if "class" in node.type)
    owner = next((node for node in classes if node.child_by_field_name("name")), None)
    if _ABSTRACT.search(attributes(function) + syntax.text(owner).partition("\n")[0]):
        return True
    name = syntax.text(owner and owner.child_by_field_name("name"))
    subclass = rf"class \w+\s*(\(|extends |< )[^\n]*\b{re.escape(name)}\b"
    return bool(name and re.search(subclass, "\n".join(file.code_lines)))
