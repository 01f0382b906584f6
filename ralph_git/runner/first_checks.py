"""The checks' first run: where they can work, and which there are if the user has named none."""

from dataclasses import replace

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.gate import found_checks
from ralph_git.gate.compare import regression
from ralph_git.gate.gate import Gate
from ralph_git.git import trees
from ralph_git.globs import glob_matcher
from ralph_git.loop.check_finder import ask_for_checks
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled
from ralph_git.model.run import Run
from ralph_git.model.verdict import Baseline, Verdict
from ralph_git.text import join_names
from ralph_git.workspace.source_files import is_code
from ralph_git.workspace.workspace import Workspace


def first_checks(
    run: Run,
    earlier: Run | None,
    gate: Gate,
    sessions: SessionRunner,
    workspace: Workspace,
    tree: str,
) -> tuple[Gate, Verdict]:
    """Return the gate with its checks and a fresh baseline, and its verdict on the tree."""
    old = earlier.baseline if earlier else None
    if run.is_in_checkout:
        started, verdict = _anywhere(gate, workspace, tree, earlier)
    else:
        started, verdict = gate.baseline(tree, old)
    if not (found := started.spec.baseline.found):
        return started, verdict
    has_asked = old and old.found
    if not (has_asked or run.latest_start.client) and _may_have_other_checks(started, tree):
        gate.events.info("no tests were found that run here, so a session is asked for the command")
        if named := ask_for_checks(run, found, sessions):
            started, verdict = replace(gate, place=started.place).baseline(tree, old, named=named)
    _announce(started)
    return started, verdict


def _may_have_other_checks(gate: Gate, tree: str) -> bool:
    spec = gate.spec
    if spec.settings.metric or (spec.baseline.found and spec.baseline.found.parts):
        return False
    code = [path for path in trees.paths(gate.place.repo, tree) if is_code(path)]
    if spec.has_commands:
        return any(map(glob_matcher(spec.settings.test_files, spec.directory), code))
    return bool(code)


def _announce(gate: Gate) -> None:
    settings, found, events = gate.spec.settings, gate.spec.baseline.found, gate.events
    assert found
    if settings.verify:
        checks = "; ".join(settings.verify)
        events.info(f"no check given, so using: {checks} (--verify or --no-verify overrides)")
    for line in found_checks.describe(found):
        events.info(line)
    if names := join_names(part.label for part in found.untested):
        judge = "rests on the review" if settings.is_reviewed else "will await your approval"
        events.warn(
            f"no test can run here for {names}, so a change there {judge}. "
            "To have it tested, install what is lacking, or give --setup CMD"
        )
    elif not (gate.spec.has_commands or settings.is_reviewed):
        events.info(
            "no check was found, so the agent is told to set up tests. With none, its work will "
            "await your approval (--verify CMD names a check, and --no-verify takes its word)"
        )


def _anywhere(
    gate: Gate, workspace: Workspace, tree: str, earlier: Run | None
) -> tuple[Gate, Verdict]:
    """For an agent in the checkout: use the check tree, unless the checks do worse there."""
    old = earlier.baseline if earlier else None
    as_it_is = replace(gate, place=gate.place.in_workspace(workspace))
    if earlier and earlier.is_in_checkout:  # by now, its agent's files may be what they need
        return (as_it_is if earlier.latest_start.checks_in_checkout else gate).baseline(tree, old)
    try:
        in_tree, verdict = gate.baseline(tree, old)
    except RalphError as error:
        return _in_checkout(*as_it_is.baseline(tree, old), error.first_line)
    except Cancelled as cancelled:
        if cancelled.failure.kind != "service":
            raise
        return _in_checkout(*as_it_is.baseline(tree, old), cancelled.failure.message)
    if not (verdict.failed_checks or _untested(in_tree.spec.baseline)):
        return in_tree, verdict
    other, other_verdict = as_it_is.baseline(tree, old)
    if names := join_names(_untested(in_tree.spec.baseline) - _untested(other.spec.baseline)):
        return _in_checkout(other, other_verdict, f"no test can run for {names}")
    if cause := regression(workspace.repo, other_verdict, verdict):
        return _in_checkout(other, other_verdict, cause.replace("it broke", "these fail:"))
    baseline = structs.replace(in_tree.spec.baseline, local=other.spec.baseline.local)
    return in_tree.with_baseline(baseline), verdict


def _untested(baseline: Baseline) -> set[str]:
    return {part.label for part in baseline.found.untested} if baseline.found else set()


def _in_checkout(gate: Gate, verdict: Verdict, cause: str) -> tuple[Gate, Verdict]:
    first_line = cause.partition("\n")[0]
    gate.place.warn(f"the checks run in your checkout, since in a private work tree {first_line}")
    return gate, verdict
