"""The gate: what it says of a tree, and what a claim to be done must pass besides."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec import structs

from ralph_git.events import Alert, Tell
from ralph_git.gate import output, plans
from ralph_git.gate.checks import Checks
from ralph_git.gate.commands import Commands
from ralph_git.gate.frozen import matcher
from ralph_git.gate.originals import Originals, with_original_tests
from ralph_git.history import commits, trees
from ralph_git.history.swap import swapped
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import Baseline, Check, Verdict
from ralph_git.run import Run
from ralph_git.text import decode, listing, plural

ORIGINAL_TESTS = "the tests as they were at the start"


@dataclass(frozen=True)
class Gate:
    """The tree that it is asked about must be the one on disk."""

    run: Run
    work: WorkTree
    commands: Commands
    tell: Tell
    reviewers: tuple[Callable[[str], Check], ...] = ()

    def first_look(self, tree: str) -> tuple[Verdict, Baseline]:
        checks = Checks(self.commands, self.tell, first_time=True)
        verdict = self._basics(tree, checks, known={})
        unrecorded = self._unrecorded_configs() if self.run.settings.verify else []
        return verdict, Baseline(tree, tuple(sorted(checks.tests_ran)), tuple(unrecorded))

    def judge(self, tree: str, final: bool) -> Verdict:
        """`final` is for a claim to be done: then nothing is taken on trust."""
        if not final and (earlier := self._measured_before(tree)):
            return earlier
        checks = Checks(self.commands, self.tell)
        verdict = self._basics(tree, checks, known={} if final else self._passed_before(tree))
        if not (final and verdict.holds):
            return structs.replace(verdict, final=final)
        further = self._told(_until_one_fails(self._further(tree, checks.tests_ran)))
        return structs.replace(verdict, checks=(*verdict.checks, *further), final=True)

    def _basics(self, tree: str, checks: Checks, known: dict[str, Check]) -> Verdict:
        found = self._told(checks.in_order(known))
        if checks.any_ran:
            self._tidy(tree)
        verdict, plan = Verdict(tree, tuple(found), metric=checks.metric), self.run.start.plan
        if not plan:
            return verdict
        return with_plan(
            verdict, plan, decode(trees.read(self.work.repo, tree, plan), plan), self.tell
        )

    def _further(self, tree: str, tests_ran: frozenset[str]) -> Iterator[Check]:
        settings = self.run.settings
        if (settings.verify or settings.metric) and not settings.allow_test_edits:
            yield from self._no_hidden_configs()
            if originals := with_original_tests(self.work.repo, self.run.start, settings, tree):
                check, tests_ran = self._on_original_tests(tree, originals)
                yield check
            yield from self._all_still_run(tests_ran)
        yield from (review(tree) for review in self.reviewers)

    def _on_original_tests(self, tree: str, originals: Originals) -> tuple[Check, frozenset[str]]:
        checks = Checks(self.commands, self.tell)
        with swapped(self.work, self.run.name, tree, originals.tree):
            found = list(checks.in_order({}))
            self._tidy(originals.tree)
        result, report = f"{listing(originals.edited)} changed", ""
        if failed := next((check for check in found if not check.passed), None):
            result += f"; without that, `{failed.name}` fails ({failed.result})"
            report = failed.report
        seconds = sum(check.seconds for check in found)
        check = Check("tests", ORIGINAL_TESTS, not failed, result, report, seconds=seconds)
        return check, checks.tests_ran

    def _all_still_run(self, tests_ran: frozenset[str]) -> Iterator[Check]:
        if self.run.settings.junit and (first := self.run.start.baseline.ran):
            missing = sorted(set(first) - tests_ran)
            result = f"no longer run: {listing(missing, 3)}" if missing else f"all {len(first)} do"
            name = "each test that ran at the start still runs"
            yield Check("tests", name, not missing, result, output.report("", missing))

    def _no_hidden_configs(self) -> Iterator[Check]:
        if hidden := set(self._unrecorded_configs()) - set(self.run.start.baseline.unrecorded):
            result = f"{listing(sorted(hidden))} can steer the tests, but is ignored by git"
            yield Check("tests", ORIGINAL_TESTS, False, result, "Remove it, or let git record it.")

    def _unrecorded_configs(self) -> list[str]:
        is_config = matcher(self.run.settings.runner_configs, self.run.start.directory)
        return list(filter(is_config, self.work.unrecorded()))

    def _earlier(self, tree: str) -> Iterator[Verdict]:
        verdicts = (round.verdict for round in reversed(self.run.rounds))
        return (v for v in (*verdicts, self.run.start.verdict) if v and v.tree == tree)

    def _passed_before(self, tree: str) -> dict[str, Check]:
        latest = next(self._earlier(tree), Verdict(tree))
        return {c.name: _reused(c) for c in latest.checks if c.kind == "verify" and c.passed}

    def _measured_before(self, tree: str) -> Verdict | None:
        """Measuring the same files again would only let noise pass for progress."""
        kept = self.run.verdict
        if kept.tree != tree or kept.metric is None or kept not in self._earlier(tree):
            return None
        basics = (check for check in kept.checks if check.kind in ("verify", "metric", "plan"))
        checks = tuple(self._told(map(_reused, basics)))
        return structs.replace(kept, checks=checks, final=False)

    def _tidy(self, tree: str) -> None:
        """Undo what the checks did to recorded files. A person may be editing the goal or plan."""
        repo, start = self.work.repo, self.run.start
        after = self.work.sweep()
        changed = set(trees.changed_paths(repo, tree, after)) - {*start.frozen, start.plan}
        if changed:
            saved = commits.save(repo, self.run.name, after, "the files as the checks left them")
            what = f"{listing(sorted(changed))} changed while the checks ran"
            self.tell(Alert(f"{what}: put back, and saved in commit {saved[:10]}"))
            self.work.switch(trees.graft(repo, after, tree, changed))

    def _told(self, checks: Iterable[Check]) -> list[Check]:
        found = []
        for check in checks:
            self.tell(check)
            found.append(check)
        return found


def with_plan(verdict: Verdict, plan: str, text: str, tell: Tell) -> Verdict:
    if not text or not (found := plans.parse(text, plan)):
        return verdict
    tasks = plans.tally(found)
    result = f"{tasks.done} of {plural(tasks.done + tasks.open, 'task')} done"
    tell(check := Check("plan", plan, not tasks.open, result))
    return structs.replace(verdict, checks=(*verdict.checks, check), tasks=tasks)


def _until_one_fails(checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        yield check
        if not check.passed:
            return


def _reused(check: Check) -> Check:
    return structs.replace(check, reused=True, seconds=0.0)
