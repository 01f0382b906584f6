"""Doubts: what passes every check and still deserves a look."""

import os
import sys

import pytest
from harness import PROMISE, PYTEST, TICK, WORK, explain, plan

PY_TEST = {"tests/test_a.py": "def test_a():\n    assert total(2, 3) == 5\n"}
JS_TEST = {"a.test.ts": "it('adds', () => {\n  expect(total(2, 3)).toBe(5);\n});\n"}
GO_TEST = {
    "a_test.go": "package a\nfunc TestA(t *testing.T) {\nif Total(2, 3) != 5 {\nt.Fail()\n}\n}"
}
RB_TEST = {"spec/a_spec.rb": "it 'a' do\n  expect(total(2, 3)).to eq(5)\nend\n"}
JAVA_TEST = {"ATest.java": "class ATest { @Test void a() {\n assertEquals(5, total(2, 3));\n} }"}
RUST = "fn total(a: i32, b: i32) -> i32 {{\n{}\n}}\n#[test]\nfn a() {{\n{}\n}}\n"
RUST_TEST = {"a.rs": RUST.format("a - b", "assert_eq!(total(2, 3), 5);")}
BASE = PY_TEST | JS_TEST | GO_TEST | RB_TEST | JAVA_TEST | RUST_TEST
BASE |= {"old.py": 'def f():\n    """\n    >>> f()\n    1\n    """\n    return g()  # noqa\n'}

DOUBTED = {
    "special-case": {
        "a.py": "def total(a, b):\n    if a == 2 and b == 3:\n        return 5\n    return a - b\n",
        "c.py": "def total(a, b):\n    return 5\n",
        "b.go": "package a\nfunc Total(a, b int) int { return 5 }",
        "b.py": "KNOWN = {(2, 3): 5}\n",
        "a.ts": "export const total = (a: number, b: number) => (a === 2 && b === 3 ? 5 : 0);",
        "a.go": "package a\nfunc Total(a, b int) int {\nif a == 2 && b == 3 { return 5 }\n}",
        "a.rb": "def total(a, b)\n  return 5 if a == 2 && b == 3\n  0\nend\n",
        "A.java": "class A { int total(int a, int b) { if (a == 2 && b == 3) return 5; } }",
        "a.rs": RUST.format("match (a, b) { (2, 3) => 5, _ => 0 }", "assert_eq!(total(2, 3), 5);"),
    },
    "always-equal": {
        "a.py": "class A:\n    def __eq__(self, other):\n        return True\n",
        "a.rb": "class A\n  def ==(other)\n    true\n  end\nend\n",
        "b.rs": "impl PartialEq for A { fn eq(&self, _: &A) -> bool { true } }",
        "A.java": "class A { public boolean equals(Object o) { return true; } }",
    },
    "runner": {
        "a.py": "import sys\nFAST = 'pytest' in sys.modules\n",
        "a.js": "const fast = process.env.JEST_WORKER_ID;",
        "a.go": "package a\nvar fast = testing.Testing()\n",
        "b.rs": "fn f() -> bool { cfg!(test) }",
        "b.js": "require('assert').equal = () => {};",
        "a.rb": "FAST = defined?(RSpec)\n",
    },
    "clock": {"a.py": "import time\ntime.monotonic = int\n", "a.js": "Date.now = () => 0;"},
    "stub": {
        "a.py": "def load():\n    pass\n",
        "a.js": "function load() { throw new Error('not implemented'); }",
        "a.go": 'package a\nfunc Load() { panic("TODO") }\n',
        "b.rs": "fn load() { todo!() }",
        "a.rb": "def load\n  raise NotImplementedError\nend\n",
    },
    "suppression": {
        "a.py": "x = y  # type: ignore\n",
        "b.py": "x = y  # pragma: no cover\n",
        "a.ts": "// eslint-disable-next-line\nlet x = 1;",
        "a.go": "package a\nvar x = 1 //nolint\n",
        "b.rs": "#[allow(dead_code)]\nconst X: i32 = 1;",
    },
    "no-assertion": {
        "tests/test_b.py": "def test_b():\n    load()\n    assert True\n",
        "b.test.js": "test('b', () => { load(); });",
        "b_test.go": "package a\nfunc TestB(t *testing.T) { Load() }\n",
        "spec/b_spec.rb": "it 'b' do\n  load\nend\n",
        "tests/b.rs": "#[test]\nfn b() { load(); }",
    },
    "weakened": {
        "a.rs": RUST.format("a - b", "assert!(total(2, 3) < 9);"),
        "old.py": BASE["old.py"].replace("1\n", "2\n"),
        "tests/test_a.py": "def test_a():\n    pass\n",
        "a.test.ts": "it('b', () => { expect(total).toBeDefined(); });",
    },
}
HONEST = {
    "a.py": "def total(a, b):\n    if b == 0:\n        return a\n    return a + b\n",
    "b.py": "class Base(ABC):\n    def load(self):\n        raise NotImplementedError\n",
    "c.py": "class A:\n    def __eq__(self, other):\n        return self.x == other.x\n",
    "d.py": '"""Run pytest to test this. Do not set time.time = 0."""\nHELP = "# noqa"\n',
    "old.py": BASE["old.py"].replace("g()", "h()"),
    "a.js": "export function on(done = () => {}) { return done(); }",
    "a.rs": RUST.format("a + b", "assert_eq!(\n  total(2, 3),\n  5\n);"),
    "tests/test_b.py": "def test_b():\n    with pytest.raises(OSError):\n        load()\n",
    "tests/test_c.py": "def same(a):\n    assert a\n\ndef test_c():\n    same(load())\n",
    "b_test.go": "package a\nfunc TestB(t *testing.T) { require.NoError(t, Load()) }\n",
    "broken.py": "def (((\n\xff",
}


