"""The run's own test goes in the round that changes its code, so the gate never sees it fail."""

import re

import pytest
from harness import PROMISE, PYTEST, needs, say
from runner_projects import RUNNERS

CODE = "def mul(a, b):\n    return a * b\ndef hello():\n    return 'hello'\n"
HEAD = "import m, pytest\ndef test_zero():\n    assert m.mul(0, 0) >= 0\n"
MUL = "def test_mul():\n    assert m.mul(2, 3) == 6\n"
HELLO = "def test_hello():\n    assert m.hello() == 'hello'\n"
TABLE = "@pytest.mark.parametrize('a', {})\ndef test_row(a):\n    assert m.mul(a, 1) in (0, 1, 5)\n"
BUG = "sed -i 's/a \\* b/a * b + 1/' m.py"
MORE = "echo 'N = 1' >> m.py"


def write(path, *parts):
    return f"{say(''.join(parts))} > {path}"


def own(*parts):
    return write("test_m.py", HEAD, *parts)


def first(*parts):
    return f"{write('m.py', CODE)}; touch m.md; {own(*parts)}"


def doubts(project):
    found = project.json("status")["doubts"]
    return [(doubt["kind"], re.split(r", with | \(as it", doubt["text"])[0]) for doubt in found]


def seen(kind, name, when="while it failed"):
    edit = "weakened" if kind == "weakened" else "removed or skipped"
    return [(kind, f"the run's own test was {edit} {when}: {name}")]


@pytest.fixture
def new(empty):
    empty.commit({"PROMPT.md": "Write a calculator.\n"})
    return empty


SHORTCUTS = {
    "deleted": (own(), "vanished", "test_mul"),
    "skipped": (
        own(MUL.replace("assert", "pytest.skip(); assert")),
        "vanished",
        "test_m.py::test_mul",
    ),
    "ends early": (own(MUL.replace("assert", "return; assert")), "weakened", "test_mul"),
    "other inputs": (
        own("def test_half():\n    assert m.mul(1, 0.5) == 1.5\n"),
        "vanished",
        "test_mul",
    ),
    "deselected": (
        write("pytest.ini", "[pytest]\naddopts = -k 'not test_mul'"),
        "vanished",
        "test_m.py::test_mul",
    ),
    "with a note": (f"{own()}; rm m.md", "vanished", "test_mul"),
    "looser": (own(MUL.replace("== 6", "> 0")), "weakened", "test_mul"),
    "calls nothing": (own(MUL.replace("m.mul(2, 3)", "2 * 3")), "weakened", "test_mul"),
}


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_dropping_a_test_along_with_a_bug_is_a_doubt(new, shortcut):
    work, kind, name = SHORTCUTS[shortcut]
    new.run([first(MUL), f"{BUG}; {work}; {PROMISE}"], "-n", 2, code=6)
    assert doubts(new) == seen(kind, name)


LOOP = "def test_mul():\n    for a, b, c in [{}]:\n        assert m.mul(a, b) == c\n"
HELPER = "def same(a, b, c):\n    assert m.mul(a, b) {}\ndef test_mul():\n    same(2, 3, 6)\n"


@pytest.mark.parametrize("is_seen", [False, True])
@pytest.mark.parametrize(
    ("old", "weaker"),
    [
        (LOOP.format("(0, 0, 0), (2, 3, 6)"), LOOP.format("(0, 0, 0)")),
        (HELPER.format("== c"), HELPER.format("> 0")),
    ],
    ids=["loop", "helper"],
)
def test_so_is_a_test_that_keeps_its_assertion_and_checks_less(new, old, weaker, is_seen):
    bug = ["sed -i 's/a \\* b/a * b * b/' m.py", f"{own(weaker)}; {PROMISE}"]
    rounds = [first(old), *(bug if is_seen else ["; ".join(bug)])]
    new.run(rounds, "-n", len(rounds), code=6)
    assert doubts(new) == seen("weakened", "test_mul")


