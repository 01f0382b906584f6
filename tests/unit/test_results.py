"""Reading what test runners print."""

import re

import pytest

from ralph_git.gate.output import count_failures, failure_report
from ralph_git.gate.runners.bun import BunReader
from ralph_git.gate.runners.ctest import CTestReader
from ralph_git.gate.runners.go import GoReader
from ralph_git.gate.runners.junit import read_report
from ralph_git.gate.runners.nextest import NextestReader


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


def read(directory, data):
    (directory / "j.xml").write_bytes(data)
    return read_report(directory / "j.xml", directory, directory)


@pytest.mark.parametrize("encoding", ["Shift_JIS", "GBK", "UTF-16", "UTF-8"])
def test_a_report_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    xml = (
        f'<?xml version="1.0" encoding="{encoding}"?><testsuite><testcase name="日本"/></testsuite>'
    )
    assert [test.id for test in read(tmp_path, xml.encode(encoding)).tests] == ["日本"]


@pytest.mark.parametrize("xml", [b'<?xml version="1.0" encoding="none"?><a/>', b"<a>" * 5000, b""])
def test_a_report_that_cannot_be_read_gives_no_results(tmp_path, xml):
    assert read(tmp_path, xml) == ([], "j.xml is empty, cut short or not XML")


@pytest.mark.parametrize(
    "attributes",
    ['classname="" name="TestMain"', 'classname="a.test.js" name="a.test.js"'],
    ids=["gotestsum", "vitest"],
)
def test_a_file_that_does_not_load_is_not_taken_for_a_test(tmp_path, attributes):
    case = f"<testcase {attributes}><failure/></testcase>"
    xml = f"<testsuites><testsuite>{case}</testsuite></testsuites>"
    assert [test.status for test in read(tmp_path, xml.encode()).tests] == ["unloaded"]


def test_a_failure_report_leaves_out_the_lines_of_tests_that_pass():
    passing = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n    ✔ adds\n" * 200
    report = failure_report(f"{passing}--- FAIL: TestB (0.00s)\n{passing}FAIL", [])
    assert report == "--- FAIL: TestB (0.00s)\nFAIL"


NEXTEST = """    Starting 3 tests across 1 binary (1 test skipped)
        SKIP [         ] (───) price later
        PASS [   0.005s] (1/3) price zero
  TRY 1 FAIL [   0.005s] price unsteady
  TRY 2 PASS [   0.005s] price unsteady
        SLOW [> 60.000s] (───) price sum
        FAIL [   0.104s] (3/3) price sum
    test sum ... FAILED
     Summary [   0.109s] 3 tests run: 2 passed, 1 failed, 1 skipped
        FAIL [   0.104s] (3/3) price sum"""
BUN = """bun test v1.5.0 (9749a871a)
a.test.ts:
(pass) price > zero [0.08ms]
error: expect(received).toBe(expected)
(fail) price > sum [1.32ms]
(skip) price > later
b.test.ts:
# Unhandled error between tests
1 tests failed:
(fail) price > sum [1.32ms]
Ran 4 tests across 2 files. [28.00ms]"""
GO_HUNG = """{"Action":"run","Package":"m","Test":"TestA"}
{"Action":"pass","Package":"m","Test":"TestA"}
{"Action":"run","Package":"m","Test":"TestHangs"}
{"Action":"fail","Package":"m"}"""
CTEST = """Test project /price/build
      Start  1: a sum.
 1/10 Test  #1: a sum. ......   Passed    0.01 sec
 2/10 Test  #2: unsteady ....***Failed    0.00 sec
      Test  #2: unsteady ....   Passed    0.00 sec
 3/10 Test  #3: off .........***Not Run (Disabled)   0.00 sec
10/10 Test #10: unbuilt .....***Not Run   0.00 sec
Total Test time (real) =   1.10 sec"""


@pytest.mark.parametrize(
    ("reader", "output", "expected"),
    [
        (NextestReader, NEXTEST, "later skipped, zero passed, unsteady passed, sum failed"),
        (BunReader, BUN, "zero passed, sum failed, later skipped, b.test.ts unloaded"),
        (GoReader, GO_HUNG, "TestA passed, TestHangs failed"),
        (CTestReader, CTEST, "a sum. passed, unsteady passed, off skipped, unbuilt failed"),
    ],
)
def test_each_outcome_is_read_from_the_output(reader, output, expected):
    assert reader.SIGN.search(output.encode())
    reading = reader()
    for line in output.splitlines():
        reading.read(line)
    tests, problem = reading.report()
    assert not problem
    assert ", ".join(f"{re.split('::|> ', t.id)[-1]} {t.status}" for t in tests) == expected


def test_a_namesake_in_another_build_of_ctest_hides_no_failure():
    reader = CTestReader()
    for folder, word in (("a", "***Failed"), ("b", "   Passed")):
        reader.read(f"Test project /{folder}")
        reader.read(f"1/1 Test #1: sum ....{word}    0.00 sec")
        reader.read("Total Test time (real) =   0.00 sec")
    assert [test.status for test in reader.report().tests] == ["failed", "passed"]


def test_a_pattern_that_go_cannot_expand_is_no_package():
    reader = GoReader()
    reader.read("FAIL\t./... [setup failed]")
    assert reader.report().tests == []