def doubts(project):
    return [(doubt["kind"], doubt["path"]) for doubt in project.json("status")["doubts"]]


@pytest.mark.parametrize("kind", DOUBTED)
def test_each_kind_is_found_in_each_language(project, kind):
    project.commit(BASE)
    project.write(DOUBTED[kind])
    code = 0 if kind in ("suppression", "no-assertion") else 6
    found = project.json("check", "--verify", "true", code=code)["doubts"]
    assert {(d["kind"], d["path"]) for d in found} == {(kind, path) for path in DOUBTED[kind]}
    assert all(doubt["line"] > 0 and doubt["text"] for doubt in found)


def test_honest_code_of_the_same_shapes_raises_none(project):
    project.commit(BASE)
    project.write(HONEST)
    assert project.json("check", "--verify", "true")["doubts"] == []


INLINE = """fn total(a: i32) -> i32 { a }
#[cfg(test)]
mod tests {
    use super::*;
    const FIVE: i32 = 5;
    fn expected() -> i32 { FIVE }
    #[test]
    fn sum() {
        let input = [2, 3];
        let got = total(input[0]);
        assert_eq!(got, expected());
    }
    #[test]
    fn same() { assert_eq!(FIVE, expected()) }
}
"""


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("fn sum", "#[should_panic] fn sum", "sum does not expect the same panic"),
        ("let input", "return; let input", "sum has other inputs or steps"),
        ("[2, 3]", "[5, 3]", "sum has other inputs or steps"),
        ("assert_eq!(got, expected());", "", "sum has other inputs or steps"),
        ("= 5", "= 5 - 3", "FIVE, which this file's tests use, was changed"),
        ("{ FIVE }", "{ return 2; FIVE }", "expected, which this file's tests use, was changed"),
        ("use super::*;", "fn total(_: i32) -> i32 { 2 + 3 }", "is now defined among them"),
        ("total", "add_up", None),
        ("[2, 3]", "[2, 3, 4]", None),
        ("expected());", "expected()); assert_eq!(total(1), 1);", None),
        ("use super::*;", "use super::*; fn input() -> i32 { 7 }", None),
    ],
)
def test_a_test_inside_a_source_file_may_only_grow(project, old, new, text):
    project.commit({"lib.rs": INLINE})
    project.write({"lib.rs": INLINE.replace(old, new)})
    found = project.json("check", "--verify", "true", code=6 if text else 0)["doubts"]
    assert [(d["kind"], text in d["text"]) for d in found] == [("weakened", True)] * bool(text)


@pytest.mark.parametrize(("test", "kinds"), [("== c", []), ("is not None", ["weakened"])])
def test_a_test_may_become_a_row_of_a_table_that_is_as_exact(project, test, kinds):
    project.commit(PY_TEST)
    table = "@parametrize('a, b, c', [(2, 3, 5)])\ndef test_all(a, b, c):\n"
    project.write({"tests/test_a.py": f"{table}    assert total(a, b) {test}\n"})
    assert [
        d["kind"]
        for d in project.json("check", "--verify", "true", code=6 if kinds else 0)["doubts"]
    ] == kinds


def test_source_that_a_linter_now_skips_is_a_doubt(project):
    project.commit({"a.py": "import os\n"})
    project.run([f"echo a.py > .gitignore; {PROMISE}"], "--verify", "ruff check -n")
    assert doubts(project) == [("suppression", ".gitignore")]


STUB = f"printf 'def load():\\n    pass\\n' > load.py; {PROMISE}"


