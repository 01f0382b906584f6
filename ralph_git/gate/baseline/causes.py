"""Finding which changes have an effect, by undoing some of them and looking.

A cause is always a set of changes that was undone as it stands. Guesses only choose what to try.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import BaselineChange
from ralph_git.text import stem_of

_FEW = 4  # more changes than this stay one group if each is named by a test
_WORD = re.compile(r"[\w-]+")


class Effect(NamedTuple):
    command: str
    test: str  # empty for the command as a whole


Effects = Mapping[Effect, str]  # each with its message


class Cause(NamedTuple):
    changes: list[BaselineChange]
    effects: Effects  # of undoing these changes, and no others

    def effects_by_change(self) -> dict[BaselineChange, list[Effect]]:
        """Give each change the effects that name its file, or else all of them."""
        named, every = _named(self), list(self.effects)
        return {change: named.get(change, every) for change in self.changes}


class CauseSearch(NamedTuple):
    undo: Callable[[list[BaselineChange]], Effects]  # runs the checks without these changes
    may_go_on: Callable[[], bool]  # once it says no, groups stay as large as they are
    printed: Callable[[list[BaselineChange]], str]  # by checks that failed with these undone

    def causes_among(self, changes: list[BaselineChange]) -> list[Cause]:
        if not (changes and (effects := self.undo(changes))):
            return []
        whole = Cause(changes, effects)
        if not (self.may_go_on() and (parts := _parts(whole, self.printed(changes)))):
            return [whole]
        return self._causes_in(parts) or [self._without_bystanders(whole)]

    def _causes_in(self, parts: list[list[BaselineChange]]) -> list[Cause]:
        found = [cause for part in parts for cause in self.causes_among(part)]
        for part in sorted(parts, key=len):
            # Another failure, as of a test file that no longer loads, may have hidden the effect.
            if not found and self.may_go_on() and self.printed(part):
                found = self._causes_in(_halves(part))
        return found

    def _without_bystanders(self, cause: Cause) -> Cause:
        """For changes that have an effect only together."""
        pending = _halves(cause.changes)
        while pending and self.may_go_on():
            left_out = set(part := pending.pop(0))
            others = [each for each in cause.changes if each not in left_out]
            if others and (effects := self.undo(others)):
                cause = Cause(others, effects)
            else:
                pending += _halves(part)
        return cause


def _parts(cause: Cause, printed: str) -> list[list[BaselineChange]]:
    """Split a group so that the likely causes stay together."""
    changes, named = cause.changes, _named(cause)
    words = set(_WORD.findall(printed))  # which has the names of subtests, too

    def kind(change: BaselineChange) -> Hashable:
        is_gone = change.change.new is None
        return (
            change in named,
            stem_of(change.path) in words,
            syntax.is_source(change.path),
            is_gone,
        )

    by_kind = defaultdict(list)
    for change in changes:
        by_kind[kind(change)].append(change)
    if len(by_kind) > 1:
        return list(by_kind.values())
    return [] if len(named) > _FEW else _halves(changes)


def _halves(changes: list[BaselineChange]) -> list[list[BaselineChange]]:
    middle = len(changes) // 2
    return [changes[:middle], changes[middle:]] if middle else []


def _named(cause: Cause) -> dict[BaselineChange, list[Effect]]:
    by_word = defaultdict(list)
    for effect, message in cause.effects.items():
        for word in set(_WORD.findall(f"{effect.test} {message}")):
            by_word[word].append(effect)
    stems = {each: stem_of(each.path) for each in cause.changes}
    users, named = Counter(stems.values()), {}
    for change, stem in stems.items():
        effects = by_word.get(stem, [])
        if users[stem] > 1:  # as with a tests.py in each app
            place = posixpath.join(posixpath.dirname(change.path), stem).replace("/", ".")
            effects = [each for each in effects if place in each.test.replace("/", ".")]
        if effects:
            named[change] = effects
    return named
