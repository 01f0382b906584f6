"""People's edits of reflections and decisions. The notes count; the files are copies to edit."""

from ralph_git.history import notes, refs
from ralph_git.history.files import NOTES, RunFiles
from ralph_git.history.repo import Repo
from ralph_git.rounds import Round
from ralph_git.run import Run


def offer(files: RunFiles, number: int, *reflection_and_decision: str) -> None:
    for kind, text in zip(NOTES, reflection_and_decision, strict=True):
        files.offer_for_editing(number, kind, text)


def adopt(repo: Repo, files: RunFiles, run: Run) -> list[int]:
    """Copy edits of the files into the notes. Returns the rounds that had any."""
    edited = files.edits()
    numbers = sorted(number for number in edited if 0 < number < run.next_number)
    for number in numbers:
        commit = run.commit_of(number)
        noted = notes.parse(notes.read(repo, refs.target(repo, notes.REF), commit) or "")
        texts = [edited[number].get(kind, old) for kind, old in zip(NOTES, noted, strict=True)]
        notes.write(repo, {commit: notes.compose(*texts)}, f"edit round {number} of {run.name}")
        offer(files, number, *texts)
    return numbers


def add_to_decision(repo: Repo, round: Round, line: str) -> None:
    note = notes.compose(round.reply.reflection, f"{round.reply.decision}\n{line}".strip())
    notes.write(repo, {round.commit: note}, f"add to round {round.number}")
