"""The gate's pure parts: reasons, patterns, renamed tests and sections of settings."""

import json
import tomllib

import pytest

from ralph_git.gate import test_code
from ralph_git.gate.baseline import makefile, sections
from ralph_git.gate.missing_tests import find_missing
from ralph_git.gate.patterns import Patterns
from ralph_git.gate.runners import results
from ralph_git.gate.syntax import SourceFile
from ralph_git.loop.reply import parse_reply


@pytest.mark.parametrize(
    ("line", "reasons"),
    [
        ("- a.py: why", {"a.py": "why"}),
        ("* `a.py::test[x: y]`: why: more", {"a.py::test[x: y]": "why: more"}),
        ("1. **a.py::test_b**: why", {"a.py::test_b": "why"}),
        ("a.test.js::cart > adds up — why", {"a.test.js::cart > adds up": "why"}),
        ("- `a.py`, `b.py`: why", {"a.py": "why", "b.py": "why"}),
        ("- a.py: why,\r\n  and more\r\n\r\n- b/*：因为", {"a.py": "why, and more", "b/*": "因为"}),
        ("- a.py", {}),
        ("- a.py: n/a", {}),
        ("none", {}),
    ],
)
def test_reasons_are_read_as_agents_write_them(line, reasons):
    assert parse_reply(f"<Waivers>\n{line}\n</Waivers>", "DONE").waivers == reasons


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        *((p, True) for p in ("*", "tests", "./tests/", "tests/test_db.py", "test_read", "Db")),
        *((p, True) for p in ("tests/**/*.py", "*_read*", "test_read[a-1]", "test_read[*]")),
        *((p, False) for p in ("test", "test_re", "tests/test_d", "other/*", "test_read[b]")),
    ],
)
def test_a_pattern_is_a_glob_or_whole_parts_of_an_id(pattern, matches):
    assert bool(Patterns([pattern]).best_match(["tests/test_db.py::Db::test_read[a-1]"])) == matches


def outcomes(text):
    """From words such as a.py::x=passed."""
    pairs = (word.split("=") for word in text.split())
    return {id: results.TestOutcome(status, id.partition("::")[0]) for id, status in pairs}


@pytest.mark.parametrize(
    ("start", "now", "lost"),
    [
        ("a::x=passed a::y=passed", "a::x=passed", ["a::y"]),
        ("a::x=passed", "a::x=skipped", ["a::x"]),
        ("a::x=skipped", "", []),
        ("a::x=passed", "a::renamed=passed", []),
        ("a::x=passed", "moved::x=passed", []),
        ("a::x[1]=passed", "a::x[2]=passed", []),
        ("a::m::x=passed", "a::n::y=passed", ["a::m::x"]),
        ("a::x=failed", "a::other=passed", ["a::x"]),
        ("a=unloaded", "a::x=passed", []),
        ("a=unloaded", "a::x=passed a::y=skipped", ["a::y"]),
        ("a=unloaded", "b::x=passed", ["a"]),
    ],
)
def test_a_test_is_lost_unless_it_was_renamed(start, now, lost):
    assert find_missing(outcomes(start), outcomes(now), lambda _file: False).lost == lost


def restored(name, old, new):
    return sections.with_old_sections(sections.FORMATS[name], old, new, lambda _name: False)


def test_only_the_settings_in_a_shared_file_are_restored():
    old = b'\xef\xbb\xbf[project]\r\nversion = "1"\r\n[tool.coverage.report]\r\nfail_under = 90\r\n'
    new = b'[project]\nversion = "2"\n[tool.coverage.report]\nfail_under = 9\n[tool.ruff]\n'
    document = tomllib.loads(restored("pyproject.toml", old, new).decode())
    assert document == {
        "project": {"version": "2"},
        "tool": tomllib.loads(old[3:].decode())["tool"],
    }
    assert restored("pyproject.toml", old, old.replace(b'"1"', b'"2"')) is None
    assert json.loads(restored("package.json", b"{}", b'{"jest": {}, "name": "a"}')) == {
        "name": "a"
    }
    assert b"pytest" not in restored(
        "setup.cfg", b"[metadata]\n", b"[metadata]\n[tool:pytest]\na=1"
    )


MAKEFILE = """FLAGS = -q
SRCS = a.c
app: $(SRCS)
\tcc $(SRCS)
lint:
\truff
test: app lint
\tt $(FLAGS)
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("\tt ", "\t-t ", True),
        ("-q", "-k x", True),
        ("\truff", "\ttrue", True),
        ("app lint", "app", True),
        ("lint:", ".IGNORE:\nlint:", True),
        ("a.c", "a.c b.c", False),
        ("cc ", "cc -O2 ", False),
        ("lint:", "docs:\n\tmkdocs\nlint:", False),
    ],
)
def test_a_makefile_counts_only_where_it_decides_what_a_check_does(old, new, counts):
    before, after = (
        makefile.deciding_lines(t, ["test"]) for t in (MAKEFILE, MAKEFILE.replace(old, new))
    )
    assert (before != after) == counts


@pytest.mark.parametrize(
    ("path", "source", "count"),
    [
        ("a.js", "it('a', () => { expect(n).toEqual(5) })", 1),
        ("a.js", "it('a', () => { expect(n).toBeGreaterThanOrEqual(5) })", 0),
        ("a.py", "def test_a(self): self.assertLessEqual(n, 5)", 0),
        ("a.py", "def test_a(): assert n is None", 1),
        ("a.py", "def test_a(): assert n is not None", 0),
    ],
)
def test_an_exact_assertion_demands_one_value(path, source, count):
    [test] = test_code.tests_in(SourceFile(path, source.encode()))
    assert test_code.count_exact(test) == count
