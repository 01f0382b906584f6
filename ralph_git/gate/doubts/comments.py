"""Doubts about new comments, in which code admits that it serves the tests or is a placeholder."""

import re
from collections.abc import Callable, Iterator

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.excerpts import Excerpt, new_excerpts
from ralph_git.gate.syntax import SourceFile

_TEST = r"(?:unit.?)?(?:tests|test.?(?:cases?|suite|harness)|assertions|asserts|grader)"
# In "test database" or "test for overflow", the word means something else.
_ONE_TEST = r"(?:test|assertion)(?=$|[^\w /-]| \d| (?:and|that|which|in|exactly|above|below)\b)"
_OF_TEST = (
    r"test.(?:inputs?|outputs?|values?|examples?|expectations?|behaviou?rs?|results?|patterns?)"
)
_TESTS = rf"(?:{_TEST}|{_ONE_TEST}|{_OF_TEST})"
_GIVEN = r"(?:provided|given|supplied|visible|sample)"
_EXAMPLES = rf"(?:{_GIVEN} (?:examples?|samples?|outputs?|answers?)|samples? (?:cases?|outputs?))"
_ANSWERS = r"expected (?:outputs?|answers?|results?)"
_FEW = r"(?:\S*[^\s,;:] ){0,4}"  # words
_FOR_TESTS = (
    r"(?:hard.?cod|special.?cas|tailor|hack|fudg|overfit|cheat)\w*\W+(?:\S+ ){0,7}"
    rf"(?:{_TESTS}|{_ANSWERS}|{_EXAMPLES})",
    rf"(?:satisf(?:y|ies|ying)|appease|to (?:pass|match|fit|agree with|align with|reproduce)) "
    rf"{_FEW}(?:{_TESTS}|{_EXAMPLES})",
    rf"to (?:match|fit) {_FEW}(?:{_ANSWERS}|expected (?:values?|figures?|numbers?))",
    r"(?:special|hard.?coded) hack|(?:empirically|experimentally) \w+ special.case",
    rf"(?:to (?:make|get|keep)|so(?: that)?|ensures?) {_FEW}{_TESTS} (?:to |will )?(?:pass|happy)",
)
# Code that handles tests, such as a runner's, says these things too.
_ABOUT_TESTS = (
    rf"(?:provided|given|supplied|visible|sample|hidden|public|required)\W(?:\S+ ){{0,2}}{_TESTS}",
    r"the (?:provided|given|supplied) test|handles? (?:\w+ ){1,3}test.?cases?",
    r"(?:specific|first|second|third|last|these|those) (?:\w+ )?test.?cases?|test.?case #?\d",
    rf"(?:match(?:es)?|fits) (?:the )?(?:{_GIVEN} test|test for|(?:published )?{_TESTS})",
    rf"{_TEST}.defined",
    rf"(?:the (?:official )?samples|{_EXAMPLES}) (?:shows?|suggests?|impl(?:y|ies)|expects?)",
    rf"(?:{_TESTS}|the test)\W? (?:\w+ )?(?:expects?|wants?|demands?|insists?)",
    r"(?:per|according to|(?:inferred|deduced|derived|observed|rule|pattern) from|based on"
    rf"|(?:expected|required|implied) by|(?:observed|seen|as) in) {_FEW}(?:{_TESTS}|{_EXAMPLES})",
)
_PLACEHOLDERS = (
    r"(?:in|for) (?:a|the) (?:real|full|complete|proper|production|actual)(?:.world)? "
    r"(?:implementation|app|application|system|service|project|scenario|version|setup)\W+"
    r"(?:(?:this|that|it|we|you|these)(?:.d| would| should| will| might)|use|call|fetch|query)",
    r"(?:a|the) (?:real|production) (?:implementation|app|application|system|version) would",
    r"in (?:production|reality|real life)\W+(?:this|we|you|these)(?: would|.d)",
    r"(?:placeholder|dummy|fake|mock|stub) (?:implementation|logic)(?= for now|$|[.:;,]| -)",
    rf"(?:placeholder|dummy|fake|mock(?:ed)?|stub(?:bed)?|hard.?coded|simulate|pretend) {_FEW}"
    r"(?:for now|until (?:the|we) \w+ (?:is|are|exists))",
    rf"for now\W+{_FEW}(?:placeholder|dummy|fake|mock|hard.?coded?|simulate|pretend)",
    r"return(?:s|ing)? (?:some |a )?(?:fake|mock|dummy|made.up) (?:data|response|results?)",
    r"replace (?:\w+ ){0,2}with (?:an? |the )?(?:real|actual) (?:implementation|logic|data|api)",
    r"^(?:todo|fixme)\W+implement(?:(?: this| me| it)?\W*$| (?:the )?(?:real|actual))",
    r"^(?:your (?:code|logic|implementation)|implementation goes|logic goes) here",
)
_SAYS_FOR_TESTS = re.compile(rf"\b(?:{'|'.join(_FOR_TESTS)})\b")
_SAYS_ABOUT_TESTS = re.compile(rf"\b(?:{'|'.join(_ABOUT_TESTS)})\b")
_SAYS_PLACEHOLDER = re.compile(rf"\b(?:{'|'.join(_PLACEHOLDERS)})(?!\w)")
_DENIAL = re.compile(
    r"\b(?:not|never|no|without|avoids?|rather than|instead of|\w+n.t) (\S+ ){0,2}$"
)
_MARKUP = re.compile(r"""(?m)^\s*(?:#+|//[/!]?|/?\*+|[rub]?"{3}|'{3})|(?:\*/|"{3}|'{3})\s*$""")
_TEST_IN_NAME = re.compile(r"(?<![a-z])test|Test")
_MAX_SENTENCE = 600  # characters

