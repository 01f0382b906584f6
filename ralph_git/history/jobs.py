"""Recording the jobs of a run: their state, their rounds, their branches and their landings.

A landing is written in the order journal ("landing"), files, branch, journal ("landed"). After a
kill in between, the branch tells whether it took place.
"""

from functools import partial

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.git import refs, saved, trees
from ralph_git.git.repo import Head
from ralph_git.history import runs
from ralph_git.history.branch import RoundBase
from ralph_git.history.notes import write_note_files
from ralph_git.history.store import RunStore
from ralph_git.model import replay
from ralph_git.model.journal import BranchCheck, Job, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Verdict
from ralph_git.workspace.checkout import follow
from ralph_git.workspace.restore import restore_unedited


class JobStore(RunStore):
    def record_job(self, run: Run, job: Job, **changes: object) -> Run:
        """Record a job with these fields changed."""
        job = structs.replace(job, **{"usage": Usage(), "run_seconds": run.seconds} | changes)
        verdicts = filter(None, (job.base_verdict, job.merge_verdict))
        keep = [job.tip, job.merge, *(id for verdict in verdicts for id in verdict.stored_results)]
        return replay.apply(run, runs.append(self.repo, run.name, job, keep))

    def record_round_of_job(self, run: Run, job: Job, round: Round, base: RoundBase) -> Run:
        """Write commit, note and journal entry. The job's work tree moves its branch."""
        round = structs.replace(round, job=job.id, unmerged=True, task=job.task or round.task)
        run = self.repo.gc.retry(partial(self._write_round, run, round, base, False))
        write_note_files(self.files, round.number, round.reply.reflection, round.reply.decision)
        return run

    def record_check(self, run: Run, check: BranchCheck) -> Run:
        keep = [check.commit, *self._commits_of(check.baseline, check.verdict)]
        check = structs.replace(check, run_seconds=run.seconds)
        return replay.apply(run, runs.append(self.repo, run.name, check, keep))

    def record_landing(self, run: Run, job: Job, commit: str, verdict: Verdict) -> Run:
        """Move the agent's branch to a child of its tip.

        Raises RalphError if someone has moved that meanwhile, or has edited files in its tree.
        """
        run = self.record_job(run, job, state="landing", merge=commit, merge_verdict=verdict)
        self.workspace.index.discard()
        try:
            follow(self.repo, Head(run.own_branch, run.tip), commit)
        except RalphError:
            self.record_job(run, job, state="queued", merge="", merge_verdict=None)
            raise
        return self._record_landed(run, run.jobs[job.id])

    def settle_landing(self, run: Run) -> Run:
        """Complete a landing whose commit the branch has, and take any other back."""
        for job in [job for job in run.jobs.values() if job.state == "landing"]:
            if self.repo.contains(
                refs.target(self.repo, refs.of_branch(run.own_branch)), job.merge
            ):
                run = self._record_landed(run, job)
            else:
                self._take_files_back(job.merge)
                run = self.record_job(run, job, state="queued", merge="", merge_verdict=None)
        return run

    def checkpoint(self, run: Run, job: Job, archived: int) -> Run:
        """Tag a job's landing if a checkpoint is due, and archive the rounds up to a number."""
        is_due = len(run.landed_jobs) % run.settings.checkpoint_interval == 0
        rounds = run.rounds_of(job)
        return self._checkpoint(run, rounds[-1].number, archived) if is_due and rounds else run

    def tip_with_user_commits(self, job: Job) -> str:
        tip = refs.target(self.repo, refs.of_branch(job.branch))
        return tip if tip and self.repo.contains(tip, job.tip) else job.tip

    def set_branch(self, job: Job, is_idle: bool = True) -> None:
        """Bring a job's branch up to date. Delete it if the job is idle with no work to land."""
        name = refs.of_branch(job.branch)
        tip, is_needed = refs.target(self.repo, name), job.state != "landed" and job.has_work
        if tip and tip != job.tip and not self.repo.contains(job.tip, tip):
            if self.repo.contains(tip, job.tip):  # a person has committed there
                return
            saved.save_commit(self.repo, self.workspace.owner, tip)
        if is_idle and not is_needed:
            refs.delete(self.repo, name)
        elif tip != job.tip and job.is_open:
            refs.move(self.repo, name, tip, job.tip, "job")

    def _record_landed(self, run: Run, job: Job) -> Run:
        run = self.record_job(run, job, state="landed")
        self.set_branch(run.jobs[job.id])
        for round in run.rounds_of(job):
            self._resolve_feedback(run, round)
        return run

    def _take_files_back(self, commit: str) -> None:
        repo, workspace = self.repo, self.workspace
        written = repo.tree_of(commit)
        paths = trees.changed_paths(repo, repo.tree_of(repo.commit(commit).first_parent), written)
        restored = partial(trees.copy_paths, repo, written, repo.tree_of(repo.head), paths)
        workspace.index.discard()
        restore_unedited(workspace, workspace.pins.add(restored), written)
        workspace.index.discard()
