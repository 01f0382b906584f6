"""What the coordinator adds to the waivers and doubts of a job's own gate."""

from collections.abc import Iterator

from msgspec import structs

from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.journal import Job
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.model.waivers import Doubt, digest_of
from ralph_git.text import one_line, sanitize


def as_found_by(repo: Repo, job: Job, verdict: Verdict) -> Verdict:
    """Return a job's verdict with the doubts about its conflicts, and with a task's baseline."""
    against = job.base_verdict.tree if job.task else ""

    def marked(check: CheckResult) -> CheckResult:
        waivers = tuple(structs.replace(waiver, against=against) for waiver in check.waivers)
        return structs.replace(check, waivers=waivers)

    doubts = [structs.replace(doubt, against=against) for doubt in verdict.doubts]
    doubts += doubts_about_conflicts(repo, job, verdict.tree) if verdict.final else ()
    return structs.replace(verdict, checks=tuple(map(marked, verdict.checks)), doubts=tuple(doubts))


def doubts_about_conflicts(repo: Repo, job: Job, tree: str) -> tuple[Doubt, ...]:
    return tuple(dict.fromkeys((*job.doubts, *_one_sided_conflicts(repo, job, tree))))


def _one_sided_conflicts(repo: Repo, job: Job, tree: str) -> Iterator[Doubt]:
    """Find the files that conflicted, and now have the work of one side alone."""
    sides = {"its own": job.tree_before_merge, "the others'": job.base_verdict.tree}
    for path in job.conflicts:
        file = trees.find(repo, tree, path)
        lost = [whose for whose, side in sides.items() if trees.find(repo, side, path) != file]
        if len(lost) == 1:
            side = sides[lost[0]]
            text = f'in a conflict, "{one_line(job.title)}" gave up {lost[0]} change to this'
            text += f", which the tree {side[:10]} has"
            digest = digest_of("conflict", path, *sides.values())
            yield Doubt(
                digest=digest, kind="conflict", path=sanitize(path), line=0, text=text, against=side
            )
