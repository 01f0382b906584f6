"""Parsers on damaged real input. For a long search, add: --hypothesis-profile fuzz"""

import re
from contextlib import suppress

import msgspec
import pytest
from harness import DATA
from hypothesis import example, given
from hypothesis import strategies as st

from ralph_git.errors import RalphError
from ralph_git.gate import output
from ralph_git.gate.baseline import makefile, sections
from ralph_git.gate.patterns import Patterns
from ralph_git.gate.runners import junit, probes
from ralph_git.gate.runners.cargo import CargoReader
from ralph_git.gate.runners.go import GoReader
from ralph_git.gate.runners.results import Outcomes, combine
from ralph_git.loop.reply import parse_reply
from ralph_git.plans import progress
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.plans.steering import PlanRequest, carry_out
from ralph_git.sandbox.proxy_request import parse_request
from ralph_git.text import decode

PIECES = (
    *"\n\r\t :,-*`'\"[]{}<>#&/\\.x1²\u2028",
    *("", "null", "true", "[]", "{}", "-1", "9" * 5000, "\\ud83d", "&a ", "*a", "\n  ", "\r\n"),
)
PLANS = {
    file.name: decode(file.read_bytes(), file.name) for file in sorted(DATA.glob("plans/[0-9]*"))
}
GO = """=== RUN   TestA
    a_test.go:5: wrong
--- FAIL: TestA (0.00s)
FAIL\texample.com/a\t0.1s
{"Time":"t","Action":"pass","Package":"example.com/b","Test":"TestB"}
{"Time":"t","Action":"fail","Package":"example.com/c","FailedBuild":"c"}
"""
CARGO = """     Running unittests src/lib.rs (target/debug/deps/calc-1f)
running 2 tests
test a ... ok
test b ... FAILED
failures:
---- b stdout ----
wrong
failures:
    b
test result: FAILED. 1 passed; 1 failed
"""
JUNIT = re.sub(r"\tat .*\n", "", (DATA / "reports/gradle-failed.xml").read_text())
PROBE = """{"event": "start"}
{"file": "a.py", "status": "failed", "name": "test_a", "message": "wrong"}
{"event": "end"}
"""
WAIVERS = "- tests/a.py::test_b[1]: it changed\n- `a, b`: why\n  and more\n1. **x/*.json** - old"
REQUEST = "POST http://a.example.com:80/x?y HTTP/1.1\r\nHost: b\r\nContent-Length: 12\r\n\r\n"
SETTINGS = {
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-x"\n',
    "setup.cfg": "[metadata]\nname = a\n[tool:pytest]\naddopts = -x\n",
    "package.json": '{"name": "a", "jest": {"bail": 1}, "scripts": {"test": "jest"}}',
}
MAKEFILE = "A = $(B)\ntest: lint a.o\n\t$(A) -q\nlint: ; $(MAKE) -f x test\ninclude x\n"


@st.composite
def damaged(draw, text):
    """Replaces a few characters, words or quoted values, or copies a line."""
    parts = re.findall(r'"[^"\n]*"|\w+|\W', text) if draw(st.booleans()) else list(text)
    pieces = st.sampled_from(PIECES) | st.sampled_from(text.splitlines(keepends=True))
    for _ in range(draw(st.integers(1, 4))):
        position = draw(st.integers(0, len(parts) - 1))
        parts[position] = draw(pieces) + draw(st.sampled_from(["", parts[position]]))
    return "".join(parts)


def assert_can_be_stored(report):
    outcomes = combine([report], succeeded=False).outcomes
    assert msgspec.json.decode(msgspec.json.encode(outcomes), type=Outcomes) == outcomes


@pytest.mark.parametrize(
    ("kind", "text"), [(GoReader, GO), (CargoReader, CARGO)], ids=["go", "cargo"]
)
@given(data=st.data())
def test_any_output_of_a_runner_gives_results(kind, text, data):
    reader, text = kind(), data.draw(damaged(text))
    for line in text.splitlines():
        reader.read(line[:2000])
    assert_can_be_stored(reader.report())
    assert (output.count_failures(text) or 1) > 0


