"""A run's state, computed by applying its journal's entries in order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from ralph_git.config.settings import Settings, from_layer
from ralph_git.model.journal import End, Feedback, Rollback, Round, RunEntry, Start, Sync
from ralph_git.model.session import Reply, Usage
from ralph_git.model.verdict import Baseline, GateSpec, History, LocalFiles, Verdict


@dataclass(frozen=True)
class Run:
    name: str
    first_start: Start
    latest_start: Start
    settings: Settings
    verdict: Verdict  # on the run's current files
    baseline: Baseline
    tip: str  # the last commit that the run made or started from
    rounds: tuple[Round, ...] = ()
    inherited: tuple[Round, ...] = ()  # the rounds of the runs whose memory it has
    end: End | None = None
    rounds_at_last_end: int = 0  # at the last End that was not an interruption
    rounds_at_last_start: int = 0
    dropped_at_last_end: frozenset[int] = frozenset()
    rollbacks: tuple[Rollback, ...] = ()  # those that can be undone
    pending_rollback: Rollback | None = None  # recorded, but not known to be carried out
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    granted: frozenset[str] = frozenset()  # the digests of what a person has approved

    @staticmethod
    def from_start(name: str, start: Start, inherited: tuple[Round, ...] = ()) -> "Run":
        settings = from_layer(start.settings)
        empty = Run(name, start, start, settings, start.verdict, start.baseline, start.commit)
        return replace(empty, inherited=inherited).apply(start)

    def apply(self, entry: RunEntry) -> "Run":
        match entry:
            case Start():
                return self._apply_start(entry)
            case Round():
                return self._apply_round(entry)
            case End():
                return self._apply_end(entry)
            case Rollback():
                stack = self.rollbacks[:-1] if entry.undo else (*self.rollbacks, entry)
                return replace(self, rollbacks=stack, pending_rollback=entry, tip=entry.after.head)
            case Sync():
                return self._apply_sync(entry)

    def _apply_start(self, start: Start) -> "Run":
        return replace(
            self,
            latest_start=start,
            settings=from_layer(start.settings),
            verdict=start.verdict,
            baseline=start.baseline,
            granted=self.granted.union(start.granted),
            tip=start.commit,
            rounds_at_last_start=len(self.rounds),
            end=None,
            usage=self.usage + (start.planning or Usage()),
            seconds=self.seconds + start.seconds,
        )

    def _apply_end(self, end: End) -> "Run":
        rounds = self.rounds_at_last_end if end.outcome == "interrupted" else len(self.rounds)
        granted = self.granted.union(end.granted)
        ended = replace(self, end=end, usage=self.usage + end.usage, granted=granted)
        ended = replace(ended, verdict=self.verdict.with_grants(granted))
        return replace(ended, rounds_at_last_end=rounds, dropped_at_last_end=self.dropped)

    def _apply_round(self, round: Round) -> "Run":
        unchecked = structs.replace(self.verdict, tree=round.tree, final=False)
        return replace(
            self,
            rounds=(*self.rounds, round),
            settings=_with_found_checks(self.settings, round),
            baseline=_with_user_edits(self.baseline, round.baseline),
            verdict=(round.verdict or unchecked) if round.kept else self.verdict,
            tip=round.commit,
            usage=self.usage + round.usage,
            seconds=self.seconds + round.seconds,
        )

    def _apply_sync(self, sync: Sync) -> "Run":
        dropped = set(sync.dropped)
        rounds = tuple(
            structs.replace(
                round,
                dropped=round.number in dropped,
                commit=sync.rewritten.get(round.number, round.commit),
            )
            for round in self.rounds
        )
        first = structs.replace(self.first_start, commit=sync.rewritten.get(0, self.commit_of(0)))
        kept = _kept_verdicts(rounds)
        verdict = (kept[-1] if kept else first.verdict).with_grants(self.granted)
        if sync.tree and sync.tree != verdict.tree:  # as after a revert, an amend or a rebase
            verdict = next(iter(self.verdicts_on(sync.tree)), Verdict(sync.tree))
        tip = next(
            (id for n, id in sync.rewritten.items() if self.commit_of(n) == self.tip), self.tip
        )
        synced = replace(self, first_start=first, rounds=rounds, verdict=verdict, tip=tip)
        return replace(synced, pending_rollback=None)

    @property
    def branch(self) -> str:
        return self.latest_start.branch

    @property
    def start_tree(self) -> str:
        return self.first_start.verdict.tree

    @property
    def origin(self) -> str:
        """The name of the first run of those that it inherits from, or else its own."""
        return (*self.first_start.inherits, self.name)[0]

    @cached_property
    def plan(self) -> str:
        """The plan's path, or an empty string."""
        rounds = reversed(self.rounds[self.rounds_at_last_start :])
        moves = (round.moved_plan for round in rounds if round.moved_plan and round.kept)
        return next(moves, self.latest_start.plan)

    @property
    def is_worktree_run(self) -> bool:
        return self.latest_start.target_branch is not None

    @property
    def gate_spec(self) -> GateSpec:
        start = self.latest_start
        return GateSpec(
            self.settings,
            self.baseline,
            start.directory,
            self.plan,
            start.frozen,
            start.agent_settings,
            start.goal,
            self._reasons,
            self.granted,
        )

    def gate_spec_for(self, reply: Reply, user_edits: Baseline | None, moved_plan: str) -> GateSpec:
        """Return the gate for a round that is not recorded yet."""
        baseline = _with_user_edits(self.baseline, user_edits)
        reasons, plan = self._reasons | reply.waivers, moved_plan or self.plan
        return self.gate_spec._replace(baseline=baseline, reasons=reasons, plan=plan)

    @cached_property
    def _reasons(self) -> dict[str, str]:
        replies = (round.reply for round in (*self.inherited, *self.rounds) if round.kept)
        return {pattern: why for reply in replies for pattern, why in reply.waivers.items()}

    @property
    def awaits_approval(self) -> bool:
        return self.end is not None and not self.end.failure_kind and self.verdict.awaits_approval

    @property
    def local_files(self) -> LocalFiles:
        return self.latest_start.baseline.local

    @property
    def next_number(self) -> int:
        return len(self.rounds) + 1

    @cached_property
    def rounds_since_resume(self) -> list[Round]:
        """The rounds after `rounds_at_last_end`, without the dropped and interrupted ones."""
        rounds = self.rounds[self.rounds_at_last_end :]
        return [r for r in rounds if not r.dropped and "interrupted" not in r.flags]

    @property
    def last_round(self) -> Round | None:
        """The latest round that is still on the branch."""
        return next((round for round in reversed(self.rounds) if not round.dropped), None)

    @property
    def done(self) -> bool:
        """Whether the run ended as done and has not been rolled back since."""
        ended_done = self.end is not None and self.end.outcome == "done"
        return ended_done and self.dropped == self.dropped_at_last_end

    @property
    def was_interrupted(self) -> bool:
        return self.end is None or self.end.outcome == "interrupted"

    @property
    def dropped(self) -> frozenset[int]:
        return frozenset(round.number for round in self.rounds if round.dropped)

    @property
    def verified(self) -> bool:
        return self.done and self.verdict.verified

    @property
    def changed_nothing(self) -> bool:
        return self.verdict.tree == self.start_tree

    @property
    def is_unchecked(self) -> bool:
        """Whether `verdict` has the results for earlier files, since a round ended unchecked."""
        has_results = self.verdict.tree == self.start_tree or self.verdicts_on(self.verdict.tree)
        return bool(self.verdict.checks) and not has_results

    def commit_of(self, number: int) -> str:
        return self.rounds[number - 1].commit if number else self.first_start.commit

    def verdicts_on(self, tree: str) -> list[Verdict]:
        """The verdicts that this run has for a tree, from the last round back to the start."""
        verdicts = [*(round.verdict for round in reversed(self.rounds)), self.latest_start.verdict]
        return [v.with_grants(self.granted) for v in verdicts if v and v.tree == tree]

    def history_for(self, tree: str) -> History:
        kept = (
            *_kept_verdicts(self.inherited),
            self.first_start.verdict,
            *_kept_verdicts(self.rounds),
        )
        return History(self.verdict, kept, tuple(self.verdicts_on(tree)), self.flaky)

    @property
    def flaky(self) -> frozenset[str]:
        """The tests and commands that have had two outcomes on one tree."""
        verdicts = (round.verdict for round in (*self.inherited, *self.rounds) if round.verdict)
        return frozenset(name for v in verdicts for check in v.checks for name in check.flaky)

    def own_feedback(self, items: Iterable[Feedback]) -> list[Feedback]:
        """Select the items for this run. A clean slate ignores older ones."""
        first = self.first_start
        since, names = first.at if first.clean_slate else 0, ("", self.name, *first.inherits)
        return [item for item in items if item.run in names and item.at >= since]


def _kept_verdicts(rounds: Iterable[Round]) -> list[Verdict]:
    return [round.verdict for round in rounds if round.kept and round.verdict]


def _with_found_checks(settings: Settings, round: Round) -> Settings:
    """Keep a test command that the gate found only when the agent promised."""
    if settings.verify or not (round.kept and round.verdict and round.verdict.found_checks):
        return settings
    return replace(settings, verify=round.verdict.found_checks)


def _with_user_edits(baseline: Baseline, edited: Baseline | None) -> Baseline:
    return structs.replace(baseline, tree=edited.tree, tests=edited.tests) if edited else baseline
