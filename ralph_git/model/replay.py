"""Computing a run's state by applying its journal's entries in order."""

from dataclasses import replace
from operator import attrgetter

from msgspec import structs

from ralph_git.config.settings import Settings, from_layer
from ralph_git.model.journal import BranchCheck, End, Job, Rollback, Round, RunEntry, Start, Sync
from ralph_git.model.run import Run, with_user_edits
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Verdict


def from_start(name: str, start: Start, inherited: tuple[Round, ...] = ()) -> Run:
    settings = from_layer(start.settings)
    empty = Run(name, start, start, settings, start.verdict, start.baseline, start.commit)
    return apply(with_inherited(empty, inherited), start)


def with_inherited(run: Run, rounds: tuple[Round, ...]) -> Run:
    return replace(run, inherited=rounds, flaky=_flaky(run, *(round.verdict for round in rounds)))


def apply(run: Run, entry: RunEntry) -> Run:
    match entry:
        case Start():
            return _apply_start(run, entry)
        case Round(job=job) if job:
            return _apply_round_of_job(run, entry)
        case Round():
            return _apply_round(run, entry)
        case End():
            return _apply_end(run, entry)
        case Rollback():
            stack = run.rollbacks[:-1] if entry.undo else (*run.rollbacks, entry)
            return replace(run, rollbacks=stack, pending_rollback=entry, tip=entry.after.head)
        case Sync():
            return _apply_sync(run, entry)
        case Job():
            return _apply_job(run, entry)
        case BranchCheck():
            return _apply_check(run, entry)


def _apply_start(run: Run, start: Start) -> Run:
    return replace(
        run,
        latest_start=start,
        starts=(*run.starts, start),
        settings=from_layer(start.settings),
        verdict=start.verdict,
        baseline=start.baseline,
        granted=run.granted.union(start.granted),
        tip=start.commit,
        rounds_at_last_start=len(run.rounds),
        end=None,
        usage=run.usage + (start.planning or Usage()),
        seconds=run.seconds + start.seconds,
    )


def _apply_end(run: Run, end: End) -> Run:
    rounds = run.rounds_at_last_end if end.outcome == "interrupted" else len(run.rounds)
    granted = run.granted.union(end.granted)
    has_finished = run.verdict.final and run.verdict.passes_if_approved
    return replace(
        run,
        end=end,
        verdict=run.verdict.with_grants(granted),
        granted=granted,
        usage=run.usage + end.usage,
        seconds=run.seconds + end.seconds,
        rounds_at_last_end=rounds,
        dropped_at_last_end=run.dropped,
        reviews=0 if has_finished and end.outcome in ("done", "blocked") else run.reviews,
    )


def _apply_round(run: Run, round: Round) -> Run:
    unchecked = structs.replace(run.verdict, tree=round.tree, final=False)
    return replace(
        run,
        rounds=(*run.rounds, round),
        settings=_with_found_checks(run.settings, round.verdict if round.kept else None),
        baseline=with_user_edits(run.baseline, round.baseline),
        verdict=(round.verdict or unchecked) if round.kept else run.verdict,
        tip=round.commit,
        usage=run.usage + round.usage,
        seconds=run.seconds + round.seconds,
        flaky=_flaky(run, round.verdict),
        reviews=run.reviews + (round.verdict.reviews if round.verdict else 0),
    )


def _apply_round_of_job(run: Run, round: Round) -> Run:
    job = structs.replace(run.jobs[round.job], tip=round.commit, tree=round.committed_tree)
    rounds = tuple(sorted((*run.rounds, round), key=attrgetter("number")))
    usage, flaky = run.usage + round.usage, _flaky(run, round.verdict)
    return replace(run, rounds=rounds, jobs=run.jobs | {job.id: job}, usage=usage, flaky=flaky)


def _apply_job(run: Run, job: Job) -> Run:
    usage, seconds = run.usage + job.usage, max(run.seconds, job.run_seconds)
    flaky = _flaky(run, job.merge_verdict)
    run = replace(run, jobs=run.jobs | {job.id: job}, usage=usage, seconds=seconds, flaky=flaky)
    if not (job.state == "landed" and job.merge_verdict):
        return run
    own = run.rounds_of(job)

    def landed(round: Round) -> Round:
        return structs.replace(round, unmerged=False, landing=job if round is own[-1] else None)

    rounds = (landed(round) if round.job == job.id else round for round in run.rounds)
    settings, verdict = _with_found_checks(run.settings, job.merge_verdict), job.merge_verdict
    return replace(run, rounds=tuple(rounds), settings=settings, tip=job.merge, verdict=verdict)


def _apply_check(run: Run, check: BranchCheck) -> Run:
    return replace(
        run,
        branch_checks=(*run.branch_checks, check),
        settings=_with_found_checks(run.settings, check.verdict),
        baseline=with_user_edits(run.baseline, check.baseline),
        verdict=check.verdict,
        tip=check.commit,
        usage=run.usage + check.usage,
        seconds=max(run.seconds, check.run_seconds),
        flaky=_flaky(run, check.verdict),
        reviews=run.reviews + check.verdict.reviews,
    )


def _apply_sync(run: Run, sync: Sync) -> Run:
    dropped = set(sync.dropped)
    rounds = tuple(
        structs.replace(
            round,
            dropped=round.number in dropped,
            commit=sync.rewritten.get(round.number, round.commit),
        )
        for round in run.rounds
    )
    first = structs.replace(run.first_start, commit=sync.rewritten.get(0, run.commit_of(0)))
    kept = replace(run, rounds=rounds).kept_verdicts
    verdict = (kept[-1] if kept else first.verdict).with_grants(run.granted)
    # As after a revert, an amend or a rebase, or if the gate has run again since a landing.
    if sync.tree and (sync.tree != verdict.tree or run.branch_checks):
        verdict = next(iter(run.verdicts_on(sync.tree)), Verdict(sync.tree))
    tip = next((id for n, id in sync.rewritten.items() if run.commit_of(n) == run.tip), run.tip)
    synced = replace(run, first_start=first, rounds=rounds, verdict=verdict, tip=tip)
    return replace(synced, pending_rollback=None)


def _flaky(run: Run, *verdicts: Verdict | None) -> frozenset[str]:
    return run.flaky.union(*(verdict.flaky for verdict in verdicts if verdict))


def _with_found_checks(settings: Settings, verdict: Verdict | None) -> Settings:
    if not (verdict and verdict.found_checks):
        return settings
    return replace(settings, verify=verdict.found_checks)
