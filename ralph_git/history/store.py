"""Recording a run.

A round is written in the order commit, note, journal, branch, index, tag, archive. It exists once
the journal has it, and every later step can be repeated after a crash.
"""

import re

from msgspec import structs

from ralph_git.events import EventBus, RoundEnded
from ralph_git.git import commits, notes, refs
from ralph_git.git.workspace import Workspace
from ralph_git.history import archives, checkpoints, feedback, journal, runs
from ralph_git.history.branch import commit_base
from ralph_git.history.files import RunFiles
from ralph_git.history.notes import format_note, import_edits, write_note_files
from ralph_git.history.trailers import commit_message
from ralph_git.model.journal import End, Round, Start
from ralph_git.model.run import Run
from ralph_git.text import one_line, plural


class RunStore:
    """Writes one run's commits, notes, journal and files. Each `record_*` returns the new Run."""

    def __init__(self, workspace: Workspace, name: str, events: EventBus) -> None:
        self.repo, self.files = workspace.repo, RunFiles(workspace.repo.home, name)
        self._index, self._events = workspace.index, events
        self._signer = commits.Signer(self.repo, events.warn)
        self._archive_bytes_left = 0.0  # until the archives are measured again
        self._loaded_notes: str | None = ""  # the notes commit that `load_edits` last read

    def record_start(self, run: Run, start: Start) -> Run:
        """Record round 0, or for a resumed run, what a person has changed since it ended."""
        repo, head, is_new = self.repo, self.repo.head, not runs.exists(self.repo, run.name)
        baseline = commits.write(repo, start.baseline.tree, [], "ralph: the baseline tests\n")
        commit = self._commit_round_zero(run, start) if is_new else self._commit_edits(run, start)
        start = structs.replace(start, commit=commit)
        start = runs.append(repo, run.name, start, [commit, baseline])
        run = Run.from_start(run.name, start, run.inherited) if is_new else run.apply(start)
        self._index.read(start.verdict.tree)
        self._move_branch(run, head, commit, "start")
        self._complete_start(run)
        return run

    def record_round(self, run: Run, round: Round, is_last: bool) -> Run:
        base, tree = commit_base(self.repo, run), round.tree if round.kept else round.before
        is_checkpoint = is_last or round.number % run.settings.checkpoint_interval == 0
        commit = self._signer.write(tree, [base.parent], _message(run, round, is_checkpoint))
        round = structs.replace(round, commit=commit)
        self._write_note(run, round)
        run = self._append_round(run, round, keep=[commit, round.attempt, *base.unmerged])
        self._index.read(tree)
        self._move_branch(run, base.branch_tip, commit, f"round {round.number}")
        write_note_files(self.files, round.number, round.reply.reflection, round.reply.decision)
        run = self._checkpoint(run) if is_checkpoint else run
        self._resolve_feedback(run, round)
        self._events.emit(RoundEnded(run))
        return run

    def record_end(self, run: Run, end: End) -> Run:
        run = self._checkpoint(run) if run.rounds else run
        return run.apply(runs.append(self.repo, run.name, end))

    def complete_writes(self, run: Run) -> None:
        """Repeat the steps that a kill may have cut off after the journal's last entry."""
        base = commit_base(self.repo, run)
        for commit in base.unmerged:
            commits.save_commit(self.repo, run.name, commit)
        self._index.discard()
        if base.parent == run.tip and not run.rollbacks:
            self._index.read(self.repo.tree_of(run.tip))
        self._move_branch(run, base.branch_tip, base.parent, "recover")
        self._complete_start(run)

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

    def _commit_round_zero(self, run: Run, start: Start) -> str:
        trailers = {
            "Run": run.name,
            "Round": 0,
            "Gate": start.verdict.status,
            "Tokens": start.planning.tokens if start.planning else 0,
            "Checkpoint": checkpoints.tag_name(run.name, 0),
            "Format": journal.FORMAT,
        }
        message = commit_message(_subject(run, 0, f"start {run.name}"), trailers)
        commit = self._signer.write(start.verdict.tree, [self.repo.head], message)
        goal = re.sub(r"(?m)^#+ |<!--(?s:.*?)-->", "", start.goal[:20_000])
        notes.write(self.repo, {commit: f"## Goal\n{one_line(goal, 400)}\n"}, f"start {run.name}")
        return commit

    def _commit_edits(self, run: Run, start: Start) -> str:
        head, tree = self.repo.head, start.verdict.tree
        if head and tree == self.repo.tree_of(head):
            return head
        subject = f"Changes by hand before round {run.next_number} of {run.name}"
        return self._signer.write(tree, [head], f"{subject}\n")

    def _complete_start(self, run: Run) -> None:
        notes.show_in_git_log(self.repo)
        checkpoints.tag(self.repo, run.name, 0, run.first_start.commit)

    def _write_note(self, run: Run, round: Round) -> None:
        note = format_note(round.reply.reflection, round.reply.decision)
        tip = notes.write(self.repo, {round.commit: note}, f"round {round.number} of {run.name}")
        # If someone else wrote a note in between, the next round reads all notes again.
        if self.repo.commit(tip).parents == (self._loaded_notes,):
            self._loaded_notes = tip

    def _append_round(self, run: Run, round: Round, keep: list[str]) -> Run:
        reply = structs.replace(round.reply, reflection="", decision="")  # the note has those
        entry = runs.append(self.repo, run.name, structs.replace(round, reply=reply), keep)
        return run.apply(structs.replace(round, at=entry.at))

    def _move_branch(self, run: Run, old: str | None, new: str, reason: str) -> None:
        if self.repo.branch != run.branch:
            self._events.info(f"HEAD was moved off {run.branch or 'the run'}, and is back on it")
            refs.point_head(self.repo, run.branch, old or new)
        if old != new:
            refs.move(self.repo, refs.of_branch(run.branch), old, new, reason)
        self._index.publish()
        self.repo.quit_operation()  # the agent's unfinished merge is part of the commit

    def _checkpoint(self, run: Run) -> Run:
        round, settings = run.rounds[-1], run.settings
        run = self.load_edits(run)  # before the edited files are archived
        checkpoints.tag(self.repo, run.name, round.number, round.commit)
        size = archives.pack(self.files, round.number, settings.archive_compress)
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
            items = (i for i in feedback.load_all(self.repo) if i.id in round.reply.resolved)
            feedback.resolve(self.repo, items, by=f"round {round.number} of {run.name}")


def _message(run: Run, round: Round, is_checkpoint: bool) -> str:
    trailers = {
        "Run": run.name,
        "Round": round.number,
        "Gate": round.gate,
        "Tokens": round.usage.tokens,
        "Flags": ", ".join(round.flags),
        "Attempt": round.attempt,
        "Checkpoint": checkpoints.tag_name(run.name, round.number) if is_checkpoint else "",
    }
    return commit_message(_subject(run, round.number, round.reply.summary), trailers)


def _subject(run: Run, number: int, summary: str) -> str:
    return run.settings.commit_subject.format(run=run.name, round=number, summary=summary)
