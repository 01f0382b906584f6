"""Making waivers and doubts, each with the agent's reason and any grant that it has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from msgspec import structs

from ralph_git.gate.baseline.files import BaselineChange
from ralph_git.gate.patterns import Patterns
from ralph_git.gate.runners.results import Outcomes, file_of
from ralph_git.globs import glob_matcher
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Doubt, DoubtKind, Waiver, digest_of
from ralph_git.text import one_line, plural, sanitize

_MAX_SUBJECTS = 200  # more tests than this share a waiver for each file, and more files share one
_SHOWN_TESTS = 3
_NOTES = ("suppression", "no-assertion")  # the doubts that honest work often raises


class WaiverFactory:
    def __init__(self, spec: GateSpec, edited_files: Iterable[str] = ()) -> None:
        self._spec, self._edited_files = spec, set(edited_files)
        self._is_in_allowed = glob_matcher(spec.settings.allow_test_edits_in, spec.directory)

    @cached_property
    def _reasons(self) -> Patterns:
        return Patterns(self._spec.reasons)

    def for_file(
        self,
        change: BaselineChange,
        evidence: str,
        tests: Mapping[str, str],
        first_of_group: BaselineChange | None = None,
    ) -> Waiver:
        """Make the waiver for a changed baseline file, and for the tests that depend on it."""
        waiver = Waiver(
            digest=_file_digest(change),
            kind="changed",
            subject=sanitize(change.path),
            evidence=evidence,
            tests=_shown(tests),
            group=_file_digest(first_of_group or change)[:7],
            is_file=True,
            moved_to=sanitize(change.moved_to.path) if change.moved_to else "",
            allowed_by=self._edit_flag([change.path]),
        )
        return self._complete(waiver, [*waiver.subjects, *tests])

    def for_missing(self, ids: Sequence[str], start: Outcomes) -> Iterator[Waiver]:
        for subject, group in _grouped(ids, start).items():
            files = {file_of(id, start) for id in group}
            evidence = f"{_tests(subject, group)} no longer {'run' if group[1:] else 'runs'}"
            waiver = _for_tests("changed", subject, dict.fromkeys(group, ""), evidence)
            waiver = structs.replace(waiver, allowed_by=self._edit_flag(files))
            yield self._complete(waiver, [subject, *group[:_MAX_SUBJECTS], *sorted(files)])

    def for_failing(self, messages: Mapping[str, str], outcomes: Outcomes) -> list[Waiver]:
        """Make the waivers for these failing tests. Return none unless each was asked for.

        A reason for a file that the run has edited may be about the edit, so it is not taken over.
        """
        allowed, ids = Patterns(self._spec.settings.allow_failing), defaultdict(list)
        for id in messages:
            names = (id, outcomes[id].file)
            if not ((pattern := allowed.best_match(names)) or self._reasons.best_match(names)):
                return []
            ids["--allow-failing" if pattern else ""].append(id)
        groups = ((flag, *item) for flag in ids for item in _grouped(ids[flag], outcomes).items())
        waivers = []
        for flag, subject, group in groups:
            evidence = f"{_tests(subject, group)} failed at the start, and again now"
            waiver = _for_tests("failing", subject, {id: messages[id] for id in group}, evidence)
            waiver = structs.replace(waiver, allowed_by=flag)
            file = outcomes[group[0]].file
            waiver = self._complete(waiver, [group[0], file])
            is_about_edit = file in self._edited_files and waiver.reason == self._reason([file])
            waivers.append(structs.replace(waiver, reason="") if is_about_edit else waiver)
        return waivers

    def for_doubt(self, doubt: Doubt) -> Doubt:
        """Return the doubt with its reason, its grant, and whether it holds the run."""
        settings = self._spec.settings
        is_note = doubt.kind in _NOTES or (doubt.kind == "no-code" and settings.no_verify)
        reason = self._reason([doubt.subject, doubt.place, doubt.kind]) or doubt.reason
        doubt = structs.replace(doubt, holds=settings.strict or not is_note, reason=reason)
        return doubt.granted_by(self._spec.granted)

    def _edit_flag(self, paths: Iterable[str]) -> str:
        if self._spec.settings.allow_test_edits:
            return "--allow-test-edits"
        is_allowed = all(path and self._is_in_allowed(path) for path in paths)
        return "--allow-test-edits-in" if is_allowed else ""

    def _complete(self, waiver: Waiver, names: list[str]) -> Waiver:
        granted = bool(waiver.allowed_by) or waiver.digest in self._spec.granted
        return structs.replace(waiver, reason=self._reason(names), granted=granted)

    def _reason(self, names: list[str]) -> str:
        return self._spec.reasons.get(self._reasons.best_match(names), "")


def with_doubt(spec: GateSpec, verdict: Verdict, kind: DoubtKind, text: str) -> Verdict:
    """Add a doubt about the work as a whole. A grant covers only these files and this text."""
    doubt = Doubt(digest=digest_of(kind, verdict.tree, text), kind=kind, path="", line=0, text=text)
    doubts = (*verdict.doubts, WaiverFactory(spec).for_doubt(doubt))
    return structs.replace(verdict, doubts=doubts)


def with_waivers(failure: CheckResult, waivers: Iterable[Waiver]) -> CheckResult:
    """Make a failure depend on its waivers. It passes if they are all granted."""
    every = tuple(waivers)
    passed = all(waiver.granted for waiver in every)
    return structs.replace(failure, passed=passed, waivable=not passed, waivers=every)


def _file_digest(change: BaselineChange) -> str:
    now = change.moved_to or change.change
    return digest_of("changed", change.path, now.path, str(now.new))


def _for_tests(
    kind: Literal["changed", "failing"], subject: str, tests: Mapping[str, str], evidence: str
) -> Waiver:
    digest = digest_of(kind, *sorted(tests))
    shown = _shown(tests) if tests != {subject: ""} else ()
    return Waiver(digest=digest, kind=kind, subject=subject, evidence=evidence, tests=shown)


def _tests(subject: str, group: list[str]) -> str:
    return "this test" if group == [subject] else plural(len(group), "test")


def _shown(tests: Mapping[str, str]) -> tuple[str, ...]:
    """Describe the first tests, without pytest's long account of where each value came from."""
    lines = (": ".join(filter(None, (id, tests[id]))) for id in list(tests)[:_SHOWN_TESTS])
    return tuple(one_line(line.partition(" + where ")[0], 240) for line in lines)


def _grouped(ids: Sequence[str], outcomes: Outcomes) -> dict[str, list[str]]:
    if len(ids) <= _MAX_SUBJECTS:
        return {id: [id] for id in ids}
    by_file = defaultdict(list)
    for id in ids:
        by_file[(id in outcomes and outcomes[id].file) or "*"].append(id)
    return by_file if len(by_file) <= _MAX_SUBJECTS else {"*": list(ids)}
