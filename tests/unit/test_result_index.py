"""Finding a test's results by its name in the source."""

import pytest

from ralph_git.gate.doubts import result_index
from ralph_git.gate.runners import results


@pytest.mark.parametrize(
    ("name", "file", "own", "other"),
    [
        ("test_a", "t.py", "t.py::Suite::test_a[1-x]", "t.py::Suite::test_ab[1-x]"),
        ("test_a", "t.py", "t.Suite.test_a", "t.Suite.test_b"),
        ("GET /a [1]", "t.js", "t.js::app > GET /a [1]", "t.js::app > GET /b [1]"),
        ("%s " * 20 + "adds", "t.js", "t.js::" + "1 " * 20 + "adds", "t.js::" + "1 " * 20 + "sums"),
        ("adds up", "t.rb", "t.rb::Price adds up", "t.rb::Price sums up"),
        ("TestA", "", "shop::TestA/row", "shop::TestB/row"),  # Go names no file
    ],
)
def test_a_name_leads_to_its_own_results_alone(name, file, own, other):
    outcome = results.TestOutcome("passed", file)
    index = result_index.ResultIndex({own: outcome, other: outcome})
    assert index.ids_of(result_index.TestKey(name, file or "a_test.go")) == [own]


def test_a_namesake_in_another_file_is_another_test():
    outcomes = {f"{file}::test_a": results.TestOutcome("passed", file) for file in ("a.py", "b.py")}
    key = result_index.TestKey("test_a", "b.py")
    assert result_index.ResultIndex(outcomes).ids_of(key) == ["b.py::test_a"]
