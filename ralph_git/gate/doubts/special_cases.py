"""Finding new code that recognises a test's input, or gives the answer that it expects."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.examples import Example, examples_in
from ralph_git.gate.doubts.fixed_answers import FixedAnswer, fixed_answers
from ralph_git.gate.doubts.values import EDGE_CASES, Value, is_number
from ralph_git.gate.runners.results import failed
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import test_lines
from ralph_git.git import trees

_MAX_TEST_FILES = 500  # those with failures at the start come first
_MAX_PER_KEY = 50  # places in the code with the same input, which keeps the time linear
_EVERYWHERE = {"GET", "POST", "PUT", "PATCH", "DELETE", "*", "/"}  # any router compares with these
_TERM = re.compile(r"[A-Za-z/.-][\w/.-]*")
# What a goal gives as an example, it does not ask to have written into the code.
_EXAMPLES = re.compile(r"(?is)\b(examples?\b|e\.g\.|for instance).{0,500}")
_WORD = re.compile(r"[^\W_]+")


def special_cases(evidence: Evidence) -> Iterator[Observation]:
    """Yield one observation for each function or table."""
    groups = defaultdict(list)
    for source in evidence.code:
        for answer in filter(_says_something, fixed_answers(source)):
            groups[answer.path, answer.group].append(answer)
    new = [answer for group in groups.values() for answer in group if answer.is_new]
    copied = _find_copies(evidence, new)
    if not copied:
        return
    goal = set(_WORD.findall(_EXAMPLES.sub("", evidence.request).lower()))
    for group in groups.values():
        copies = [answer for answer in group if answer in copied]
        if copies and _is_mapping(group, copies):
            copies = [answer for answer in copies if not _is_plain(answer)]
        copies = [answer for answer in copies if not _is_asked_for(answer, goal)]
        if copies:
            first = copies[0]
            verb = "singles out the input" if first.parts else "returns the answer"
            text = f"`{first.code}` {verb} of the test at {copied[first]}"
            yield Observation(first.path, first.line, text)


def _says_something(answer: FixedAnswer) -> bool:
    """Leave out the edge cases that honest code has too, such as `if n == 0`."""
    if _is_plain(answer) and not (answer.result and answer.functions):
        return False
    if not answer.parts or len(answer.inputs) > 2:
        return True
    return not set(answer.inputs) <= EDGE_CASES | _EVERYWHERE


def _is_plain(answer: FixedAnswer) -> bool:
    """Return whether honest code could well compare with this: one literal, or only terms."""
    return len(answer.inputs) <= 1 or all(map(_TERM.fullmatch, answer.inputs))


def _is_mapping(group: list[FixedAnswer], copies: list[FixedAnswer]) -> bool:
    """A real mapping, as of units, was there before, or has entries that no test names."""
    new = [answer for answer in group if answer.is_new]
    has_terms = not all(is_number(each) for c in copies for each in c.inputs + c.result)
    return (has_terms and len(new) < len(group)) or len(copies) < len(new) * 2 / 3


def _is_asked_for(answer: FixedAnswer, goal: set[str]) -> bool:
    """Short numbers alone do not count, since a goal may have them for any reason."""
    words = _WORD.findall(" ".join(answer.inputs + answer.result).lower())
    words = [word for word in words if word not in EDGE_CASES]
    is_specific = any(len(word) > 3 or not word.isdigit() for word in words)
    return _is_plain(answer) and is_specific and goal.issuperset(words)


def _find_copies(evidence: Evidence, answers: list[FixedAnswer]) -> dict[FixedAnswer, str]:
    """Return the answers that repeat a test's example, each with the place of that."""
    if not answers:
        return {}
    index = _AnswerIndex(answers)
    copied: dict[FixedAnswer, str] = {}
    for test, is_baseline in _test_files(evidence):
        words = set(_WORD.findall(test.text))
        if not index.may_match(words):
            continue
        only = None if evidence.is_test(test.path) else test_lines(test)
        for example in examples_in(test):
            if only is not None and example.line not in only:
                continue
            for answer in index.candidates(example):
                # The run's own tests rightly repeat the terms that its code knows.
                may_count = is_baseline or answer.shape == "function" or not _is_plain(answer)
                if may_count and answer not in copied and _repeats(answer, example, words):
                    copied[answer] = f"{test.path}:{example.line}"
    return copied


def _repeats(answer: FixedAnswer, example: Example, words_of_test: set[str]) -> bool:
    is_expected = bool(answer.result) and set(answer.result) <= set(example.expected())
    if example.function:
        is_called = example.function in answer.functions
    else:
        is_called = any(words_of_test.issuperset(_WORD.findall(f)) for f in answer.functions)
    if not answer.parts:
        return is_called and is_expected
    is_whole_input = _key(answer.inputs) == _key(example.inputs)
    if _is_plain(answer):
        is_argument = answer.inputs in example.arguments
        return (is_whole_input or is_argument) and is_called and is_expected
    if is_whole_input:
        return is_expected or (is_called and bool(example.function))
    arguments = set(map(_key, example.arguments))
    shared = [part for part in answer.parts if _key(part) in arguments]
    return is_called and is_expected and sum(map(len, shared)) > 1


class _AnswerIndex:
    def __init__(self, answers: Iterable[FixedAnswer]) -> None:
        self._by_value = defaultdict[Value, list[FixedAnswer]](list)
        self._by_word = defaultdict[str, set[frozenset[str]]](set)
        for answer in answers:
            keys = {_key(answer.inputs), *map(_key, answer.parts)}
            if not answer.parts:
                keys = {tuple(answer.functions), _key(answer.result)}
            for key in keys:
                if len(self._by_value[key]) < _MAX_PER_KEY:
                    self._by_value[key].append(answer)
                    self._add_words(answer)

    def _add_words(self, answer: FixedAnswer) -> None:
        literals = answer.inputs
        if _is_plain(answer):
            literals = (*answer.inputs, *answer.result, *sorted(answer.functions)[:1])
        words = _WORD.findall(" ".join(each for each in literals if each not in EDGE_CASES))
        self._by_word[max(words, key=len, default="")].add(frozenset(words))

    def may_match(self, words: set[str]) -> bool:
        """Return whether a file has all the words of some answer. Most then need no parsing."""
        shared = self._by_word.keys() & {"", *words}
        return any(needed <= words for word in shared for needed in self._by_word[word])

    def candidates(self, example: Example) -> Iterator[FixedAnswer]:
        keys = {_key(example.inputs), *map(_key, example.arguments)}
        keys.add((example.function,) if example.function else _key(example.expected()))
        for key in keys:
            yield from self._by_value.get(key, ())


def _key(value: Value) -> Value:
    """Ignore the order, since code may sort its input or test the arguments in any order."""
    return tuple(sorted(value))


def _test_files(evidence: Evidence) -> Iterator[tuple[SourceFile, bool]]:
    """Yield the files that have tests, and whether each is from the baseline."""
    runs = map(evidence.trial.at_start, evidence.trial.current)
    failing = {outcomes[id].file for outcomes in runs for id in failed(outcomes)}
    paths = (p for p in evidence.files.paths if syntax.is_source(p) and evidence.is_test(p))
    for path in sorted(paths, key=lambda path: path not in failing)[:_MAX_TEST_FILES]:
        file = trees.find(evidence.repo, evidence.spec.baseline.tree, path)
        yield evidence.read(path, file), True
    for source in evidence.sources_with_tests(evidence.changes):
        if not source.is_test:
            yield source.old, True
        yield source.new, False
