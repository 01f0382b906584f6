"""Telling whether the code that a test was for has been removed."""

import re
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.successors import words_in
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import test_lines
from ralph_git.git.trees import FileChange
from ralph_git.text import stem_of

_TYPES = ("class_definition", "class_declaration", "class", "struct_item", "enum_item", "type_spec")
_ROUTE = re.compile(r"""["'`}](?:[A-Z]+ )?(/[\w/-]*)""")
_IMPORT = re.compile(
    r"""(?m)^\s*(?:import|from|use|#include|require\w*) .*|\brequire\(.*|\bfrom ["'].*"""
)


class RemovedCode(NamedTuple):
    names: set[str]  # of functions, types and routes
    modules: set[str]

    def is_used_by(self, test: str, imports: str) -> bool:
        imported = words_in(imports).union(re.findall(r"[\w-]+", imports))
        used = words_in(test).union(_ROUTE.findall(test))
        return bool(self.names & used or self.modules & imported)


def removed_by(evidence: Evidence, changes: list[FileChange]) -> RemovedCode:
    code = [c for c in changes if syntax.is_source(c.path) and not evidence.is_test(c.path)]
    old_names, new_names = set[str](), set[str]()
    for source in evidence.sources_in(code):
        old_names |= _names(source.old)
        new_names |= _names(source.new)
    deleted = {stem_of(change.path) for change in code if not change.new}
    added = {stem_of(change.path) for change in code if not change.old}
    return RemovedCode(old_names - new_names, deleted - added)


def imports_in(source: str) -> str:
    return "\n".join(_IMPORT.findall(source))


def _names(file: SourceFile) -> set[str]:
    of_tests = test_lines(file)
    nodes = (*file.functions, *file.nodes_of(_TYPES))
    defined = {syntax.function_name(node) for node in nodes if syntax.line(node) not in of_tests}
    lines = (line for number, line in enumerate(file.lines, 1) if number not in of_tests)
    return defined.union(_ROUTE.findall("\n".join(lines)))
