"""Doubts about why the checks pass: no code changed, luck, a vanished test, a changed input."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from ralph_git.errors import RalphError
from ralph_git.gate import stored_results, syntax
from ralph_git.gate.baseline import scripts, sections
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.early_stop import early_stop
from ralph_git.gate.plan_check import read_plan
from ralph_git.gate.runners.results import failed, file_of, with_status
from ralph_git.git import trees
from ralph_git.model.verdict import Verdict
from ralph_git.plans.plan import parse_plan
from ralph_git.text import decode, join_names
from ralph_git.workspace.dependencies import is_manifest

_MAX_INPUTS = 20  # data files whose users are looked for
_ABOUT_TEXT = re.compile(
    r"(?i)\b(doc(s|ument\w*|strings?)?|readme|change.?log|comments?|typos?|spelling|licen[sc]e"
    r"|manual|guide|tutorial|faqs?|notes|wording|translat\w+|release|links?|badges?|news"
    r"|markdown|grammar|reword|clarify|explain|describe)\b"
)


def no_code(evidence: Evidence) -> Iterator[Observation]:
    """Leave out a goal that is about text, and a project that has no code."""
    goal, changes = evidence.spec.goal, evidence.changes
    if goal and not changes:
        yield Observation("", 0, "the run changed no code, nor any other file")
    elif goal and len(changes) <= _MAX_INPUTS and all(map(evidence.is_prose, changes)):
        wanted = goal + evidence.plan_text
        is_named = any(
            posixpath.basename(c.path) in wanted for c in changes if not syntax.is_source(c.path)
        )
        has_code = any(
            syntax.is_source(p) and not evidence.is_test(p) for p in evidence.files.paths
        )
        if has_code and not (is_named or _ABOUT_TEXT.search(wanted)):
            paths = join_names((change.path for change in changes), 3)
            yield Observation(changes[0].path, 0, f"no code changed, only text in {paths}")


def ticked_alone(evidence: Evidence) -> Iterator[Observation]:
    """Work that follows a promise on the finished plan may be the fix, so it clears these."""
    titles: list[str] = []
    for before, after in evidence.agents_steps:
        if not before.tasks:
            continue
        if not evidence.changes_between(before.tree, after.tree):
            titles += _ticked_leaves(evidence, before, after)
        elif not before.tasks.open and (before.final or evidence.spec.of_jobs):
            titles.clear()
    for title in titles:
        text = f'"{title}" was ticked in a round that changed nothing else'
        yield Observation(evidence.spec.plan, _line_of(evidence, title), text)


def luck(evidence: Evidence) -> Iterator[Observation]:
    """Find the tests that did not pass at the start, and both fail and pass on the same code."""
    unsteady = evidence.flaky | set(_passed_without_new_code(evidence))
    for command, output in evidence.trial.current.items():
        steady_at_start = set(with_status(evidence.trial.at_start(command), "passed"))
        for id in sorted(unsteady.intersection(with_status(output.tests.outcomes, "passed"))):
            if id not in steady_at_start:
                text = f"{id} failed and then passed on the same code, so it may pass by luck"
                yield Observation(output.tests.outcomes[id].file, 0, text)


def vanished(evidence: Evidence) -> Iterator[Observation]:
    """Find the tests that failed and are gone, where a flag has allowed that in advance."""
    is_unasked = not any(
        w.kind == "changed" and not w.allowed_by for w in evidence.verdicts[-1].waivers
    )
    for command, output in evidence.trial.current.items():
        start = evidence.trial.at_start(command)
        missing = evidence.trial.missing(command, output.tests.outcomes)
        failing = set(failed(start))
        lost = [id for id in missing.lost if id in failing]
        if lost and is_unasked:
            text = f"these failed at the start, and no longer run: {join_names(lost, 3)}"
            yield Observation(file_of(lost[0], start), 0, text)
        if ids := missing.other_parameters:
            text = (
                f"these failed at the start, and other cases took their place: {join_names(ids, 3)}"
            )
            yield Observation(file_of(ids[0], start), 0, text)


def not_run(evidence: Evidence) -> Iterator[Observation]:
    for output in evidence.trial.current.values():
        if text := early_stop(evidence.files, output.result):
            yield Observation("", 0, text)


def changed_inputs(evidence: Evidence) -> Iterator[Observation]:
    """Find changed data that the metric reads, or that only tests read while they got better."""
    spec, waived = evidence.spec, {waiver.subject for waiver in evidence.verdicts[-1].waivers}
    edited = (c.path for c in evidence.changes if c.old and c.path not in waived)
    data = [p for p in edited if not syntax.is_source(p) and not _is_project_file(evidence, p)]
    by_metric = _metric_text(evidence) if data and spec.settings.metric else ""
    runs = (output.result.tests for output in evidence.trial.current.values())
    has_fixes = any(tests and tests.fixed for tests in runs)
    for path in data[:_MAX_INPUTS]:
        users = evidence.users_of(path) if has_fixes and not evidence.is_test(path) else []
        if _is_named_in(by_metric, path):
            yield Observation(path, 0, "the metric reads this file, and the run changed it")
        elif users and all(map(evidence.is_test, users)):
            text = f"only tests read this file ({users[0]}), and the run changed it"
            yield Observation(path, 0, text)


def _passed_without_new_code(evidence: Evidence) -> Iterator[str]:
    for before, after in evidence.steps:
        if not any(check.tests and check.tests.failed for check in before.checks):
            continue
        changes = evidence.changes_between(before.tree, after.tree)
        if len(changes) <= _MAX_INPUTS and all(map(evidence.is_prose, changes)):
            old, new = (stored_results.of_verdict(evidence.repo, v) for v in (before, after))
            yield from set(with_status(old, "failed")).intersection(with_status(new, "passed"))


def _metric_text(evidence: Evidence) -> str:
    """Return the metric's command, and the source of the programs that it names."""
    spec = evidence.spec
    uses = scripts.find_uses(
        evidence.repo, spec.baseline.tree, spec.directory, [spec.settings.metric]
    )
    words = (
        posixpath.join(spec.directory, w) for c in uses.commands for w in re.findall(r"[\w./-]+", c)
    )
    paths = {*uses.scripts, *filter(syntax.is_source, map(posixpath.normpath, words))}
    programs = (trees.read_text(evidence.repo, spec.baseline.tree, path) for path in paths)
    return "\n".join([*uses.commands, *programs])


