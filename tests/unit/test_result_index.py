"""Finding a test's results by its name in the source."""

import pytest

from ralph_git.gate.doubts import result_index
from ralph_git.gate.runners import results


@pytest.mark.parametrize(
    ("name", "path", "id", "file"),
    [
        ("test_a", "t.py", "t.py::Suite::test_a[1-x]", "t.py"),
        ("test_a", "t.py", "t.Suite.test_a", "t.py"),
        ("GET /a [1]", "a.test.js", "a.test.js::app > GET /a [1]", "a.test.js"),
        ("%s " * 20 + "adds", "a.test.js", "a.test.js::" + "1 " * 20 + "adds", "a.test.js"),
        ("adds up", "a_spec.rb", "a_spec.rb::Price adds up", "a_spec.rb"),
        ("TestA", "a_test.go", "shop::TestA/row", ""),
    ],
)
def test_a_name_leads_to_its_own_results_alone(name, path, id, file):
    other = id.replace("adds", "sums").replace("_a[", "_ab[").replace("/a", "/b").replace("A", "B")
    outcome = results.TestOutcome("passed", file)
    index = result_index.ResultIndex({id: outcome, other.replace(".test_a", ".test_b"): outcome})
    assert index.ids_of(result_index.TestKey(name, path)) == [id]


def test_a_namesake_in_another_file_is_another_test():
    outcomes = {f"{file}::test_a": results.TestOutcome("passed", file) for file in ("a.py", "b.py")}
    key = result_index.TestKey("test_a", "b.py")
    assert result_index.ResultIndex(outcomes).ids_of(key) == ["b.py::test_a"]
