"""Exchanging notes, checkpoints and journals with a remote, without overwriting either side."""

from collections.abc import Sequence
from functools import partial

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, notes, refs, remotes, trees
from ralph_git.git.private_values import ProjectSecrets
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import checkpoints, journal, runs, unpublished
from ralph_git.history.branch import as_on_branch
from ralph_git.history.clean_copies import journal_copy, notes_copies
from ralph_git.history.notes import format_note, parse_note
from ralph_git.history.outgoing import Cleaner
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.run import Run
from ralph_git.text import join_names

_INCOMING = "refs/ralph/incoming/"
_ATTEMPTS = 3  # someone else may push between our fetch and our push


def fetch(repo: Repo, remote: str, warn: Warn) -> set[str]:
    """Fetch and merge, and return the names of the runs whose journals have diverged."""
    if remote not in remotes.names(repo):
        known = ", ".join(remotes.names(repo))
        hint = f"The remotes are: {known}" if known else f"Add it: git remote add {remote} URL"
        raise RalphError(f"there is no remote {remote}.", hint)
    prefixes = {runs.PREFIX: "runs/", checkpoints.TAGS: "tags/", notes.REF: "notes/ralph"}
    refspecs = (f"+{source}*:{_INCOMING}{folder}*" for source, folder in prefixes.items())
    remotes.fetch(repo, remote, refspecs)
    incoming = refs.under(repo, f"{_INCOMING}runs/").items()
    diverged = {name for name, tip in incoming if not _extend_journal(repo, name, tip)}
    for name in sorted(diverged):
        warn(f"{remote} has another run called {name}: yours is kept, and is not pushed")
    for name, tip in refs.under(repo, f"{_INCOMING}tags/").items():
        if name.partition("/")[0] not in diverged:
            refs.ensure(repo, checkpoints.TAGS + name, partial(str, tip))
    if theirs := refs.target(repo, f"{_INCOMING}notes/ralph"):
        refs.update(repo, notes.REF, lambda ours: _merge_notes(repo, ours, theirs), "fetch")
    notes.show_in_git_log(repo)
    return diverged


def push(repo: Repo, remote: str, wanted: Sequence[str], warn: Warn) -> list[str]:
    """Send the runs that are wanted, or else those that reveal no new work."""
    for _ in range(_ATTEMPTS - 1):
        chosen = _choose(repo, remote, wanted, warn)
        before = refs.under(repo, _INCOMING)
        try:
            return _send(repo, remote, chosen)
        except RalphError:
            fetch(repo, remote, lambda _text: None)
            if refs.under(repo, _INCOMING) == before:  # so nobody has pushed meanwhile
                raise
    return _send(repo, remote, _choose(repo, remote, wanted, warn))


def _choose(repo: Repo, remote: str, wanted: Sequence[str], warn: Warn) -> list[Run]:
    diverged = fetch(repo, remote, warn)
    names = [name for name in wanted or runs.names(repo) if name not in diverged]
    known = [*remotes.known_commits(repo, remote), *refs.under(repo, f"{_INCOMING}runs/").values()]
    chosen = []
    for run in (as_on_branch(repo, runs.load_or_latest(repo, name)) for name in names):
        new = _new_commits(repo, run, known)
        if not wanted and (reason := _why_private(repo, run, new)):
            warn(f"{run.name} stays here, since {remote} lacks {reason}")
            continue
        unpublished.refuse_leaks(repo, run, new)
        chosen.append(run)
    if not chosen:
        hint = "Push its branch first, or send it with all its commits: ralph push --run RUN"
        raise RalphError(
            "there is no run to push.", hint if names else 'Start one: ralph run "GOAL"'
        )
    return chosen


def _new_commits(repo: Repo, run: Run, known: list[str]) -> list[Commit]:
    """Return the project's commits that the run's journal refers to, and the remote lacks."""
    entries = runs.entry_commits(repo, run.name)
    kept = (repo.commit(id) for entry in entries for id in entry.parents[1:])
    # The journal's root, test results and the baseline's files have no parent and no trailers.
    records = {entries[0].parents[0], *(entry.id for entry in entries)}
    records |= {c.id for c in kept if not (c.parents or parse_trailers(c.message))}
    reached = (*repo.walk(entries[-1].id, *known), *repo.walk(run.tip, *known))
    return [commit for commit in dict.fromkeys(reached) if commit.id not in records]


def _why_private(repo: Repo, run: Run, new: list[Commit]) -> str:
    """Return what the journal would reveal, or an empty string."""
    ids = {commit.id for commit in new}
    if run.first_start.commit in ids:
        return "its commits"
    if numbers := [str(round.number) for round in run.rounds if round.commit in ids]:
        return f"its {'rounds' if numbers[1:] else 'round'} {join_names(numbers)}"
    others = [commit for commit in new if not _was_only_rebased(repo, run, commit)]
    return f"commits that it refers to: {unpublished.describe(others)}" if others else ""