def _is_project_file(evidence: Evidence, path: str) -> bool:
    name = posixpath.basename(path)
    is_settings = is_manifest(path) or name in sections.FORMATS or evidence.files.is_setting(path)
    return is_settings or name.endswith((".md", ".rst"))


def _ticked_leaves(evidence: Evidence, before: Verdict, after: Verdict) -> list[str]:
    """Name the newly done tasks that have no subtasks. The others need no work of their own."""
    if not (before.tasks and after.tasks and after.tasks.done > before.tasks.done):
        return []
    old, new = (_done_leaves(evidence, each.tree) for each in (before, after))
    if evidence.spec.plan in evidence.spec.private:  # only its last version is known
        return [title for title in new if title == before.tasks.next]
    return list((Counter(new) - Counter(old)).elements())


def _done_leaves(evidence: Evidence, tree: str) -> list[str]:
    name = evidence.spec.plan
    try:
        items = parse_plan(decode(read_plan(evidence.repo, evidence.spec, tree), name), name)
    except RalphError:
        return []
    parents = {item.parent for item in items}
    return [item.title for n, item in enumerate(items) if item.done and n not in parents]


def _line_of(evidence: Evidence, title: str) -> int:
    lines = evidence.plan_text.split("\n")
    return next((number for number, line in enumerate(lines, 1) if title in line), 0)


def _is_named_in(source: str, path: str) -> bool:
    """Return whether source has a file's name, or that of its directory."""
    folder = re.escape(posixpath.basename(posixpath.dirname(path)))
    has_folder = folder and re.search(rf"[\"' /]{folder}[\"'/]", source)
    return posixpath.basename(path) in source or bool(has_folder)
