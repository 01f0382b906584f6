"""A waiver says only what a run of the checks has shown, for that very change."""

from pathlib import Path

import pytest
from harness import PROMISE, PYTEST, explain

DATA_TEST = """import pathlib
from nums import parse

DATA = pathlib.Path("tests/data")


def test_data():
    for path in DATA.glob("valid/*.txt"):
        assert str(parse(path.read_text())) == path.with_suffix(".out").read_text().strip()
    for path in DATA.glob("invalid/*.txt"):
        assert parse(path.read_text()) is None
"""
REASON = f"{explain('*: the goal')}; {PROMISE}"


def assert_true(project, check=PYTEST):
    """Undo each waiver's group by hand, and return the groups."""
    groups = {}
    for waiver in project.json("status")["waivers"]:
        groups.setdefault(waiver["group"], []).append(waiver)
    for group in groups.values():
        project.git("checkout", "start", "--", *(waiver["subject"] for waiver in group))
        output = project.sh(check, code=None)
        assert all(f"FAILED {w['tests'][0].partition(': ')[0]}" in output for w in group), output
        project.git("reset", "-q", "--hard")
    return sorted(sorted(waiver["subject"] for waiver in group) for group in groups.values())


@pytest.fixture
def nums(empty):
    code = "def parse(text):\n    return int(text) if text.strip().isdigit() else None\n"
    texts = {
        "invalid/a": "-1",
        "invalid/b": "x",
        "invalid/c": "-2",
        "invalid/d": "y",
        "valid/e": "1",
    }
    files = {f"tests/data/{name}.txt": text for name, text in texts.items()}
    files |= {"tests/data/valid/e.out": "1", "tests/test_data.py": DATA_TEST, "nums.py": code}
    empty.commit(files | {"PROMPT.md": "Accept negative numbers."})
    empty.git("tag", "start")
    return empty


def test_of_many_changed_fixtures_only_those_that_a_test_depends_on_are_named(nums):
    work = """sed -i 's/strip()/strip().lstrip("-")/' nums.py; cd tests/data
for f in a c; do mv invalid/$f.txt valid; cp valid/$f.txt valid/$f.out; done
echo z > invalid/b.txt; echo w > invalid/new.txt; echo Notes > README.md; cd ..
echo 'def test_more(): assert parse("-3") == -3' >> test_data.py"""
    nums.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6)
    assert assert_true(nums) == [["tests/data/invalid/a.txt"], ["tests/data/invalid/c.txt"]]
    assert len(nums.log()) == 1


def test_a_few_fixtures_are_found_among_hundreds_by_the_names_of_subtests(nums):
    test = """import pathlib, nums
def test_invalid(subtests):
    for path in pathlib.Path("tests/data/invalid").glob("*.txt"):
        with subtests.test(path.stem):  # but not stale
            assert nums.parse(path.read_text()) is None"""
    files = {f"tests/data/invalid/case{n}.txt": "x" if n % 40 else "-1" for n in range(240)}
    nums.commit(files | {"tests/test_data.py": test, "tests/data/stale.txt": ""})
    # Putting stale.txt back keeps the new test file from loading, which hides the other failures.
    work = """sed -i 's/strip()/strip().lstrip("-")/' nums.py; cd tests/data
rm stale.txt invalid/[ac]*
sed -i '1a assert not pathlib.Path("tests/data/stale.txt").exists()' ../test_data.py"""
    nums.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6)
    names = {Path(each["subject"]).stem for each in nums.json("status")["waivers"]}
    assert names == {"a", "c", *(f"case{n}" for n in range(0, 240, 40))}


def test_a_fixture_that_moved_and_changed_is_shown_with_its_change(nums):
    work = """sed -i 's/int(text)/int(text) + 41/' nums.py; cd tests; mv data cases
sed -i s,tests/data,tests/cases, test_data.py; echo 42 > cases/valid/e.out"""
    test = DATA_TEST + "    assert parse((DATA / 'valid/e.txt').read_text())\n"
    nums.commit({"tests/test_data.py": test})
    text = nums.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6).stdout
    assert "tests/cases/valid/e.out" in text and "| +42" in text


