"""Writing a run down. The order is always commit, note, journal, branch, index, checkpoint:
a round exists once the journal has it, and all that follows can be done again from there.
"""

import re
from collections.abc import Iterable

from msgspec import structs

from ralph_git.events import Notice, Tell
from ralph_git.history import archives, checkpoints, commits, edits, journal, notes, refs, runs
from ralph_git.history.files import RunFiles
from ralph_git.history.footing import find_footing
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import End, Round, Start
from ralph_git.run import Run
from ralph_git.settings import Settings, from_layer
from ralph_git.text import one_line, plural


class Recorder:
    def __init__(self, work: WorkTree, run: Run, tell: Tell) -> None:
        self.work, self.repo, self.run = work, work.repo, run
        self.files = RunFiles(self.repo.home, run.name)
        self._tell = tell
        self._signer = commits.Signer(self.repo, tell)
        self._room = 0.0  # bytes that archives may grow by before all are measured again
        self._notes_read: str | None = ""  # the notes' tip as self.run has them

    def record_start(self, start: Start, keep: Iterable[str]) -> None:
        """Round 0, or for a run that goes on, whatever a person has changed meanwhile."""
        head, is_new = self.repo.head, not runs.exists(self.repo, self.run.name)
        commit = self._commit_start(start, head, is_new)
        start = structs.replace(start, commit=commit)
        start = journal.append(self.repo, runs.PREFIX + self.run.name, start, [commit, *keep])
        self.run = Run.begin(self.run.name, start) if is_new else self.run.after(start)
        self.work.index.read(start.verdict.tree)
        self._advance(head, commit, "start")
        notes.show_in_git_log(self.repo)
        checkpoints.tag(self.repo, self.run.name, 0, self.run.first.commit)

    def _commit_start(self, start: Start, head: str | None, is_new: bool) -> str:
        name, tree = self.run.name, start.verdict.tree
        if not is_new:
            if head and tree == self.repo.tree_of(head):
                return head
            subject = f"Changes by hand before round {self.run.next_number} of {name}"
            return self._signer.write(tree, [head], f"{subject}\n")
        trailers = {"Run": name, "Round": 0, "Gate": start.verdict.word}
        trailers |= {"Tokens": start.planning.tokens if start.planning else 0}
        trailers |= {"Checkpoint": checkpoints.tag_name(name, 0), "Format": journal.FORMAT}
        subject = _subject(from_layer(start.settings), name, 0, f"start {name}")
        commit = self._signer.write(tree, [head], commits.message(subject, trailers))
        goal = re.sub(r"(?m)^#+ |<!--(?s:.*?)-->", "", start.goal[:20_000])
        notes.write(self.repo, {commit: f"## Goal\n{one_line(goal, 400)}\n"}, f"start {name}")
        return commit

    def own_files(self) -> list[str]:
        """Those of goal, plan and config that exist. They are recorded even if ignored."""
        paths = filter(None, (*self.run.start.frozen, self.run.start.plan))
        return [path for path in paths if (self.repo.top / path).is_file()]

    def record_round(self, round: Round, is_last: bool) -> None:
        footing = find_footing(self.repo, self.run)
        tree = round.tree if round.kept else round.before
        is_checkpoint = is_last or round.number % self.run.settings.checkpoint_interval == 0
        commit = self._signer.write(tree, [footing.parent], self._message(round, is_checkpoint))
        round = structs.replace(round, commit=commit)
        self._write_note(round)
        facts = structs.replace(round.reply, reflection="", decision="")
        keep = [commit, round.attempt, *footing.strays]
        ref = runs.PREFIX + self.run.name
        stamped = journal.append(self.repo, ref, structs.replace(round, reply=facts), keep)
        self.run = self.run.after(structs.replace(round, at=stamped.at))
        self.work.index.read(tree)
        self._advance(footing.branch_tip, commit, f"round {round.number}")
        edits.offer(self.files, round.number, round.reply.reflection, round.reply.decision)
        if is_checkpoint:
            self._checkpoint(round)

    def record_end(self, end: End) -> None:
        if self.run.rounds:
            self._checkpoint(self.run.rounds[-1])
        self.run = self.run.after(journal.append(self.repo, runs.PREFIX + self.run.name, end))

    def catch_up(self) -> None:
        """Do what a kill may have cut off after the journal's last entry."""
        footing = find_footing(self.repo, self.run)
        for stray in footing.strays:
            commits.keep(self.repo, self.run.name, stray)
        self.work.index.forget()
        if footing.parent == self.run.tip and not self.run.rollbacks:
            self.work.index.read(self.repo.tree_of(self.run.tip))
        self._advance(footing.branch_tip, footing.parent, "recover")
        notes.show_in_git_log(self.repo)
        checkpoints.tag(self.repo, self.run.name, 0, self.run.first.commit)

    def adopt_edits(self) -> None:
        """Take in what people have changed in the notes, or in their copies under .ralph/."""
        for number in edits.adopt(self.repo, self.files, self.run):
            self._tell(Notice(f"using your edit of round {number}'s notes"))
        if (tip := refs.target(self.repo, notes.REF)) != self._notes_read:
            self._notes_read, self.run = tip, runs.load(self.repo, self.run.name)
            for round in self.run.rounds[-archives.KEPT_ROUNDS :]:
                edits.offer(self.files, round.number, round.reply.reflection, round.reply.decision)

    def _write_note(self, round: Round) -> None:
        note = notes.compose(round.reply.reflection, round.reply.decision)
        why = f"round {round.number} of {self.run.name}"
        tip = notes.write(self.repo, {round.commit: note}, why)
        # If someone else wrote in between, the next round reads all notes again.
        if [str(id) for id in self.repo.commit(tip).parent_ids] == [self._notes_read]:
            self._notes_read = tip

    def _advance(self, old: str | None, commit: str, why: str) -> None:
        branch = self.run.start.branch
        if self.repo.branch != branch:
            self._tell(Notice(f"HEAD had left {branch or 'the run'}; it is back there"))
            refs.point_head(self.repo, branch, old or commit)
        if old != commit:
            refs.move(self.repo, refs.of_branch(branch), old, commit, why)
        self.work.index.publish()
        if self.repo.operation:
            self.repo.store.state_cleanup()  # the agent's unfinished merge is part of the commit

    def _checkpoint(self, round: Round) -> None:
        settings = self.run.settings
        self.adopt_edits()  # before the files that hold them are packed away
        checkpoints.tag(self.repo, self.run.name, round.number, round.commit)
        size = archives.pack(self.files, round.number, settings.archive_compress)
        self._room -= size
        if self._room >= 0:
            return
        removed, self._room = archives.prune(self.files, settings.max_archive_size)
        if removed:
            self._tell(Notice(f"maxArchiveSize: removed {plural(removed, 'old archive')}"))

    def _message(self, round: Round, is_checkpoint: bool) -> str:
        name = self.run.name
        trailers = {
            "Run": name,
            "Round": round.number,
            "Gate": round.gate,
            "Tokens": round.usage.tokens,
            "Flags": ", ".join(round.flags),
            "Attempt": round.attempt,
            "Checkpoint": checkpoints.tag_name(name, round.number) if is_checkpoint else "",
        }
        subject = _subject(self.run.settings, name, round.number, round.reply.summary)
        return commits.message(subject, trailers)


def _subject(settings: Settings, run: str, number: int, summary: str) -> str:
    return settings.commit_subject.format(run=run, round=number, summary=summary)
