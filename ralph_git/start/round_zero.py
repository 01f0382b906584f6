"""Before round 1: the files that the run starts from, the gate's first word, and their record."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from ralph_git import consult
from ralph_git.errors import Refusal
from ralph_git.events import Alert, Notice
from ralph_git.gate import judge, plans
from ralph_git.gate.frozen import matcher
from ralph_git.gate.judge import Gate
from ralph_git.gate.originals import with_original_tests
from ralph_git.history import commits, merge, trees
from ralph_git.history.files import make_ignored
from ralph_git.history.sync import last_own_tree
from ralph_git.job import Job
from ralph_git.meter import Meter
from ralph_git.rounds import Baseline, Start, Verdict
from ralph_git.start import inputs
from ralph_git.start.draft import Draft
from ralph_git.start.request import Request
from ralph_git.text import listing


class AlreadyGreen(Exception):
    """--skip-if-green, and the gate holds."""


def record(job: Job, draft: Draft, request: Request) -> None:
    history, meter = job.history, job.meter()
    tree = _starting_tree(job, draft, request)
    with _leaving_no_trace(job, draft):
        start, baseline = _first_look(job, draft.start, tree, meter)
        _refuse_undecidable(job, start.verdict, draft)
        start = replace(start, baseline=_carried_over(job, draft, baseline))
        if request.skip_if_green and _is_green(job, start, baseline):
            raise AlreadyGreen
        plan = draft.plan.text if draft.plan.is_rendered else ""
        if job.run.settings.plan_model and not start.plan and not draft.goes_on:
            start, plan = _with_planned_tasks(job, start, meter)
        if plan:
            start = _with_plan_file(job, start, plan)
    anchor = commits.write(history.repo, start.baseline.tree, [], "ralph: the tests at the start\n")
    history.record_start(replace(start, seconds=meter.seconds), [anchor])


def _starting_tree(job: Job, draft: Draft, request: Request) -> str:
    history, repo, start = job.history, job.history.repo, draft.start
    history.work.index.refresh()
    history.work.note_ignored()
    committed, staged = repo.tree_of(repo.head), history.work.staged()
    tree = history.work.snapshot(also=history.own_files())
    usual = (".gitignore", "PROMPT.md", *inputs.PLAN_FILES)
    own = {*start.frozen, start.plan, ".gitignore"}
    own |= {posixpath.join(start.directory, name) for name in usual}
    changed = {path for t in (staged, tree) for path in trees.changed_paths(repo, committed, t)}
    if (dirty := sorted(changed - own)) and repo.head and not request.allow_dirty:
        problem = f"there are uncommitted changes: {listing(dirty)}."
        if not request.confirm(f"{problem} Commit them as the run's start?"):
            raise Refusal(
                problem,
                "Commit or stash them, let the run commit them first with --allow-dirty, "
                "or leave this checkout alone with --worktree.",
            )
    if staged not in (committed, tree) and dirty:
        commits.save(repo, job.run.name, staged, "what was staged at the start")
    for glob in job.run.settings.protect:
        if not any(map(matcher((glob,), start.directory), trees.paths(repo, tree))):
            job.tell(Alert(f"--protect {glob} matches no file that git records"))
    return tree


def _first_look(job: Job, start: Start, tree: str, meter: Meter) -> tuple[Start, Baseline]:
    commands = job.commands(len(job.run.rounds), meter)
    verdict, baseline = Gate(job.run, job.history.work, commands, job.tell).first_look(tree)
    settings = job.run.settings
    if settings.junit and not (commands.shell.directory / settings.junit).exists():
        job.tell(Alert(f"--junit: the checks wrote no {settings.junit}, so no test is tracked"))
    return replace(start, verdict=verdict), baseline


def _refuse_undecidable(job: Job, verdict: Verdict, draft: Draft) -> None:
    settings = job.run.settings
    has_tasks = draft.plan.text and plans.parse(draft.plan.text, draft.start.plan)
    if settings.no_promise and not (verdict.checks or has_tasks or settings.plan_model):
        raise Refusal(
            "with --no-promise the gate alone decides, but it has nothing to go by.",
            "Give it a check with --verify, a metric or a plan.",
        )


def _is_green(job: Job, start: Start, fresh: Baseline) -> bool:
    """Not if it passes only with the test edits of an earlier run."""
    edited = with_original_tests(job.history.repo, start, job.run.settings, fresh.tree)
    return start.verdict.verified and not edited and set(start.baseline.ran) <= set(fresh.ran)


def _with_planned_tasks(job: Job, start: Start, meter: Meter) -> tuple[Start, str]:
    path = posixpath.join(start.directory, "PRD.md")
    if (file := job.history.repo.top / path).exists() and not inputs.is_placeholder(file):
        raise Refusal("--plan-model would overwrite PRD.md.", "Move it, or use it: --prd PRD.md")
    job.tell(Notice(f"planning with {job.run.settings.plan_model}..."))
    text = consult.plan(job, meter)
    return replace(start, plan=path, planning=meter.usage), text


def _with_plan_file(job: Job, start: Start, text: str) -> Start:
    repo, work = job.history.repo, job.history.work
    file = {start.plan: trees.new_file(repo, text.encode())}
    tree = trees.edit(repo, start.verdict.tree, file)
    work.restore(
        tree, [start.plan], job.run.name, "the files before the plan", [start.verdict.tree]
    )
    verdict = judge.with_plan(replace(start.verdict, tree=tree), start.plan, text, job.tell)
    return replace(start, verdict=verdict)


def _carried_over(job: Job, draft: Draft, fresh: Baseline) -> Baseline:
    """Running again must not launder a gutted test, yet what a person changed since counts."""
    if not (earlier := draft.earlier):
        return fresh
    repo, old = job.history.repo, earlier.start.baseline
    left = last_own_tree(repo, earlier)
    by_hand = trees.changed_paths(repo, left, fresh.tree)
    is_test = matcher(draft.settings.test_files, draft.start.directory)
    gone = set(old.ran) - set(fresh.ran) if any(map(is_test, by_hand)) else set()
    return Baseline(
        tree=merge.carry(repo, left, fresh.tree, onto=old.tree) if by_hand else old.tree,
        ran=tuple(name for name in old.ran or fresh.ran if name not in gone),
        unrecorded=old.unrecorded if earlier.settings.verify else fresh.unrecorded,
    )


@contextmanager
def _leaving_no_trace(job: Job, draft: Draft) -> Iterator[None]:
    files = job.history.files
    make_ignored(files.directory)  # the sandbox can only guard a .ralph/ that exists
    try:
        yield
    except Exception:
        if not draft.goes_on:
            files.remove()
        raise