def _was_only_rebased(repo: Repo, run: Run, commit: Commit) -> bool:
    """Return whether the branch has the same change, as it does not after an amend."""
    trailers = parse_trailers(commit.message)
    if not trailers or trailers.run != run.name or trailers.round is None:
        return False
    return commits.patch_id(repo, commit.id) == commits.patch_id(
        repo, run.commit_of(trailers.round)
    )


def _send(repo: Repo, remote: str, chosen: list[Run]) -> list[str]:
    """Return the names of the runs of which the remote has got further entries."""
    secrets, tagged = ProjectSecrets(repo), refs.under(repo, f"{_INCOMING}tags/")
    refspecs: list[str] = []
    copies: dict[str, str] = {}
    extended = []
    for run in chosen:
        clean = Cleaner(repo, run, secrets)
        theirs = refs.target(repo, f"{_INCOMING}runs/{run.name}")
        if (tip := journal_copy(repo, run.name, clean, theirs)) != theirs:
            refspecs.append(f"{tip}:{runs.PREFIX}{run.name}")
            extended.append(run.name)
        tags = (f"{run.name}/{number}" for number in checkpoints.numbers(repo, run.name))
        refspecs += (checkpoints.TAGS + tag for tag in tags if tag not in tagged)
        copies |= notes_copies(repo, run, clean)
    sent_notes = _notes_with(repo, copies)
    remotes.push(repo, remote, [f"{sent_notes}:{notes.REF}", *refspecs])
    refs.update(repo, notes.REF, partial(_after_sending, repo, sent_notes), "push")
    return extended


def _notes_with(repo: Repo, copies: dict[str, str]) -> str:
    """Build on the remote's notes, since the history of ours has every run's, as it was written."""
    theirs = refs.target(repo, f"{_INCOMING}notes/ralph")
    tree = notes.with_notes(repo, theirs, copies)
    if theirs and tree == repo.tree_of(theirs):
        return theirs
    return commits.write(repo, tree, [theirs], "ralph: push notes\n")


def _after_sending(repo: Repo, sent: str, ours: str | None) -> str:
    """Record that our notes have all that was sent, so that the next fetch takes only news."""
    if ours and repo.contains(ours, sent):
        return ours
    return commits.write(repo, repo.tree_of(ours), [ours, sent], "ralph: pushed notes\n")


def _extend_journal(repo: Repo, name: str, theirs: str) -> bool:
    """Take the entries that only the remote has. Return False if each side has some of its own."""
    ref = runs.PREFIX + name
    ours = refs.target(repo, ref)
    if not runs.is_valid_name(name) or ours == theirs:
        return True
    mine, other = (journal.entry_commits(repo, tip) for tip in (ours, theirs))
    pairs = zip(mine, other, strict=False)
    if any(journal.written_at(a) != journal.written_at(b) for a, b in pairs):
        return False
    if not ours or repo.contains(theirs, ours):
        refs.move(repo, ref, ours, theirs, "fetch")
    elif missing := other[len(mine) :]:
        tip = ours
        for commit in missing:
            tip = journal.write(repo, ref, tip, commit.message, commit.parents[1:])
        refs.move(repo, ref, ours, tip, "fetch")
    return True


def _merge_notes(repo: Repo, ours: str | None, theirs: str) -> str:
    """Merge two notes commits. A note that both sides edited gets the lines of both."""
    if not ours or repo.contains(theirs, ours):
        return theirs
    if repo.contains(ours, theirs):
        return ours
    base = next(iter(repo.merge_bases(ours, theirs)), None)
    changed = trees.changed_paths(repo, repo.tree_of(base), repo.tree_of(theirs))
    merged, clean = {}, Cleaner(repo)
    for commit in {path.replace("/", "") for path in changed}:
        was, mine, other = (notes.read(repo, tip, commit) for tip in (base, ours, theirs))
        if other is None or other in (was, mine, clean(mine)):
            continue
        is_unedited = mine is None or was in (mine, clean(mine))
        merged[commit] = other if is_unedited else _union(mine or "", other)
    tree = notes.with_notes(repo, ours, merged)
    return commits.write(repo, tree, [ours, theirs], "ralph: merge notes\n")


def _union(mine: str, other: str) -> str:
    sections = zip(parse_note(mine), parse_note(other), strict=True)
    return format_note(*("\n".join(dict.fromkeys(f"{a}\n{b}".split("\n"))) for a, b in sections))
