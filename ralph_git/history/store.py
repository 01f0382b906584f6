"""Recording a run.

A round is written in the order commit, note, journal, branch, index, tag, archive. It exists once
the journal has it, and every later step can be repeated after a crash.
"""

import re
import signal
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from msgspec import structs

from ralph_git.events import EventBus, RoundEnded
from ralph_git.git import commits, notes, saved
from ralph_git.git.repo import Head
from ralph_git.history import (
    archives,
    checkpoints,
    feedback,
    journal,
    plan_edits,
    private_inputs,
    runs,
)
from ralph_git.history.arrival import Arrival
from ralph_git.history.branch import RoundBase, base_at, round_base
from ralph_git.history.files import RunFiles
from ralph_git.history.notes import format_note, import_edits, write_note_files
from ralph_git.history.outgoing import Cleaner
from ralph_git.history.queue import load_queue
from ralph_git.history.trailers import commit_message, subject_text
from ralph_git.model import replay
from ralph_git.model.journal import End, Round, Start
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Baseline, Verdict
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import one_line, plural
from ralph_git.workspace.head import move_head
from ralph_git.workspace.workspace import Workspace


class RunStore:
    """Writes one run's commits, notes, journal and files. Each `record_*` returns the new Run."""

    def __init__(
        self, workspace: Workspace, name: str, events: EventBus, arrival: Arrival | None = None
    ) -> None:
        self.repo, self.files = workspace.repo, RunFiles(workspace.repo.home, name)
        self.workspace, self._events = workspace, events
        self.arrival = arrival  # set if the person's branch follows the workspace's
        self._signer = commits.Signer(self.repo, events.warn)
        self._archive_bytes_left = 0.0  # until the archives are measured again
        self._loaded_notes: str | None = ""  # the notes commit that `load_edits` last read

    def record_start(self, run: Run, start: Start, head: Head) -> Run:
        """Record round 0, or for a resumed run, what a person has changed since it ended.

        Raises BranchMoved if `head`, which the start's files build on, is no longer checked out.
        """
        repo, is_new = self.repo, not runs.exists(self.repo, run.name)
        keep = self._commits_of(start.baseline, start.verdict)
        keep += [start.review.files] if start.review else []
        write = self._commit_round_zero if is_new else self._commit_edits
        start = structs.replace(start, commit=write(run, start, head.commit))
        self._prepare_move(head, start.verdict.tree)
        start = runs.append(repo, run.name, start, [start.commit, *keep])
        run = (
            replay.from_start(run.name, start, run.inherited)
            if is_new
            else replay.apply(run, start)
        )
        private_inputs.keep(repo, run)
        self._complete_start(run)
        self._move_branch(run, head, head.commit, "start")
        if is_new and run.is_worktree_run and not (start.inherits or start.clean_slate):
            plan_edits.follow_copied_plan(repo, run)
        return run

    def record_round(self, run: Run, round: Round, base: RoundBase, is_last: bool) -> Run:
        """Record a round. Raises BranchMoved, and moves nothing, if `base` is out of date."""
        is_checkpoint = is_last or round.number % run.settings.checkpoint_interval == 0
        self._prepare_move(base.head, round.committed_tree)
        run = self.repo.gc.retry(partial(self._write_round, run, round, base, is_checkpoint))
        private_inputs.record_plan(self.repo, run, round)
        self._move_branch(run, base.head, base.branch_tip, f"round {round.number}")
        write_note_files(self.files, round.number, round.reply.reflection, round.reply.decision)
        run = self._checkpoint(run, round.number, round.number) if is_checkpoint else run
        self._resolve_feedback(run, round)
        self._events.emit(RoundEnded(run))
        return run

    def record_end(self, run: Run, end: End) -> Run:
        run = self._checkpoint(run, checkpoints.latest(run), run.last_number) if run.rounds else run
        run = replay.apply(run, runs.append(self.repo, run.name, end))
        self.arrive(run)
        return run

    def arrive(self, run: Run) -> None:
        if self.arrival:
            self.arrival.arrive(run, at_once=run.end is not None)

    def take_in(self, run: Run, with_conflicts: bool = False) -> tuple[str, ...]:
        """Bring the person's new commits into the workspace. Return the files to resolve."""
        return self.arrival.take_in(run, with_conflicts) if self.arrival else ()

    @property
    def has_conflict(self) -> bool:
        return bool(self.arrival and self.arrival.has_conflict)

    def is_outdated(self, run: Run, base: RoundBase) -> bool:
        """Return whether anyone has committed since a round's changes were collected."""
        return self.repo.read_head() != base.head or bool(
            self.arrival and self.arrival.has_news(run)
        )

    def record_branch_move(self, run: Run, usage: Usage) -> Run:
        """End the run, since a person has moved the checkout. Its files are saved, and stay."""
        workspace, recorded = self.workspace, runs.load(self.repo, run.name)
        workspace.index.discard()
        commit = workspace.save(workspace.snapshot(), "the files when the branch was moved")
        reason = f"the checkout was moved; the round's files are also saved in {commit[:10]}"
        unrecorded = usage if recorded.next_number == run.next_number else Usage()
        end = End(outcome="interrupted", reason=reason, signal=signal.SIGINT, saved=commit)
        return self.record_end(recorded, structs.replace(end, usage=unrecorded))

    def complete_writes(self, run: Run) -> None:
        """Repeat the steps that a kill may have cut off after the journal's last entry.

        Raises BranchMoved if a person has moved the checkout since.
        """
        repo, head = self.repo, self.repo.read_head()
        self._complete_start(run)
        if head in (
            Head(run.own_branch, repo.commit(run.tip).first_parent),
            Head(run.own_branch, run.tip),
        ):
            base = base_at(repo, head, run.tip)
        else:
            base = round_base(self.workspace, run)
        for commit in base.unmerged:
            saved.save_commit(repo, run.name, commit)
        if base.parent == run.tip and not run.rollbacks:
            self.workspace.index.discard()
            self._prepare_move(head, base.tree)
            self._move_branch(run, head, base.branch_tip, "recover")

    def steering_lock(self) -> AbstractContextManager[object]:
        return feedback.steering_lock(self.repo)

    def begin_round(self, run: Run) -> Run:
        """Return the run as its next round is to see it."""
        return self.load_edits(run)

    def load_edits(self, run: Run) -> Run:
        """Return the run with the edits that people have made to its notes or note files."""
        for number in import_edits(self.repo, self.files, run):
            self._events.info(f"using your edit of round {number}'s notes")
        if (tip := notes.tip(self.repo)) == self._loaded_notes:
            return run
        self._loaded_notes, run = tip, runs.load(self.repo, run.name)
        for round in run.rounds[-archives.KEPT_ROUNDS :]:
            write_note_files(self.files, round.number, round.reply.reflection, round.reply.decision)
        return run

    def next_queue(self, run: Run) -> TaskQueue:
        """Take people's changes to the plan and their new feedback, and return the work left."""
        unread = plan_edits.take_edits(self.workspace, run, self._events.info)
        self.arrive(run)
        feedback.claim(self.repo, run)
        return replace(load_queue(self.repo, run, plan_edits.committed_text), unread_edit=unread)

    def _commit_round_zero(self, run: Run, start: Start, parent: str | None) -> str:
        trailers = {
            "Run": run.name,
            "Round": 0,
            "Gate": start.verdict.status,
            "Tasks": start.verdict.tasks or "",
            "Tokens": start.planning.tokens if start.planning else 0,
            "Checkpoint": checkpoints.tag_name(run.name, 0),
            "Format": journal.FORMAT,
        }
        message = commit_message(self._subject(run, 0, f"start {run.name}"), trailers)
        commit = self._commit(start.verdict.tree, parent, message)
        goal = re.sub(r"(?m)^#+ |<!--(?s:.*?)-->", "", self._clean(run)(start.goal[:20_000]))
        notes.write(self.repo, {commit: f"## Goal\n{one_line(goal, 400)}\n"}, f"start {run.name}")
        return commit

    def _commit_edits(self, run: Run, start: Start, parent: str | None) -> str:
        if parent and start.verdict.tree == self.repo.tree_of(parent):
            return parent
        subject = f"Changes by hand before round {run.next_number} of {run.name}"
        return self._commit(start.verdict.tree, parent, commit_message(subject, {"For": run.name}))

    def _complete_start(self, run: Run) -> None:
        notes.show_in_git_log(self.repo)
        checkpoints.tag(self.repo, run.name, 0, run.first_start.commit)

    def _write_note(self, run: Run, round: Round) -> None:
        note = format_note(round.reply.reflection, round.reply.decision)
        tip = notes.write(self.repo, {round.commit: note}, f"round {round.number} of {run.name}")
        # If someone else wrote a note in between, the next round reads all notes again.
        if self.repo.commit(tip).parents == (self._loaded_notes,):
            self._loaded_notes = tip

    def _write_round(self, run: Run, round: Round, base: RoundBase, is_checkpoint: bool) -> Run:
        """Write commit, note and journal entry. Until the last, gc may prune the commit."""
        subject = self._subject(run, round.number, round.reply.summary)
        message = commit_message(subject, _trailers(run, round, is_checkpoint))
        commit = self._signer.write(round.committed_tree, [base.parent], message)
        round = structs.replace(round, commit=commit)
        self._write_note(run, round)
        reply = structs.replace(round.reply, reflection="", decision="")  # the note has those
        keep = [
            commit,
            round.attempt,
            *base.unmerged,
            *self._commits_of(round.baseline, round.verdict),
        ]
        entry = runs.append(self.repo, run.name, structs.replace(round, reply=reply), keep)
        return replay.apply(run, structs.replace(round, at=entry.at))

    def _subject(self, run: Run, number: int, summary: str) -> str:
        text = subject_text(run, self._clean(run), summary)
        return run.settings.commit_subject.format(run=run.name, round=number, summary=text)

    def _clean(self, run: Run) -> Cleaner:
        return Cleaner(self.repo, run, self.workspace.secrets)

    def _commits_of(self, baseline: Baseline | None, verdict: Verdict | None) -> list[str]:
        """Return the commits that keep a baseline's files and each test's outcome from gc."""
        results = verdict.commits if verdict else []
        if not baseline:
            return results
        write = partial(commits.write, self.repo, baseline.tree, [], "ralph: the baseline tests\n")
        return [self.workspace.pins.add(write), *baseline.stored_results, *results]

    def _commit(self, tree: str, parent: str | None, message: str) -> str:
        return self.workspace.pins.add(lambda: self._signer.write(tree, [parent], message))

    def _prepare_move(self, head: Head, tree: str) -> None:
        self.workspace.index.read(tree)
        self.workspace.expecting(head).raise_if_moved()

    def _move_branch(self, run: Run, head: Head, old: str | None, reason: str) -> None:
        move_head(self.workspace.expecting(head), run.own_branch, old, run.tip, reason)
        self.workspace.pins.release()
        if head.branch != run.own_branch:
            self._events.info(
                f"HEAD was moved off {run.own_branch or 'the run'}, and is back on it"
            )
        if head.operation:
            self.repo.quit_operation()  # the agent's unfinished merge is part of the commit

    def _checkpoint(self, run: Run, tagged: int, archived: int) -> Run:
        """Tag one round, and archive the files of all up to another."""
        settings = run.settings
        run = self.load_edits(run)  # before the edited files are archived
        checkpoints.tag(self.repo, run.name, tagged, run.commit_after(tagged))
        size = archives.pack(self.files, archived, settings.archive_compress)
        self._archive_bytes_left -= size
        if self._archive_bytes_left < 0:
            self._prune_archives(settings.max_archive_size)
        return run

    def _prune_archives(self, limit: float) -> None:
        removed, self._archive_bytes_left = archives.prune(self.files, limit)
        if removed:
            self._events.info(f"maxArchiveSize: removed {plural(removed, 'old archive')}")

    def _resolve_feedback(self, run: Run, round: Round) -> None:
        if round.kept and round.reply.resolved:
            items = (i for i in feedback.load_all(self.repo, run) if i.id in round.reply.resolved)
            feedback.resolve(self.repo, items, by=feedback.by_round(run, round.number))


def _trailers(run: Run, round: Round, is_checkpoint: bool) -> dict[str, object]:
    verdict = round.verdict if round.verdict and round.kept else run.verdict
    return {
        "Run": run.name,
        "Round": round.number,
        "Job": round.job or "",
        "Gate": round.gate,
        "Tasks": verdict.tasks or "",
        "Tokens": round.usage.tokens,
        "Flags": ", ".join(round.flags),
        "Attempt": round.attempt,
        "Checkpoint": checkpoints.tag_name(run.name, round.number) if is_checkpoint else "",
    }