def test_an_event_of_go_with_half_a_surrogate_pair_is_skipped():
    reader = GoReader()
    for package in ("a", "\\ud83d"):
        reader.read(f'{{"Action":"pass","Package":"{package}","Test":"T"}}')
    assert [test.id for test in reader.report().tests] == ["a::T"]


@given(damaged(JUNIT), damaged(PROBE))
@example(JUNIT, PROBE.replace("a.py", "\\ud83d.py"))
def test_any_report_file_gives_results(tmp_path_factory, xml, records):
    directory = tmp_path_factory.getbasetemp()
    (directory / "report.xml").write_text(xml)
    (directory / "report.jsonl").write_text(records)
    assert_can_be_stored(junit.read_report(directory / "report.xml", directory, directory))
    assert_can_be_stored(*probes.read_reports(directory, directory))


@given(damaged(WAIVERS))
def test_each_waiver_that_is_read_has_a_reason_and_matches_its_subject(text):
    for subject, reason in parse_reply(f"<waivers>\n{text}\n</waivers>", "DONE").waivers.items():
        assert reason.strip() and len(reason) <= 500
        name, patterns = subject.removeprefix("./").rstrip("/"), Patterns([subject])
        assert patterns.best_match([name]) == subject
        assert not patterns.best_match(["Q"]) or "*" in subject


@given(damaged(REQUEST))
def test_a_request_that_is_passed_on_has_one_host_and_one_plain_length(text):
    try:
        request = parse_request(text.partition("\r\n\r\n")[0].encode() + b"\r\n\r\n")
    except ValueError:
        return
    _, *headers = request.head(None).decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    fields = [
        (name.strip().lower(), value) for name, _, value in (h.partition(":") for h in headers)
    ]
    assert [name for name, _ in fields].count("host") == 1
    lengths = [value.strip(" \t") for name, value in fields if name == "content-length"]
    assert all(map(str.isdecimal, lengths))
    assert [request.body_bytes] == list(map(int, lengths or [0]))


@pytest.mark.parametrize(
    "header", ["\tHost: b", "Host : b", "Content-Length: 1", "Content-Length\t: 1", "no colon"]
)
def test_a_header_that_could_be_read_in_two_ways_is_refused(header):
    assert parse_request(REQUEST.encode()).body_bytes == 12
    with pytest.raises(ValueError, match="header"):
        parse_request(REQUEST.replace("Host: b", header).encode())


@given(st.data(), st.sampled_from(sorted(PLANS)))
def test_a_damaged_plan_can_be_worked_on_or_is_refused(data, name):
    text = re.sub("\r\n?", "\n", data.draw(damaged(PLANS[name])))
    with suppress(RalphError):
        queue = TaskQueue(parse_plan(text, name))
        assert queue.has_open_tasks == bool(queue.next) or queue.cycle
        assert not progress.unfair_edit_reason(text, text, name)
        for request in (PlanRequest("add", "A new task"), PlanRequest("skip", "1")):
            assert len(parse_plan(carry_out(request, text, name)[0], name)) >= len(queue.items)


@given(st.data(), st.sampled_from(sorted(PLANS)))
def test_the_fair_part_of_any_edit_of_any_plan_is_fair(data, name):
    plan, edited = PLANS[name], re.sub("\r\n?", "\n", data.draw(damaged(PLANS[name])))
    with suppress(RalphError):
        parse_plan(plan, name)
        assert not progress.unfair_edit_reason(plan, progress.fair_part(plan, edited, name), name)


@given(st.data(), st.sampled_from(sorted(SETTINGS)))
def test_settings_that_were_put_back_need_no_putting_back(data, name):
    old, format = SETTINGS[name].encode(), sections.FORMATS[name]
    new = data.draw(damaged(SETTINGS[name])).encode()
    if restored := sections.with_old_sections(format, old, new, lambda _name: False):
        assert sections.with_old_sections(format, old, restored, lambda _name: False) is None


@given(damaged(MAKEFILE))
def test_a_target_that_no_check_uses_decides_nothing(text):
    other = f"{text}\n\nunused:\n\techo other\n"
    assert "echo other" not in makefile.deciding_lines(other, ["test"])
