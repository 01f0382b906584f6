"""From one step of a project's CI to the checks in it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ralph_git.gate import shell
from ralph_git.gate.detect import bundles, tools
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.model.found import Part
from ralph_git.text import one_line

UNKNOWN = "${{unknown}}"  # stands for a value that only CI has
SECRET = "${{secret}}"

# For reporting, which a check can do without.
_OPTIONAL_SECRET = re.compile(
    r"GITHUB_TOKEN|GH_TOKEN|CODECOV|COVERALLS|TURBO|NX_CLOUD|SONAR|DEVELOCITY"
)
# These would lead to other programs or servers than the person's own settings do.
_NOT_TAKEN = re.compile(
    r"(?i)(PATH|_OPTIONS|GOFLAGS|PROXY|HOST|PORT|UR[LI]|DIR|HOME|COLOR|BACKTRACE|ENV_FILE)$|^TOX_?ENV|^GITHUB_"
)
_SENSITIVE = re.compile(r"(?i)key|token|secret|pass")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_TO_SUMMARY = re.compile(r"""\s*(\|\s*tee( -a)?|>>?)\s*"?\$\{?GITHUB_STEP_SUMMARY\}?"?""")
_REWRITES = (
    (re.compile(r"^(\S*mvnw? (?:.* )?)install\b"), r"\1verify"),  # which writes to ~/.m2
    (re.compile(r"^cargo \+\S+"), "cargo"),  # rustup would download that tool chain
)


class CiStep(NamedTuple):
    script: str
    folder: str = ""
    title: str = ""
    variables: Mapping[str, str] = {}  # with those of its job
    own_variables: Mapping[str, str] = {}
    refusal: str = ""
    follows_a_build: bool = False  # which may have made its folder


def checks_in(scope: Scope, steps: Iterable[CiStep]) -> list[CheckCandidate]:
    found: list[CheckCandidate] = []
    for step in steps:
        found += _of_step(scope, step._replace(follows_a_build=_has_build(found)))
    return found


def _has_build(candidates: list[CheckCandidate]) -> bool:
    return any(each.kind == "build" and not each.refusal for each in candidates)


def _of_step(scope: Scope, step: CiStep) -> list[CheckCandidate]:
    if step.refusal:
        return [left_out(step.title, step.refusal)]
    found = list(_statements(scope, step))
    if (
        not found
        and tools.kind_of_name(step.title) not in (None, "build")
        and "exit 1" in step.script
    ):
        return [left_out(step.title, "is no single command")]
    return found


def left_out(name: str, reason: str) -> CheckCandidate:
    return CheckCandidate(one_line(name, 80), (), "lint", Part("", ""), refusal=reason)


def _statements(scope: Scope, step: CiStep) -> Iterator[CheckCandidate]:
    statements = shell.statements(step.script.replace(UNKNOWN, "$RALPH_UNKNOWN"))
    if any(re.match(r"git diff .*--(exit-code|quiet)", each) for each in statements[1:]):
        yield left_out(step.title or statements[0], "changes files")
        return
    for statement in statements:
        statement = _substituted(_TO_SUMMARY.sub("", statement), step.variables)
        if match := re.fullmatch(r"""(?:cd|pushd) ["']?([^"'\s]+)["']?""", statement):
            step = step._replace(folder=shell.joined(step.folder, match[1]))
        elif match := re.fullmatch(r"""export (\w+)=["']?([^"']*)["']?""", statement):
            new = {match[1]: match[2]}
            variables, own = {**step.variables, **new}, {**step.own_variables, **new}
            step = step._replace(variables=variables, own_variables=own)
        elif not re.search(r"(&|\|\| *(true|:))$|GITHUB_(ENV|OUTPUT|PATH|STEP)", statement):
            found = list(_checks_of(scope, step, statement))
            step = step._replace(follows_a_build=step.follows_a_build or _has_build(found))
            yield from found


def _checks_of(scope: Scope, step: CiStep, statement: str) -> Iterator[CheckCandidate]:
    for pattern, replacement in _REWRITES:
        statement = pattern.sub(replacement, statement)
    commands = bundles.unpack(scope.files, statement, step.folder, step.variables)
    for command, reason in commands:
        found = None if reason else scope.candidate(command, step.folder)
        if reason:
            yield left_out(command, reason)
        elif found and (reason := _refusal(scope, step, command)):
            name = found.name.replace("$RALPH_UNKNOWN", "…").replace(UNKNOWN, "…")
            yield found._replace(name=name, refusal=reason, pieces=())
        elif found:
            yield _with_variables(scope, step, command, found)


def _refusal(scope: Scope, step: CiStep, command: str) -> str:
    secrets = (name for name, value in step.variables.items() if SECRET in value)
    if SECRET in command or not all(map(_OPTIONAL_SECRET.search, secrets)):
        return "needs a secret"
    names = {"".join(match) for match in _VARIABLE.findall(command)}
    is_unknown = "${{" in command or names.difference(scope.files.environment, ["PWD"])
    is_in_build = step.follows_a_build and re.fullmatch(r"\w[\w/-]*", step.folder)
    if is_unknown or not (is_in_build or scope.files.is_folder(step.folder)):
        return "needs what only CI has"
    return "is no single command" if "\n" in command else ""


def _with_variables(
    scope: Scope, step: CiStep, command: str, found: CheckCandidate
) -> CheckCandidate:
    """Try it with the step's own variables, and then with its job's too."""
    own = {name: v for name, v in step.own_variables.items() if not _SENSITIVE.search(name)}
    ways: list[str] = []
    for variables in (own, step.variables):
        each = scope.candidate(_assignments(variables) + command, step.folder)
        ways += each.ways if each else found.ways
    return found._replace(ways=tuple(dict.fromkeys(ways)))


def _assignments(variables: Mapping[str, str]) -> str:
    return "".join(
        f"{name}={shlex.quote(value)} "
        for name, value in variables.items()
        if name.isidentifier() and re.fullmatch(r"[^$\n]+", value) and not _NOT_TAKEN.search(name)
    )


def _substituted(statement: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(
        lambda match: variables.get(match[1] or match[2], match[0]), statement
    ).strip()
