"""Loading the programs in probe_files/ into test runners, and reading what they record.

Each run of a runner writes one file of JSON lines into $RALPH_RESULTS: {"event": "start"}, one
`ProbeRecord` for each test, and {"event": "end"}. As it starts, it takes what $RALPH_ADDED lists
out of its environment again, so that a runner which a test starts is not recorded.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import msgspec

from ralph_git.gate.runners.results import MAX_REPORT_BYTES, Report, ReportedTest, Status
from ralph_git.text import sanitize

PROBES = Path(__file__).with_name("probe_files")
# pytest expands the variable only when a test starts it, which keeps those reports apart.
PYTEST_REPORT = "pytest$PYTEST_CURRENT_TEST.xml"
GO_EVENTS = "go-events.json"
_TOX_SECTIONS = ("testenv", "env_run_base", "tool.tox.env_run_base")  # one for each kind of file
_SETS_PYTHONPATH = re.compile(r"""^(?:[^'"#<]*[;&] *)?(?:\w+=[\w./:-]* +)*PYTHONPATH=(?=[\w./])""")
_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")


class ProbeRecord(msgspec.Struct):
    event: str = ""
    status: Status = "empty"
    file: str = ""
    name: str = ""  # within the file
    id: str = ""  # for a runner whose ids do not start with the file
    message: str = ""


def variables(environment: Mapping[str, str], results: Path, project: Path) -> dict[str, str]:
    """Return the variables that make runners report into `results`, with the user's own values."""
    added = {
        "RALPH_RESULTS": str(results),
        "PYTHONPATH": str(PROBES / "python"),
        "NODE_OPTIONS": f"--require {json.dumps(str(PROBES / 'preload.cjs'), ensure_ascii=False)}",
        "SPEC_OPTS": f"--require {shlex.quote(str(PROBES / 'rspec.rb'))}",
        "GOFLAGS": "-v",
    }
    if not _configures_junit(project):  # this would replace the project's own report
        # For a command that sets PYTHONPATH itself. The probe removes it again.
        added["PYTEST_ADDOPTS"] = shlex.quote(f"--junitxml={results / PYTEST_REPORT}")
    passed = ["RALPH_RESULTS", "RALPH_ADDED", "PYTHONPATH"]  # tox passes on only what it is told to
    settings = {
        "GOTESTSUM_JSONFILE": str(results / GO_EVENTS),
        "TOX_TESTENV_PASSENV": " ".join(passed),
        "TOX_OVERRIDE": ";".join(f"{each}.pass_env+={','.join(passed)}" for each in _TOX_SECTIONS),
    }
    added |= {name: value for name, value in settings.items() if name not in environment}
    own = {**environment, "RALPH_RESULTS": ""}

    def joined(name: str) -> str:
        separator = os.pathsep if name == "PYTHONPATH" else " "
        return separator.join(filter(None, (added[name], own.get(name))))

    return {name: joined(name) for name in added} | {"RALPH_ADDED": json.dumps(added)}


def keeping_probes(command: str) -> str:
    """Keep the probe's directory, which is the first, in a PYTHONPATH that the command sets."""
    return _SETS_PYTHONPATH.sub(r"\g<0>${PYTHONPATH%%:*}:", command)


def read_reports(results: Path, top: Path) -> Iterator[Report]:
    files = filter(Path.is_file, results.glob("*.jsonl"))
    return (_read(file, top) for file in sorted(files, key=lambda file: file.stat().st_mtime_ns))


def path_from_top(top: Path, file: str) -> str:
    return sanitize(os.path.relpath(os.path.realpath(sanitize(file)), top)) if file else ""


def _read(file: Path, top: Path) -> Report:
    if file.stat().st_size > MAX_REPORT_BYTES:
        return Report([], "the test results are over 100 MB")
    try:
        with file.open(encoding="utf-8", errors="replace") as lines:
            # Unlike msgspec, json reads half a surrogate pair, as a shortened message may end in.
            records = [msgspec.convert(json.loads(line), ProbeRecord) for line in lines]
    except (ValueError, RecursionError):
        return Report([], "the test results cannot be read")
    relative = cache(partial(path_from_top, top))
    tests = [_as_test(record, relative(record.file)) for record in records if not record.event]
    has_ended = any(record.event == "end" for record in records)
    return Report(tests, "" if has_ended else "the test runner ended before its tests did")


def _as_test(record: ProbeRecord, file: str) -> ReportedTest:
    id = record.id or "::".join(filter(None, (file, record.name)))
    return ReportedTest(id, record.status, file, record.message)


def _configures_junit(project: Path) -> bool:
    files = filter(Path.is_file, (project / name for name in _PYTEST_CONFIGS))
    return any(b"--junit" in file.read_bytes() for file in files)
