"""A run, as the sum of its journal's entries. All that the loop knows is here."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from ralph_git.rounds import End, Rollback, Round, RunEntry, Start, Sync, Usage, Verdict
from ralph_git.settings import Settings, from_layer

EXIT_CODES = {"done": 0, "cap": 1, "stalled": 3, "budget": 4, "agent-error": 5, "blocked": 6}


@dataclass(frozen=True)
class Run:
    name: str
    first: Start
    start: Start  # the latest
    settings: Settings
    verdict: Verdict  # on the files that the run stands on
    tip: str  # the last commit that the run made or started from
    rounds: tuple[Round, ...] = ()
    inherited: tuple[Round, ...] = ()
    settled: int = 0  # how many rounds an earlier ending has already judged
    end: End | None = None
    dropped_at_end: frozenset[int] = frozenset()
    rollbacks: tuple[Rollback, ...] = ()  # those that can be undone
    unfinished: Rollback | None = None
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0

    @staticmethod
    def begin(name: str, start: Start, inherited: tuple[Round, ...] = ()) -> "Run":
        settings = from_layer(start.settings)
        empty = Run(name, start, start, settings, start.verdict, start.commit, inherited=inherited)
        return empty.after(start)

    def after(self, entry: RunEntry) -> "Run":
        match entry:
            case Start():
                return self._after_start(entry)
            case Round():
                return self._after_round(entry)
            case End():
                settled = self.settled if entry.outcome == "interrupted" else len(self.rounds)
                return replace(self, end=entry, settled=settled, dropped_at_end=self.dropped)
            case Rollback():
                undoable = self.rollbacks[:-1] if entry.undo else (*self.rollbacks, entry)
                return replace(self, rollbacks=undoable, unfinished=entry, tip=entry.after.head)
            case Sync():
                return self._after_sync(entry)

    def _after_start(self, start: Start) -> "Run":
        return replace(
            self,
            start=start,
            settings=from_layer(start.settings),
            verdict=start.verdict,
            tip=start.commit,
            end=None,
            usage=self.usage + (start.planning or Usage()),
            seconds=self.seconds + start.seconds,
        )

    def _after_round(self, round: Round) -> "Run":
        unjudged = structs.replace(self.verdict, tree=round.tree, final=False)
        return replace(
            self,
            rounds=(*self.rounds, round),
            verdict=(round.verdict or unjudged) if round.kept else self.verdict,
            tip=round.commit,
            usage=self.usage + round.usage,
            seconds=self.seconds + round.seconds,
        )

    def _after_sync(self, sync: Sync) -> "Run":
        dropped = set(sync.dropped)
        rounds = tuple(
            structs.replace(
                round,
                dropped=round.number in dropped,
                commit=sync.rewritten.get(round.number, round.commit),
            )
            for round in self.rounds
        )
        first = structs.replace(self.first, commit=sync.rewritten.get(0, self.first.commit))
        standing = [round.verdict for round in rounds if round.kept and round.verdict]
        verdict = standing[-1] if standing else first.verdict
        return replace(self, first=first, rounds=rounds, verdict=verdict, unfinished=None)

    @property
    def next_number(self) -> int:
        return len(self.rounds) + 1

    @cached_property
    def unsettled(self) -> list[Round]:
        """The rounds that no earlier ending has judged, and that had their fair chance."""
        rounds = self.rounds[self.settled :]
        return [r for r in rounds if not r.dropped and "interrupted" not in r.flags]

    @property
    def last(self) -> Round | None:
        """The latest round that is still on the branch."""
        return next((round for round in reversed(self.rounds) if not round.dropped), None)

    @property
    def done(self) -> bool:
        """Ended done, and not rolled back since."""
        ended_done = self.end is not None and self.end.outcome == "done"
        return ended_done and self.dropped == self.dropped_at_end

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
        return self.verdict.tree == self.first.verdict.tree

    def commit_of(self, number: int) -> str:
        return self.rounds[number - 1].commit if number else self.first.commit


def exit_code(end: End) -> int:
    return EXIT_CODES.get(end.outcome, 128 + end.signal)
