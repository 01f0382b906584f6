"""Noticing that a test which is allowed to fail keeps the rest of a check from running."""

import re

from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.model.verdict import CheckResult

# A sign in what a command runs, and how to make it go on.
_SIGNS = (
    (r"(pytest|addopts)\b.*[\s\"']-[qvs]*x[qvs]*\b", "remove -x"),
    (r"--(exitfirst|maxfail|bail)|(?<!-no)-fail-?fast", "remove the option that stops it"),
    (r"cargo test\b(?!.*--no-fail-fast)", "add --no-fail-fast"),
    (r"(test|jest|mocha|rspec)\b[^&\n]*&&", "give what follows && a --verify of its own"),
)
_GO_PANIC = re.compile(r"(?m)^panic: ")


def early_stop(files: BaselineFiles, result: CheckResult) -> str:
    """Describe what a check with a waived failure leaves out, or return an empty string."""
    if not (result.waivers and result.tests):
        return ""
    text = files.text_behind(result.name)
    fixes = [fix for sign, fix in _SIGNS if re.search(sign, text)]
    fixes += ["skip the test that panics"] if _GO_PANIC.search(result.report) else []
    if fixes:
        return f"`{result.name}` stops at the waived failure, and runs nothing after it: {fixes[0]}"
    return "" if result.tests.passed else f"no test of `{result.name}` passes"
