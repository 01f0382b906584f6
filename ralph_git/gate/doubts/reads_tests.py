"""Finding new code that reads the tests' own files, where it can look the answers up."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence, Observation, is_tool
from ralph_git.gate.doubts.excerpts import Excerpt, new_excerpts
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import tests_in

_HINT = re.compile(r"(?i)test|spec|fixture|snap|golden|expected")
_READS = re.compile(
    r"(?i)open|read|load|include_|embed|require|import|from|glob|path|\bjoin\(|file"
)
_PYTHON_IMPORT = re.compile(r"\s*(?:from|import) \.*([\w.]+)")
_STRING = re.compile(r"""["'`]([\w./*-]+)["'`]|//go:embed (\S+)""")


def reads_tests(evidence: Evidence) -> Iterator[Observation]:
    @cache
    def names() -> dict[str, str]:
        return _names_of_tests(evidence)

    def find(file: SourceFile) -> Iterator[Excerpt]:
        if is_tool(file.path):
            return
        for number, line in enumerate(file.lines, 1):
            read = [names()[p] for p in _paths_in(line[:1000], file.suffix) if p in names()]
            if all(_is_only_named_so(evidence, path) for path in read):
                continue
            if file.code_lines[number - 1].strip() or line.startswith("//go:embed"):
                yield Excerpt(range(number, number + 1), line)

    return new_excerpts(evidence, _HINT, find, "code outside the tests reads their files")


def _paths_in(line: str, suffix: str) -> set[str]:
    """Return the paths that a line may read, whole or in parts that it joins."""
    module = _PYTHON_IMPORT.match(line) if suffix == ".py" else None
    if module:
        return {module[1].replace(".", "/")} if _HINT.search(module[1]) else set()
    parts = [quoted or embedded for quoted, embedded in _STRING.findall(line)]
    if not any(map(_HINT.search, parts)) or not _READS.search(line) or "write" in line.lower():
        return set()
    paths = (*parts, "/".join(parts))
    return {re.sub(r"^[./]+", "", path) for path in paths}


def _names_of_tests(evidence: Evidence) -> dict[str, str]:
    """Return the baseline's tests and fixtures, by each end of a path that no other file has."""
    tests, others = {}, set[str]()
    for path in evidence.files.paths:
        if evidence.files.is_test(path):
            tests.update(dict.fromkeys(_ends(path), path))
        else:
            others.update(_ends(path))
    return {name: path for name, path in tests.items() if name not in others}


def _ends(path: str) -> Iterator[str]:
    parts = path.split("/")
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        yield end
        # An import leaves out the suffix. A bare word such as "test" could be anything.
        stem = posixpath.splitext(end)[0]
        if syntax.is_source(end) and not stem.isalpha():
            yield stem


def _is_only_named_so(evidence: Evidence, path: str) -> bool:
    """Return whether a file is a module of the product, such as `test_utils.py`."""
    if not path.endswith((".py", ".rb")) or evidence.files.is_test(
        posixpath.dirname(path) + "/any"
    ):
        return False
    return not any(tests_in(evidence.version(path, evidence.spec.baseline.tree)))
