"""Telling from a candidate's first run whether it can be a check here."""

import re

from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles
from ralph_git.gate.runners.results import with_status
from ralph_git.workspace.dependencies import is_manifest

NO_TESTS = "finds no test"
FAILS = "fails at the start"
NEVER_ENDS = "does not end within --verify-timeout"

_NO_TESTS = re.compile(
    r"(?im)\bno tests? (ran|(were )?found|files? found)|^(Ran|Found) 0 test|^(# |ℹ )tests 0$"
    r"|^\s*0 (passing|examples)|\(exit 5\)"
)
_NOT_INSTALLED = re.compile(
    # A path into the project may name the program that the agent is to write.
    r"(?m)(?:^|[ '‘\"])(?!\.?\.?/(?!.*bin/))([\w./@+-]+)['’\"]?: "
    r"(?:(?:command )?not found|No such file or directory)$"
    r"|python[\d.]*: No module named (\S+)|no such (?:sub)?command: `(.+?)`"
    r"|'(cargo-\w+)' is not installed|command not found: (\S+)|Command \"(\S+)\" not found"
    r"|Failed to spawn: `(\S+)`|[Cc]ould not find gem '([\w-]+)|unrecognized arguments: (--[\w-]+)"
)
_NO_MODULE = re.compile(
    r"No module named '(\w+)|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)"
)
_LACKS = {
    "needs a server": r"Connection refused|ECONNREFUSED|could not translate host"
    r"|Docker (daemon|env)|connection to server .* failed|Can't connect to",
    "needs a browser": r"Executable doesn't exist|No binary for \w+ browser"
    r"|Cypress .*not installed",
    "writes outside the sandbox": r"[Rr]ead-only file system|EROFS",
    "needs what only CI has": r"can't cd to ",
    "cannot download what it needs": r"Could not resolve host|failed to (download|get `)|dial tcp"
    r"|ENOTFOUND|EAI_AGAIN|UnknownHostException|Could not (transfer artifact|find Hex)"
    r"|(?i:failed to fetch|temporary failure in name resolution)|the dependency is not available",
    "needs another version of its tool chain": r"requires (rustc|go|Node)|invalid go version"
    r"|ERR_PNPM_UNSUPPORTED_ENGINE|toolchain '.*' is not installed|target may not be installed",
}


def why_it_cannot_run(files: ProjectFiles, candidate: CheckCandidate, output: CheckOutput) -> str:
    """Return an empty string for one that works, even if it finds fault with the code."""
    result, outcomes = output.result, output.tests.outcomes
    if "timed out" in result.result:
        return NEVER_ENDS
    if with_status(outcomes, "passed"):
        return ""
    names_none = not with_status(outcomes, "failed", "unloaded")
    if candidate.kind == "tests" and names_none and _NO_TESTS.search(output.printed):
        return NO_TESTS
    if result.passed:  # a Makefile may loop over no package at all, and so cannot fail
        return NO_TESTS if _runs_go_tests(files, candidate) and not outcomes else ""
    text = f"{output.printed}\n{output.text}"
    if not with_status(outcomes, "failed") and (name := _missing(files, text)):
        return f"needs {name}, which is not installed"
    return next((reason for reason, sign in _LACKS.items() if re.search(sign, text)), "")


def has_run_its_tests(output: CheckOutput) -> bool:
    """If not, it may have stopped at a linter, or fail for something that no test shows."""
    outcomes = output.tests.outcomes
    has_loaded_some = with_status(outcomes, "passed") and with_status(outcomes, "unloaded")
    return bool(output.result.passed or with_status(outcomes, "failed") or has_loaded_some)


def _runs_go_tests(files: ProjectFiles, candidate: CheckCandidate) -> bool:
    programs = {does[1] for does in candidate.does}
    has_go_tests = "go" in programs and any(path.endswith("_test.go") for path in files.paths)
    return candidate.kind == "tests" and has_go_tests


def _missing(files: ProjectFiles, text: str) -> str:
    """A module that no manifest names may be the one that the agent is to write."""
    if match := _NOT_INSTALLED.search(text):
        return next(filter(None, match.groups())).rpartition("/")[2]
    modules = {"".join(match) for match in _NO_MODULE.findall(text)}
    manifests = (path for path in files.paths if is_manifest(path)) if modules else ()
    for path in manifests:
        declared = re.sub(r"""(?m)^\s*"?name"?\s*[=:].*""", "", files.text(path)).lower()
        words = set(re.findall(r"(?m)(?:^|[\"'])([@\w][\w./@-]*)", declared.replace("_", "-")))
        if names := [each for each in sorted(modules) if each.lower().replace("_", "-") in words]:
            return names[0]
    return ""
