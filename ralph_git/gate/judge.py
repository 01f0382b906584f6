"""The gate: what it says of a tree, and what a claim to be done must pass besides."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from msgspec import structs

from ralph_git.events import Alert, Tell
from ralph_git.gate import output, plans
from ralph_git.gate.checks import Checks
from ralph_git.gate.commands import Commands
from ralph_git.gate.frozen import matcher
from ralph_git.gate.originals import Originals, with_original_tests
from ralph_git.history import footing, trees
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
        """All checks run, to show that each one can."""
        settings, checks = self.run.settings, self._checks(tree, first_time=True)
        verdict = self._basics(tree, checks, {}, insisted={*settings.verify, settings.metric})
        unrecorded = (*self._unrecorded_configs(), *self.work.uncommitted_in_submodules())
        return verdict, Baseline(tree, tuple(sorted(checks.tests_ran)), unrecorded)

    def judge(self, tree: str, final: bool) -> Verdict:
        """`final` is for a claim to be done: then nothing is taken on trust."""
        if not final and (earlier := self._measured_before(tree)):
            return earlier
        checks, known = self._checks(tree), {} if final else self._passed_before(tree)
        verdict = self._basics(tree, checks, known, self._needed_by_ratchet())
        if not (final and verdict.holds):
            return structs.replace(verdict, final=final)
        further = self._told(_until_one_fails(self._further(tree, checks.tests_ran)))
        return structs.replace(verdict, checks=(*verdict.checks, *further), final=True)

    def _checks(self, tree: str, first_time: bool = False) -> Checks:
        return Checks(self.commands, self.tell, lambda: self._tidy(tree), first_time)

    def _basics(
        self, tree: str, checks: Checks, known: dict[str, Check], insisted: set[str]
    ) -> Verdict:
        found = self._told(checks.in_order(known, insisted))
        plan = self.run.start.plan
        text = decode(trees.read(self.work.repo, tree, plan), plan) if plan else ""
        return with_plan(Verdict(tree, tuple(found), metric=checks.metric), plan, text, self.tell)

    def _needed_by_ratchet(self) -> set[str]:
        """It must know of all that it could lose, also behind a check that still fails."""
        checks = self.run.verdict.checks if self.run.settings.ratchet else ()
        return {check.name for check in checks if check.passed or check.kind == "metric"}

    def _further(self, tree: str, tests_ran: frozenset[str]) -> Iterator[Check]:
        settings = self.run.settings
        yield from self._all_is_recorded()
        if (settings.verify or settings.metric) and not settings.allow_test_edits:
            yield from self._no_hidden_configs()
            if originals := with_original_tests(self.work.repo, self.run.start, settings, tree):
                check, tests_ran = self._on_original_tests(tree, originals)
                yield check
            yield from self._all_still_run(tests_ran)
        yield from (review(tree) for review in self.reviewers)

    def _on_original_tests(self, tree: str, originals: Originals) -> tuple[Check, frozenset[str]]:
        checks = self._checks(originals.tree)
        with swapped(self.work, self.run.name, tree, originals.tree):
            found = list(checks.in_order({}, set()))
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

    def _all_is_recorded(self) -> Iterator[Check]:
        before = set(self.run.start.baseline.unrecorded)
        if paths := [path for path in self.work.uncommitted_in_submodules() if path not in before]:
            result = f"{listing(paths)} changed inside another repository, so no commit has it"
            advice = "Undo that or commit it there. If you can do neither, say so in <blocked>."
            yield Check("files", "all work is recorded", False, result, advice)
        elif ignored := self.work.newly_ignored():  # more often a build's output than work
            yield Check(
                "files", "new files that git ignores", True, f"in no commit: {listing(ignored)}"
            )

    def _unrecorded_configs(self) -> list[str]:
        if not (self.run.settings.verify or self.run.settings.metric):
            return []
        is_config = matcher(self.run.settings.runner_configs, self.run.start.directory)
        return list(filter(is_config, self.work.unrecorded()))

    def _earlier(self, tree: str) -> Iterator[Verdict]:
        verdicts = (round.verdict for round in reversed(self.run.rounds))
        return (v for v in chain(verdicts, [self.run.start.verdict]) if v and v.tree == tree)

    def _passed_before(self, tree: str) -> dict[str, Check]:
        if not self.run.settings.verify:
            return {}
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
        """Undo what a check did to recorded files. A person may be editing the goal or plan."""
        repo, start = self.work.repo, self.run.start
        footing.raise_if_displaced(repo, self.run)
        changed = {*trees.changed_paths(repo, tree, self.work.sweep())} - {
            *start.frozen,
            start.plan,
        }
        if changed:
            saved = self.work.restore(
                tree, changed, self.run.name, "the files as a check left them"
            )
            what = f"{listing(sorted(changed))} changed while a check ran"
            self.tell(Alert(f"{what}: put back, and saved in commit {saved[:10]}"))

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