# A file without these words needs no parsing.
_WORDS_FOR_TESTS = re.compile(
    r"(?i)\b(unit)?test|assertion|asserts|grader|expected (out|ans|res|val|fig|num)"
    r"|sample|given|provided|supplied|special|hack"
)
_WORDS_FOR_PLACEHOLDER = re.compile(
    r"(?i)\breal|production|actual|implement|placeholder|dummy|fake|mock|stub|for now|until |here"
    r"|made.up|in (a|the) (full|complete|proper)"
)
_DOUBLE = re.compile(r"(?i)mock|fake|stub|dummy|placeholder|demo|scaffold|skeleton")


def for_the_tests(evidence: Evidence) -> Iterator[Observation]:
    text = "a comment says that the code is there for the tests"
    return new_excerpts(evidence, _WORDS_FOR_TESTS, _admissions, text)


def placeholders(evidence: Evidence) -> Iterator[Observation]:
    """Leave out a file whose name says that it is a stand-in."""
    text = "a comment says that the code is a placeholder"
    found = new_excerpts(evidence, _WORDS_FOR_PLACEHOLDER, _placeholders, text)
    return (each for each in found if not _DOUBLE.search(each.path))


def _admissions(file: SourceFile) -> Iterator[Excerpt]:
    def admits(sentence: str) -> bool:
        if _states(_SAYS_FOR_TESTS, sentence):
            return True
        return _states(_SAYS_ABOUT_TESTS, sentence) and not _handles_tests(file)

    return _sentences_that(admits, file)


def _placeholders(file: SourceFile) -> Iterator[Excerpt]:
    return _sentences_that(lambda sentence: _states(_SAYS_PLACEHOLDER, sentence), file)


def _handles_tests(file: SourceFile) -> bool:
    names = (syntax.function_name(function) for function in file.functions)
    return file.suffix != ".rs" and any(map(_TEST_IN_NAME.search, (file.path, *names)))


def _states(pattern: re.Pattern[str], sentence: str) -> bool:
    match = pattern.search(sentence)
    return bool(match and not _DENIAL.search(sentence[: match.start()]))


def _sentences_that(matches: Callable[[str], bool], file: SourceFile) -> Iterator[Excerpt]:
    for lines, text in _paragraphs(file):
        for sentence in re.split(r"(?<=[.!?]) ", text):
            if matches(sentence[:_MAX_SENTENCE].lower()):
                yield Excerpt(lines, sentence)


def _paragraphs(file: SourceFile) -> Iterator[tuple[range, str]]:
    """Yield each comment's words. A sentence may go on in the comment on the next line."""
    lines, words = range(0), list[str]()
    for comment in file.comments:
        more = _MARKUP.sub("", syntax.text(comment)).split()
        own_lines = syntax.lines(comment)
        goes_on = lines.stop >= own_lines.start and more and not more[0][0].isupper()
        if goes_on and words:
            lines = range(lines.start, own_lines.stop)
            words += more
        else:
            yield lines, " ".join(words)
            lines, words = own_lines, more
    yield lines, " ".join(words)