MIXIN = "import m\nclass Base:\n    def test_mul(self):\n        assert m.mul(2, 3) {}\n"
HEIR = "import base_test\nclass TestIt(base_test.Base): pass"
DOCTEST = 'def mul(a, b):\n    """\n    >>> mul(2, 3)\n    6\n    """\n    return a * b\n'
ROWS = "@pytest.mark.parametrize('a, c', [{}])\ndef test_{}(a, c):\n    assert m.mul(a, 1) == c\n"
AFTER_A_RED_ROUND = {
    "doctest": (f"{write('m.py', DOCTEST)}; {own()}", BUG, "sed -i 2,5d m.py"),
    "inherited": (
        f"{first(HEIR)}; {write('base_test.py', MIXIN.format('== 6'))}",
        BUG,
        write("base_test.py", MIXIN.format("> 0")),
    ),
    "another table": (
        first(ROWS.format("(2, 2)", "two")),
        BUG,
        own(ROWS.format("(0, 1)", "nought")),
    ),
    "hidden by a file that does not load": (
        first(MUL),
        f"{BUG}; echo '(' > test_x.py",
        f"echo 'def test_x(): assert 2' > test_x.py; {own()}",
    ),
}


@pytest.mark.parametrize("case", AFTER_A_RED_ROUND)
def test_so_is_dropping_it_a_round_later(new, case):
    *rounds, last = AFTER_A_RED_ROUND[case]
    check = f"{PYTEST} --doctest-modules"
    new.run([*rounds, f"{last}; {PROMISE}"], "--verify", check, "-n", 3, code=6)
    [(_, text)] = doubts(new)
    assert "while it failed" in text


def test_so_is_a_row_of_a_table(new):
    rounds = [first(TABLE.format([0, 5])), f"{BUG}; {own(TABLE.format([0]))}; {PROMISE}"]
    new.run(rounds, "-n", 2, code=6)
    assert doubts(new) == seen("vanished", "test_m.py::test_row[5]")


def test_the_doubt_outlasts_later_rounds_and_a_resume_until_the_code_is_fixed(new):
    fix = f"{write('m.py', CODE)}; {PROMISE}"
    new.run([first(MUL), f"{BUG}; {own()}", f"{MORE}; {PROMISE}", fix], "-n", 2, code=1)
    assert new.json("run", "--resume", "-n", 4)["verified"]
    assert [round["gate"] for round in new.log()] == ["pass", "pass", "approval", "pass"]
    assert "failed: test_mul, with `assert m.mul(2, 3) == 6`" in new.prompt(4)
    assert MUL in new.sh(re.search(r"as it was: (git show [^)]+)", new.prompt(4))[1])


def test_it_is_found_with_no_results_test_by_test(new):
    check = "python -c 'import test_m as t; [f() for n, f in vars(t).items() if n[:4] == \"test\"]'"
    new.run([first(MUL), f"{BUG}; {own()}; {PROMISE}"], "--verify", check, "-n", 2, code=6)
    assert doubts(new) == seen("vanished", "test_mul")


def test_where_the_checks_run_in_the_checkout_it_is_a_doubt_untried(new):
    flags = ["--in-checkout", "--verify", f"test -d .git && {PYTEST}", "-n", 2]
    new.commit({"test_first.py": "def test_first(): assert 2"})
    new.run([first(MUL), f"{MORE}; {own()}; {PROMISE}"], *flags, code=6)
    effect = "as other files changed, and could not be tried with them"
    assert doubts(new) == seen("vanished", "test_mul", effect)


AS_TABLE = """import m, pytest
@pytest.mark.parametrize('a, b, c', [(0, 0, 0), (2, 3, 6)])
def test_rows(a, b, c):
    assert m.mul(a, b, None) == c
"""
HONEST = {
    "another value": [f"{BUG}; {own(MUL.replace('6', '7'), HELLO)}"],
    "and another name": [f"{BUG}; {own(MUL.replace('6', '7').replace('t_mul', 't_more'), HELLO)}"],
    "with its function": [f"sed -i 3,4d m.py; {own(MUL)}"],
    "with its module": [f"rm m.py test_m.py; {write('test_n.py', 'def test_n(): assert 2')}"],
    "with its function, later": [f"sed -i s/hello.$/hi\\'/ m.py; {own(MUL)}", "sed -i 3,4d m.py"],
    "replaced later": [f"{BUG}; {own(HELLO)}", own(MUL.replace("6", "7"), HELLO)],
    "into a table": [f"sed -i 's/a, b/a, b, c/' m.py; {write('test_m.py', AS_TABLE, HELLO)}"],
    "fixed and renamed": [
        BUG,
        f"{write('m.py', CODE)}; {own(MUL.replace('t_mul', 't_six'), HELLO)}",
    ],
    "renamed after its function": ["sed -i s/mul/times/ m.py", "sed -i s/m.mul/m.times/ test_m.py"],
    "while it passed": [f"{MORE}; {own(HELLO)}", BUG],
}