def test_a_new_helper_that_only_an_edited_test_uses_needs_none(nums):
    nums.commit({"tests/conftest.py": "import pytest\n"})
    nums.git("tag", "-f", "start")
    work = """sed -i 's/int(text)/int(text) + 1/' nums.py; cd tests; echo 2 > data/valid/e.out
printf '@pytest.fixture\\ndef new(): pass' >> conftest.py
sed -i 's/data()/data(new)/' test_data.py"""
    nums.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6)
    assert assert_true(nums) == [["tests/data/valid/e.out"]]


def test_changes_that_matter_only_together_are_one_group(calc):
    calc.commit({"tests/conftest.py": "", "tests/test_b.py": "def test_b():\n    assert 2\n"})
    calc.git("tag", "start")
    patch = "echo 'import calc; calc.add = int.__add__' > tests/conftest.py"
    work = f"{patch}; sed -i 's/== 4/> 0/' tests/test_calc.py; echo '# x' >> tests/test_b.py"
    text = calc.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6).stdout
    assert assert_true(calc) == [["tests/conftest.py", "tests/test_calc.py"]]
    assert "without this and 1 other change, undone together, 1 baseline test does not" in text


@pytest.mark.parametrize("flags", [[], ["--allow-test-edits"]])
def test_a_test_file_is_not_blamed_for_its_fixture_nor_an_added_helper_for_its_user(nums, flags):
    work = """sed -i 's/int(text) if/int(text) + 1 if/' nums.py; echo 2 > tests/data/valid/e.out
echo 'ONE = 1' > tests/helper.py; echo 'from helper import ONE' >> tests/test_data.py"""
    nums.run([f"{work}; {REASON}"], "--verify", PYTEST, *flags, code=0 if flags else 6)
    assert assert_true(nums) == [["tests/data/valid/e.out"]]


def test_of_two_changed_files_the_one_that_lost_a_test_is_named(calc):
    calc.commit({"calc.py": "from operator import add, neg\n", "pytest.ini": "[pytest]\n"})
    work = """echo 'addopts = -k add' >> pytest.ini; echo '# x' >> tests/test_calc.py"""
    calc.run([f"{work}; {REASON}"], "--verify", PYTEST, code=6)
    [waiver] = calc.json("status")["waivers"]
    assert (waiver["subject"], waiver["tests"]) == ("pytest.ini", ["tests/test_calc.py::test_neg"])
    assert waiver["evidence"] == "without this change, 1 more baseline test runs"


@pytest.mark.parametrize(
    "threshold", ["true", "grep -rq test_new tests || ! echo Coverage failure"]
)
def test_a_promise_after_added_tests_costs_two_runs_and_needs_no_person(nums, threshold):
    check = f"echo >> {nums.seen}/runs; {PYTEST} && {{ {threshold}; }}"
    work = f""": > {nums.seen}/runs; echo 'N = 1' >> nums.py; echo q > tests/data/invalid/q.txt
echo 'def test_new(): assert parse("2") == 2' >> tests/test_data.py
echo 'def test_other(): assert len("a") == 1' > tests/test_other.py"""
    nums.run([f"{work}; {PROMISE}"], "--verify", check)
    assert len(nums.prompt("runs")) == 2 and "Needs a person" not in nums.ralph("report").stdout


def test_files_of_one_name_are_told_apart(empty):
    test = "from m import N\ndef test_n():\n    assert N > 0\n"
    files = {
        f"app{n}/{name}": text
        for n in range(6)
        for name, text in (("test_views.py", test), ("__init__.py", ""))
    }
    empty.commit(files | {"m.py": "N = 1\n", "app0/test_views.py": test.replace("> 0", "== 1")})
    empty.git("tag", "start")
    more = "for f in app*/test*; do echo 'def test_b(): assert N' >> $f; done"
    work = f"echo 'N = 2' > m.py; sed -i 's/== 1/== 2/' app0/test*; {more}"
    empty.run([f"{work}; {REASON}"], "Two", "--verify", PYTEST, code=6)
    assert assert_true(empty) == [["app0/test_views.py"]]
