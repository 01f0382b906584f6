"""The cleaned copies of a journal and of notes, which a remote gets in place of the originals."""

import json
import posixpath
from functools import cache, partial

from msgspec import structs

from ralph_git.config.load import CONFIG_FILE
from ralph_git.config.settings import Layer
from ralph_git.git import commits, notes, trees
from ralph_git.git.repo import Repo
from ralph_git.history import journal, runs
from ralph_git.history.outgoing import Cleaner, map_texts
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.journal import RunEntry, Start
from ralph_git.model.review import FILES_SUBJECT
from ralph_git.model.run import Run
from ralph_git.model.verdict import RESULTS_SUBJECT, LocalFiles
from ralph_git.workspace import review_files

# A reader needs none of these, and a webhook or a key in them can have any shape.
_NEVER_SENT = (
    *("agent.command", "agent.args", "execution.notify", "sandbox.command", "parallel.scheduler"),
    "goal.vars",
)


def journal_copy(repo: Repo, name: str, clean: Cleaner, theirs: str | None) -> str:
    """Return the remote's journal, extended by cleaned copies of the entries that it lacks."""
    ref, tip = runs.PREFIX + name, theirs
    originals = zip(runs.entry_commits(repo, name), runs.entries(repo, name), strict=False)
    kept_copy = cache(partial(_kept_copy, repo, clean))
    for commit, entry in list(originals)[len(journal.entry_commits(repo, theirs)) :]:
        kept = {id: kept_copy(id) for id in commit.parents[1:]}
        entry = map_texts(_entry_copy(entry, clean), partial(_replaced, kept))
        tip = journal.write(repo, ref, tip, journal.message_of(entry), kept.values())
    assert tip  # a run has at least its start
    return tip


def notes_copies(repo: Repo, run: Run, clean: Cleaner) -> dict[str, str]:
    """Return the notes on a run's commits, also on those that a rebase has made of them."""
    tip = notes.tip(repo)
    own = {run.first_start.commit, *(round.commit for round in run.rounds)}
    own.update(_noted_commits(repo, tip).get(run.name, ()))
    found = {commit: notes.read(repo, tip, commit) for commit in own}
    return {commit: clean(note) for commit, note in found.items() if note is not None}


def _entry_copy(entry: RunEntry, clean: Cleaner) -> RunEntry:
    if not isinstance(entry, Start):
        return clean(entry)
    # Changed by the cleaning, a command or a path can still be read, but no longer be used.
    changed = (key for key, value in entry.settings.items() if clean(value) != value)
    private = _private_keys(entry)
    withheld = tuple(sorted({*entry.withheld, *changed, *private}))
    if "gate.metric" in withheld:  # the two are given together
        withheld = tuple(sorted({*withheld, "gate.target"}))
    start = structs.replace(
        entry,
        settings=_without(entry.settings, private),
        overrides=_without(entry.overrides, withheld),
        baseline=structs.replace(entry.baseline, local=LocalFiles()),  # names ignored files
        withheld=withheld,
    )
    return clean(start)


def _private_keys(start: Start) -> tuple[str, ...]:
    """An ignored config stays here, apart from the gate's settings, which explain the results."""
    keys = list(_NEVER_SENT)
    if posixpath.join(start.directory, CONFIG_FILE) in start.private:
        texts = (key for key, value in start.settings.items() if isinstance(value, str | list))
        keys += (key for key in texts if not key.startswith("gate.") and key not in start.overrides)
    return tuple(key for key in keys if start.settings.get(key))


def _without(layer: Layer, keys: tuple[str, ...]) -> Layer:
    return {key: value for key, value in layer.items() if key not in keys}


def _replaced(new_ids: dict[str, str], text: str) -> str:
    return new_ids.get(text, text)


def _kept_copy(repo: Repo, clean: Cleaner, id: str) -> str:
    """Return a commit that an entry refers to, or a cleaned copy of the loop's own data."""
    commit = repo.commit(id)
    if not commit.parents and commit.subject == FILES_SUBJECT:  # no picture can be cleaned
        texts = review_files.texts(repo, id).items()
        scripts = {path: _script(repo, clean(text)) for path, text in texts}
        return commits.write(repo, trees.edit(repo, repo.empty_tree, scripts), [], commit.message)
    if commit.parents or commit.subject != RESULTS_SUBJECT:
        return id
    files = {}
    for change in trees.changes(repo, repo.empty_tree, commit.tree):
        text = trees.text(repo, change.new)
        if clean(text) != text:
            cleaned = json.dumps(clean(json.loads(text)))
            files[change.path] = trees.new_file(repo, cleaned.encode())
    if not files:
        return id
    return commits.write(repo, trees.edit(repo, commit.tree, files), [], commit.message)


def _script(repo: Repo, text: str) -> trees.File:
    return trees.new_file(repo, text.encode(), executable=text.startswith("#!"))


@cache
def _noted_commits(repo: Repo, notes_commit: str | None) -> dict[str, list[str]]:
    """Return the commits that have a note, by the run that their trailers name."""
    ids = (path.replace("/", "") for path in trees.paths(repo, repo.tree_of(notes_commit)))
    by_run: dict[str, list[str]] = {}
    for commit in map(repo.commit, filter(repo.has_object, ids)):
        if trailers := parse_trailers(commit.message):
            by_run.setdefault(trailers.run, []).append(commit.id)
    return by_run
