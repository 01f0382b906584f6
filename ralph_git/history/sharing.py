"""Exchanging notes, checkpoints and journals with a remote, without overwriting either side."""

from functools import partial

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, notes, refs, remotes, trees
from ralph_git.git.repo import Repo
from ralph_git.history import checkpoints, runs
from ralph_git.history.notes import format_note, parse_note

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
    diverged = {name for name, tip in incoming if not _fast_forward_journal(repo, name, tip)}
    for name in sorted(diverged):
        warn(f"{remote} has another run called {name}: yours is kept, and is not pushed")
    for name, tip in refs.under(repo, f"{_INCOMING}tags/").items():
        if name.partition("/")[0] not in diverged:
            refs.ensure(repo, checkpoints.TAGS + name, partial(str, tip))
    if theirs := refs.target(repo, f"{_INCOMING}notes/ralph"):
        refs.update(repo, notes.REF, lambda ours: _merge_notes(repo, ours, theirs), "fetch")
    notes.show_in_git_log(repo)
    return diverged


def push(repo: Repo, remote: str, warn: Warn) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        diverged = fetch(repo, remote, warn)
        names = [name for name in refs.under(repo, runs.PREFIX) if name not in diverged]
        if not names:
            raise RalphError("there is no run to push.", 'Start one: ralph run "GOAL"')
        theirs = refs.under(repo, f"{_INCOMING}tags/")
        tags = [t for t in refs.under(repo, checkpoints.TAGS) if t not in theirs]
        tags = [checkpoints.TAGS + tag for tag in tags if tag.partition("/")[0] in names]
        ours = [notes.REF, *(runs.PREFIX + name for name in names), *tags]
        try:
            remotes.push(repo, remote, ours)
            return
        except RalphError:
            if not attempts_left:
                raise


def _fast_forward_journal(repo: Repo, name: str, theirs: str) -> bool:
    ours = refs.target(repo, runs.PREFIX + name)
    if not runs.is_valid_name(name) or (ours and repo.contains(ours, theirs)):
        return True
    if ours and not repo.contains(theirs, ours):
        return False
    refs.move(repo, runs.PREFIX + name, ours, theirs, "fetch")
    return True


def _merge_notes(repo: Repo, ours: str | None, theirs: str) -> str:
    """Merge two notes commits. A note that both sides edited gets the lines of both."""
    if not ours or repo.contains(theirs, ours):
        return theirs
    if repo.contains(ours, theirs):
        return ours
    base = next(iter(repo.merge_bases(ours, theirs)), None)
    changed = trees.changed_paths(repo, repo.tree_of(base), repo.tree_of(theirs))
    merged = {}
    for commit in {path.replace("/", "") for path in changed}:
        was, mine, other = (notes.read(repo, tip, commit) for tip in (base, ours, theirs))
        if other is not None and other not in (was, mine):
            merged[commit] = other if mine in (was, None) else _union(mine or "", other)
    tree = notes.with_notes(repo, ours, merged)
    return commits.write(repo, tree, [ours, theirs], "ralph: merge notes\n")


def _union(mine: str, other: str) -> str:
    sections = zip(parse_note(mine), parse_note(other), strict=True)
    return format_note(*("\n".join(dict.fromkeys(f"{a}\n{b}".split("\n"))) for a, b in sections))
