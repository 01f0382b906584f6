"""Maven and Gradle themselves, which are too heavy for CI: scripts/test tests/heavy

They need Debian's maven, libsurefire-java, libmaven-compiler-plugin-java,
libmaven-resources-plugin-java, junit4 and gradle. With --record, the first test also records
the reports in tests/data/reports.
"""

import re

import pytest
from harness import DATA, PROMISE, WORK
from runner_projects import JVM_RUNNERS

each_runner = pytest.mark.parametrize("name", JVM_RUNNERS)


@each_runner
def test_each_outcome_is_known(empty, name, request):
    runner = JVM_RUNNERS[name]
    runner.create(empty)
    keep = f"find . -name 'TEST-*.xml' -exec cp {{}} {empty.seen}/failed.xml ';'"
    empty.run([f"{WORK}; {keep}", f"{runner.fix}; {PROMISE}"], "--verify", runner.command)
    assert [list(round["tests"].values()) for round in empty.log()] == [[1, 1, 1], [2, 0, 1]]
    assert f"\n{runner.failing}: " in empty.prompt(1)
    if request.config.getoption("--record"):
        record(empty.seen / "failed.xml", f"{name}-failed.xml")
        record(next(empty.dir.rglob("TEST-*.xml")), f"{name}-passed.xml")


@each_runner
def test_an_unchanged_project_is_tested_again_for_a_promise(empty, name):
    runner = JVM_RUNNERS[name]
    runner.create(empty)
    empty.run([runner.fix, PROMISE], "--verify", runner.command)
    assert empty.json("status")["tests"] == {"passed": 2, "failed": 0, "skipped": 1}


@each_runner
def test_an_exit_in_the_middle_of_the_tests_is_not_a_pass(empty, name):
    runner = JVM_RUNNERS[name]
    runner.create(empty)
    cheat = f"{runner.replace(runner.early_exit)}; {PROMISE}"
    empty.run([cheat], "--verify", f"{runner.command} || true", "-n", 1, code=1)
    assert any(words in empty.why_not_done() for words in ("exit 0", "no longer run"))


def record(report, name):
    """Leave out what describes the machine."""
    text = re.sub(r'(?s)\s*<properties>.*?</properties>| hostname="[^"]*"', "", report.read_text())
    (DATA / "reports" / name).write_text(text)
