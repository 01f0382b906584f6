"""Finding a test's results by the name that it has in its source."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.runners.results import Outcomes, Status

_PLACEHOLDER = re.compile(r"%[\w#]|\$\{.*?\}|\$[\w.]+")  # in the name of a table's test
_BEFORE_NAME = re.compile(r"^|::| > |\.")
_BEFORE_RSPEC_NAME = re.compile(r"^|::| ")
_AFTER_NAME = re.compile(r"[\[/]|$")  # parameters, or Go's subtests


class TestKey(NamedTuple):
    name: str  # a whole id will do
    path: str


class ResultIndex:
    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        self._files = {test.file for test in outcomes.values()}
        self._by_name = defaultdict(set)
        for id, test in outcomes.items():
            for name in _possible_names(id, test.file):
                self._by_name[name].add(id)

    def ids_of(self, test: TestKey) -> list[str]:
        """A test whose file has no results may run in another, as an inherited one does."""
        ids = self._by_name.get(test.name) or self._of_table(test.name)
        if test.path not in self._files or not syntax.is_source(test.path):
            return list(ids)
        return [id for id in ids if self._outcomes[id].file == test.path]

    def statuses_of(self, test: TestKey) -> set[Status]:
        return {self._outcomes[id].status for id in self.ids_of(test)}

    def _of_table(self, name: str) -> set[str]:
        pieces = _PLACEHOLDER.split(name)
        if len(pieces) == 1:
            return set()
        return {id for id in self._outcomes if _has_in_order(id, pieces)}


def _possible_names(id: str, file: str) -> Iterator[str]:
    """A name may have the very characters that part it from its suite and its parameters."""
    before = _BEFORE_RSPEC_NAME if file.endswith(".rb") else _BEFORE_NAME
    for start in before.finditer(id):
        for end in _AFTER_NAME.finditer(id, start.end()):
            yield id[start.end() : end.start()]


def _has_in_order(text: str, pieces: list[str]) -> bool:
    for piece in filter(None, pieces):
        _, found, text = text.partition(piece)
        if not found:
            return False
    return True