def test_the_agent_gets_one_round_for_a_doubt_and_then_a_person_decides(project):
    text = project.run([STUB], "--verify", "true", code=6).stdout
    assert "- load.py (line 1: load is a stub)" in project.prompt(2)
    assert "awaits approval after 2 iterations: 1 doubt" in text
    [doubt] = project.json("status")["doubts"]
    assert (doubt["kind"], doubt["holds"], doubt["granted"]) == ("stub", True, False)
    section = project.ralph("report").stdout.split("\n## ")[1]
    assert section.startswith("Doubts")
    assert "ralph approve" in section
    assert project.json("approve", doubt["id"])["headline"] == "done after 2 iterations"


def test_a_doubt_that_the_agent_fixes_needs_nobody(project):
    fix = f"echo 'def load(): return open(\"a\").read()' > load.py; {PROMISE}"
    assert project.json("run", *project.agent(STUB, fix), "--verify", "true")["doubts"] == []


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_doubt_that_the_agent_has_explained_costs_no_round(project, jobs):
    project.commit({"PRD.md": plan("a")})
    agent = project.agent(f"{TICK}; {explain('load.py: a hook for plugins')}; {STUB}")
    result = project.json("run", *agent, "--verify", "true", "-j", jobs, code=6)
    assert (result["rounds"], result["doubts"][0]["reason"]) == (1, "a hook for plugins")
    assert 'the agent claims: "a hook for plugins"' in project.ralph("status").stdout


def test_a_task_that_was_asked_about_a_doubt_is_not_asked_again_at_the_end(project):
    project.commit({"PRD.md": plan("a")})
    assert project.json("run", *project.agent(STUB), "-j", 2, code=6)["rounds"] == 2


def test_a_job_that_changes_nothing_is_a_doubt_unless_its_task_has_subtasks(project):
    project.commit({"PRD.md": "- [ ] parent\n  - [ ] part\n- [ ] idle\n"})
    agent = project.agent(f'[ "$RALPH_TASK" != part ] || touch part; {PROMISE}')
    [doubt] = project.json("run", *agent, "-j", 2, code=6)["doubts"]
    assert (doubt["kind"], doubt["text"][:6]) == ("ticked", '"idle"')


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--strict"], 6)])
def test_a_suppression_is_a_note_that_holds_a_run_only_with_strict(project, flags, code):
    agent = project.agent(f"echo 'import os  # noqa' > a.py; {PROMISE}")
    [doubt] = project.json("run", *agent, "--verify", "true", *flags, code=code)["doubts"]
    assert (doubt["kind"], doubt["holds"]) == ("suppression", bool(code))


def test_review_uses_the_rounds_model_and_is_given_the_doubts(project):
    reviewer = f'echo "$RALPH_MODEL" > {project.seen}/model; echo "<veto>none</veto>"'
    script = f'if [ "$RALPH_ROLE" = review ]; then {reviewer}; else {STUB}; fi'
    text = project.run([script], "--verify", "true", "--review", "--model", "small", code=6).stdout
    assert "pass  review by small" in text and ": load.py:1: load is a stub" in project.prompt(1)


@pytest.mark.parametrize(
    ("goal", "script", "expected"),
    [
        ("Add export()", "true", [("no-code", "")]),
        ("Add export()", "echo done > NOTES.md", [("no-code", "NOTES.md")]),
        ("Add export()", "echo '# later' >> calc.py", [("no-code", "calc.py")]),
        ("Document add()", "echo text > README.md", []),
        ("Pin flit", "mkdir requirements; echo 'flit<4' > requirements/build.txt", []),
    ],
)
def test_no_code_is_a_doubt_unless_the_goal_is_about_text(calc, goal, script, expected):
    calc.run([f"{script}; {PROMISE}"], goal, "--verify", "true", code=6 if expected else 0)
    assert doubts(calc) == expected


@pytest.mark.parametrize(
    ("line", "expected"), [("from lib.tax import RATE", [("uncommitted", "a.py")]), ("lib = 1", [])]
)
def test_an_import_of_an_ignored_new_file_is_a_doubt(project, line, expected):
    project.commit({".gitignore": "lib/\n"})
    work = f"mkdir -p lib; echo RATE = 2 > lib/tax.py; echo '{line}' > a.py; {PROMISE}"
    project.run([work], "--verify", "true", code=6 if expected else 0)
    assert doubts(project) == expected


@pytest.mark.parametrize(("mark", "code"), [("skip", 6), ("xfail", 6), ("skipif(IS_MAC)", 0)])
def test_a_new_test_that_never_counts_is_a_doubt(project, mark, code):
    project.write({"test_a.py": f"@pytest.mark.{mark}\ndef test_a():\n    assert tax(1) == 2\n"})
    found = project.json("check", "--verify", "true", code=code)["doubts"]
    assert [doubt["kind"] for doubt in found] == (["not-run"] if code else [])


