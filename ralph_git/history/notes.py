"""A round's reflection and decision: as a git note, and as files that people can edit.

The note is the record. An edit of a file is copied into it.
"""

import re

from ralph_git.git import notes
from ralph_git.git.repo import Repo
from ralph_git.history.files import DECISION, REFLECTION, RunFiles
from ralph_git.model.journal import Round
from ralph_git.model.run import Run

_HEADING = re.compile(r"^#{1,6} *(reflection|decision)s?:? *$", re.IGNORECASE | re.MULTILINE)


def format_note(reflection: str, decision: str) -> str:
    sections = {"Reflection": reflection, "Decision": decision}
    escaped = {title: _HEADING.sub(r"\\\g<0>", text) for title, text in sections.items()}
    note = "\n".join(f"## {title}\n{text}\n" for title, text in escaped.items() if text)
    return note or "## Decision\n"  # a place for a person to write one


def parse_note(note: str) -> tuple[str, str]:
    """Return the reflection and the decision. Text under no heading counts as decision."""
    untitled, *rest = _HEADING.split(note)
    sections = {"reflection": [], "decision": [untitled]}
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        sections[title.lower()].append(text)
    reflection, decision = ("\n".join(map(str.strip, texts)).strip() for texts in sections.values())
    return reflection, decision


def write_note_files(files: RunFiles, number: int, reflection: str, decision: str) -> None:
    files.write_editable(number, REFLECTION, reflection)
    files.write_editable(number, DECISION, decision)


def import_edits(repo: Repo, files: RunFiles, run: Run) -> list[int]:
    """Copy edited files into the notes, and return the numbers of their rounds."""
    edited = files.edits()
    numbers = sorted(number for number in edited if run.round(number))
    for number in numbers:
        commit, edits = run.commit_of(number), edited[number]
        reflection, decision = parse_note(notes.read(repo, notes.tip(repo), commit) or "")
        texts = edits.get(REFLECTION, reflection), edits.get(DECISION, decision)
        notes.write(repo, {commit: format_note(*texts)}, f"edit round {number} of {run.name}")
        write_note_files(files, number, *texts)
    return numbers


def append_to_decision(repo: Repo, round: Round, line: str) -> None:
    note = format_note(round.reply.reflection, f"{round.reply.decision}\n{line}".strip())
    notes.write(repo, {round.commit: note}, f"add to round {round.number}")