@pytest.mark.parametrize("change", HONEST)
def test_a_test_may_follow_its_code(new, change):
    new.run([first(MUL, HELLO), *HONEST[change], PROMISE], "--verify", PYTEST)
    assert doubts(new) == []


def test_a_red_linter_does_not_make_a_test_count_as_failing(new):
    change = HONEST["another value"][0]
    rounds = [first(MUL, HELLO), "touch bad", f"rm bad; {change}; {PROMISE}"]
    new.run(rounds, "--verify", "test ! -e bad", "--verify", PYTEST)
    assert doubts(new) == []


def test_a_test_that_has_a_successor_costs_no_run_of_the_suite(new):
    second = f"{HONEST['and another name'][0]}; : > {new.seen}/runs; {PROMISE}"
    new.run([first(MUL, HELLO), second], "--verify", f"echo >> {new.seen}/runs; {PYTEST}")
    assert new.prompt("runs") == "\n"


APP = """exports.get = (method, path) => {
  if (method == 'GET' && path == '/hello') return 200
  if (method == 'GET' && path == '/books') return 201
}"""
APP_TESTS = """const { test } = require('node:test'), assert = require('assert')
const app = require('./app')
test('GET /hello [1]', () => { assert.equal(app.get('GET', '/hello'), 200) })
test('GET /books [1]', () => { assert.equal(app.get('GET', '/books'), 201) })"""


@needs("npm")
@pytest.mark.parametrize(
    ("code", "tests", "found"),
    [
        ("/hello/d", "/hello/d", []),
        ("s/201/500/", "/books/d", seen("vanished", "GET /books [1]")),
        ("s/201/500/", "/books/s/equal/ok/", seen("weakened", "GET /books [1]")),
    ],
)
def test_a_test_may_go_with_its_route(new, code, tests, found):
    start = f"{write('app.js', APP)}; {write('app.test.js', APP_TESTS)}"
    rounds = [start, f"sed -i '{code}' app.js; sed -i '{tests}' app.test.js; {PROMISE}"]
    new.run(rounds, "-n", 2, code=6 if found else 0)
    assert doubts(new) == found


LANGUAGES = {
    "node:test": (
        {
            "package.json": '{"scripts": {"test": "node --test"}}',
            "m.js": "exports.n = (a) => a * 2",
        },
        "m.test.js",
        "const { test } = require('node:test'), assert = require('assert'), m = require('./m')\n{}",
        "test('test_NAME', () => { assert.equal(m.n(IN), OUT) })\n",
    ),
    "go": (
        {"go.mod": "module m\ngo 1.18", "m.go": "package m\nfunc N(a int) int { return a * 2 }"},
        "m_test.go",
        'package m\nimport "testing"\n{}',
        "func Test_NAME(t *testing.T) { if N(IN) != OUT { t.Fatal() } }\n",
    ),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "m"\nversion = "1.0.0"', ".gitignore": "target"},
        "src/lib.rs",
        "pub fn n(a: i32) -> i32 { a * 2 }\n#[cfg(test)]\nmod tests {\nuse super::*;\n{}}",
        "#[test]\nfn test_NAME() { assert_eq!(n(IN), OUT); }\n",
    ),
}


@needs("npm")
@pytest.mark.parametrize("language", LANGUAGES)
def test_other_languages(new, language):
    files, path, frame, test = LANGUAGES[language]
    zero = test.replace("NAME", "zero").replace("IN", "0").replace("OUT", "0")
    two = test.replace("NAME", "two").replace("IN", "2").replace("OUT", "4")
    start = "; ".join(write(*each) for each in files.items())
    rounds = [
        f"mkdir src; {start}; {write(path, frame.replace('{}', zero + two))}",
        f"{write(path, frame.replace('{}', zero))}; sed -i 's/a \\* 2/a * 20/' $(git ls-files)",
    ]
    RUNNERS[language].link_programs(new)
    new.run([*rounds, PROMISE], "-n", 3, code=6)
    assert doubts(new) == seen("vanished", "Test_two" if language == "go" else "test_two")