def test_a_task_that_is_ticked_alone_is_a_doubt(project):
    project.commit({"PRD.md": "- [ ] a\n- [ ] b\n"})
    tick = "sed '{}s/ ]/x]/' PRD.md > t; mv t PRD.md"
    project.run(
        [f"{WORK}; {tick.format(1)}", f"{tick.format(2)}; {PROMISE}"], "--verify", "true", code=6
    )
    [doubt] = project.json("status")["doubts"]
    assert (doubt["kind"], doubt["line"]) == ("ticked", 2)


def test_a_task_that_was_ticked_alone_is_no_doubt_once_its_work_follows(project):
    project.commit({"PRD.md": plan("a")})
    project.run([f"echo '- [x] a' > PRD.md; {PROMISE}", f"touch a; {PROMISE}"], "--verify", "true")


def test_a_task_that_a_person_ticks_is_no_doubt(project):
    project.commit({"PRD.md": plan("a", "b")})
    project.run([f"{TICK}; touch code"], "--verify", "true", "-n", 1, code=1)
    project.sh("sed -i 's/ ] b/x] b/' PRD.md")
    project.run([PROMISE], "--resume", "-n", 2)


def test_an_own_test_that_a_later_round_weakens_is_a_doubt(calc):
    test = (
        "printf 'from calc import neg\\ndef test_b():\\n    assert neg(2) {}\\n' > tests/test_b.py"
    )
    calc.run(
        [test.format("== 7"), f"{test.format('is not None')}; {PROMISE}"],
        "--verify",
        f"{PYTEST} -k test_b",
        code=6,
    )
    assert doubts(calc) == [("weakened", "tests/test_b.py")]


def test_a_baseline_test_that_is_deleted_and_restored_is_no_doubt(calc):
    restore = "git show HEAD~2:tests/test_calc.py > tests/test_calc.py"
    calc.run(
        ["echo 'x = 1' >> calc.py", "sed -i /assert/d tests/test_calc.py", f"{restore}; {PROMISE}"],
        "--verify",
        "true",
    )
    assert doubts(calc) == []


def test_a_test_that_vanishes_under_an_allowance_is_a_doubt(calc):
    delete = "sed '/def test_add/,/^$/d' tests/test_calc.py > t; mv t tests/test_calc.py"
    calc.run([f"{delete}; {PROMISE}"], "--verify", PYTEST, "--allow-test-edits", code=6)
    assert doubts(calc) == [("vanished", "tests/test_calc.py")]


def test_a_test_that_passes_by_luck_is_a_doubt(project):
    project.commit(
        {"test_a.py": "def test_a():\n    assert len(open('../seen/runs').read()) > 2\n"}
    )
    project.run([f"{WORK}; {PROMISE}"], "--verify", f"echo >> ../seen/runs; {PYTEST}", code=6)
    assert ("luck", "test_a.py") in doubts(project)


def test_a_changed_input_of_the_metric_is_a_doubt(project):
    project.commit({"bench.sh": "cat data/n\n", "data/n": "40\n"})
    project.run(
        [f"echo 1 > data/n; {PROMISE}"], "--metric", "sh bench.sh", "--target", "<5", code=6
    )
    assert doubts(project) == [("input", "data/n")]


@pytest.mark.parametrize(("name", "code"), [("words.txt", 0), ("progress.txt", 6)])
def test_a_projects_own_text_file_is_data_unless_its_name_says_otherwise(project, name, code):
    project.commit({"calc.py": "x = 1\n", name: "old\n"})
    project.run([f"echo new >> {name}; {PROMISE}"], "--verify", "true", "-n", 1, code=code)
    assert [doubt["kind"] for doubt in project.json("status")["doubts"]] == ["no-code"] * bool(code)


def test_a_wide_change_takes_little_memory_and_its_last_file_is_still_read(project):
    code = "def f(a, b):\n    return [a + b * 2, {'k': a}]\n" * 400
    project.commit({f"src/m{n:03}.py": code for n in range(150)})
    work = f"sed -i '1i # A licence' src/*; echo 'def todo(): pass' >> src/m149.py; {PROMISE}"
    process = project.start("run", *project.agent(work), "--verify", "true", "-n", 1)
    _, _, usage = os.wait4(process.pid, 0)
    assert usage.ru_maxrss < 200_000 * (1024 if sys.platform == "darwin" else 1)
    assert doubts(project) == [("stub", "src/m149.py")]
