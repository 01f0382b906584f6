"""Finding what shows the change: tests that pass with it, and fail without it."""

from collections.abc import Iterator
from functools import partial

from msgspec import structs

from ralph_git.gate.baseline.files import CHECKERS
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.claim import Claim
from ralph_git.gate.missing_tests import short_name
from ralph_git.gate.rerun import quiet_runner
from ralph_git.gate.runners.results import Outcomes, with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import test_lines, with_tests_of
from ralph_git.git import trees
from ralph_git.model.cancel import Cancelled
from ralph_git.model.review import Proof, TestNames
from ralph_git.model.verdict import Verdict
from ralph_git.workspace.dependencies import is_manifest

_MAX_NAMED = 10


def with_proof(claim: Claim, verdict: Verdict) -> Verdict:
    if not claim.trial.current or claim.spec.is_job:
        return verdict
    flaky = claim.runner.history.flaky.union(verdict.flaky)
    fixed = dict.fromkeys(name for name in _fixed(claim) if name not in flaky)
    own = [id for id in _added_tests(claim) if id not in fixed]
    proof = Proof(fixed=_names(list(fixed)), own_tests=len(own))
    if not _is_worth_a_run(claim):
        return structs.replace(verdict, proof=structs.replace(proof, untried=_names(own)))
    needing = dict.fromkeys(_needing_the_change(claim, verdict.tree))
    new = [name for name in needing if name not in fixed and name not in flaky]
    return structs.replace(verdict, proof=structs.replace(proof, new=_names(new)))


def _is_worth_a_run(claim: Claim) -> bool:
    """Named checks define done, so with no review nothing depends on one more run of them."""
    spec = claim.spec
    return claim.place.shows_any_tree and bool(spec.baseline.found or spec.settings.is_reviewed)


def _fixed(claim: Claim) -> Iterator[str]:
    """Yield what failed at the start, and passes."""
    baseline = claim.spec.baseline
    starts = [each for each in claim.runner.history.kept if each.tree == baseline.tree]
    for command, output in claim.trial.current.items():
        now, before = output.tests.outcomes, claim.trial.at_start(command)
        unloaded = {before[id].file for id in with_status(before, "unloaded")} - {""}
        failed = set(with_status(before, "failed"))
        yield from (
            id for id in with_status(now, "passed") if id in failed or now[id].file in unloaded
        )
        results = (each.result_of(output.result.kind, command) for each in starts[:1])
        if output.result.passed and not now and any(each and each.blocks for each in results):
            yield command


def _added_tests(claim: Claim) -> Iterator[str]:
    for command, output in claim.trial.current.items():
        before = claim.trial.at_start(command)
        yield from (id for id in with_status(output.tests.outcomes, "passed") if id not in before)


def _needing_the_change(claim: Claim, tree: str) -> Iterator[str]:
    """Run the checks on the start's code with today's tests, and yield what fails there."""
    old_code = claim.place.pins.add(partial(_old_code_with_new_tests, claim, tree))
    if old_code in (tree, claim.spec.baseline.tree):
        return
    try:
        outputs = list(quiet_runner(claim.runner).run(claim.place, old_code))
    except Cancelled as cancelled:
        if cancelled.failure.kind != "service":
            raise
        return
    for without in outputs:
        now = claim.trial.current[without.result.name]
        if without.result.kind == "verify" and not without.result.passed:
            yield from _failing(now, without)


def _failing(now: CheckOutput, without: CheckOutput) -> list[str]:
    command, outcomes = now.result.name, now.tests.outcomes
    if not outcomes:
        return [command] if now.result.passed and not CHECKERS.search(command) else []
    there = without.tests.outcomes
    failed = set(with_status(there, "failed"))
    copies = {short_name(id) for id in failed - outcomes.keys() if "as_it_was" in id}
    lost = _not_loaded(outcomes, there)
    passed = with_status(outcomes, "passed")
    return [id for id in passed if id in failed or id in lost or short_name(id) in copies]


def _not_loaded(now: Outcomes, without: Outcomes) -> set[str]:
    """Return the tests that need the change to load. Others may only have been cut off by those."""
    absent = now.keys() - without.keys()
    files = {without[id].file for id in with_status(without, "unloaded")}
    if named := {id for id in absent if now[id].file in files - {""}}:
        return named
    return absent if files or not without else set()


def _old_code_with_new_tests(claim: Claim, tree: str) -> str:
    repo, start = claim.place.repo, claim.spec.baseline.tree
    tests, set_up = {}, {}
    for path, old, new in trees.changes(repo, start, tree):
        if claim.files.is_test(path):
            tests[path] = new
        elif claim.files.is_setting(path) or is_manifest(path):
            set_up[path] = new
        elif path.endswith(".rs") and old and new:
            before, now = (SourceFile(path, trees.content(repo, file)) for file in (old, new))
            if test_lines(now):
                tests[path] = trees.new_file(repo, with_tests_of(now, before))
    return trees.edit(repo, start, tests | set_up) if tests else start


def _names(names: list[str]) -> TestNames:
    return TestNames(len(names), tuple(names[:_MAX_NAMED]))
