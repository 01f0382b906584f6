"""Reading what test runners print."""

import pytest
from ralph_git.gate.junit import read_results
from ralph_git.gate.results import count_failures


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ("===== 2 failed, 5 passed, 1 error in 0.31s =====", 3),
        ("12 failed, 40 passed in 61.02s (0:01:01)", 12),
        ("!!! Interrupted: 1 error during collection !!!\n1 error in 0.1s", None),
        ("Ran 9 tests in 0.1s\n\nFAILED (failures=2, errors=1, skipped=1)", 3),
        ("Test Suites: 1 failed, 1 total\nTests:       4 failed, 9 passed, 13 total", 4),
        ("      Tests  2 failed | 3 passed (5)", 2),
        ("# pass 3\n# fail 2", 2),
        ("  7 passing (9ms)\n  2 failing", 2),
        ("test result: FAILED. 3 passed; 2 failed; 0 ignored", 2),
        ("--- FAIL: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL", 2),
        ("[ERROR] Tests run: 5, Failures: 1, Errors: 1, Skipped: 0", 2),
        ("5 examples, 2 failures", 2),
        ("Segmentation fault", None),
    ],
)
def test_failing_tests_are_counted_from_the_summary(output, count):
    assert count_failures(output) == count


@pytest.mark.parametrize("encoding", ["Shift_JIS", "GBK", "UTF-16", "UTF-8"])
def test_a_report_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    xml = (
        f'<?xml version="1.0" encoding="{encoding}"?><testsuite><testcase name="日本"/></testsuite>'
    )
    (tmp_path / "j.xml").write_bytes(xml.encode(encoding))
    assert read_results(tmp_path / "j.xml").test_ids == {"日本"}


@pytest.mark.parametrize("xml", ['<?xml version="1.0" encoding="none"?><a/>', "<testsuite>" * 5000])
def test_a_report_that_cannot_be_read_gives_no_results(tmp_path, xml):
    (tmp_path / "j.xml").write_text(xml + "</testsuite>" * xml.count("<testsuite>"))
    assert not read_results(tmp_path / "j.xml").is_complete
