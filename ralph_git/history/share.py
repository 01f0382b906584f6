"""Carrying notes, checkpoints and journals between clones: merging, never overwriting."""

from ralph_git.errors import Refusal, StorageError
from ralph_git.events import Alert, Tell
from ralph_git.history import checkpoints, commits, notes, refs, runs, trees
from ralph_git.history.command import git_for_a_person
from ralph_git.history.repo import Repo

_INCOMING = "refs/ralph/incoming/"
_ATTEMPTS = 3  # someone else may push between our fetch and our push


def fetch(repo: Repo, remote: str, tell: Tell) -> set[str]:
    """Returns the runs that have gone different ways here and there."""
    if remote not in repo.store.remotes.names():
        known = ", ".join(map(str, repo.store.remotes.names()))
        cure = f"There is: {known}" if known else f"Add it: git remote add {remote} URL"
        raise Refusal(f"there is no remote {remote}.", cure)
    places = {runs.PREFIX: "runs/", checkpoints.TAGS: "tags/", notes.REF: "notes/ralph"}
    specs = (f"+{there}*:{_INCOMING}{here}*" for there, here in places.items())
    _talk(repo, "fetch", "--quiet", "--no-tags", "--prune", remote, *specs)
    incoming = refs.under(repo, f"{_INCOMING}runs/").items()
    apart = {name for name, tip in incoming if not _take_journal(repo, name, tip)}
    for name in sorted(apart):
        tell(Alert(f"{remote} has another run called {name}: yours is kept, and is not pushed"))
    for name, tip in refs.under(repo, f"{_INCOMING}tags/").items():
        if name.partition("/")[0] not in apart:
            refs.ensure(repo, checkpoints.TAGS + name, tip.__str__)
    if theirs := refs.target(repo, f"{_INCOMING}notes/ralph"):
        refs.update(repo, notes.REF, lambda ours: _merge_notes(repo, ours, theirs), "fetch")
    notes.show_in_git_log(repo)
    return apart


def push(repo: Repo, remote: str, tell: Tell) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        apart = fetch(repo, remote, tell)
        names = [name for name in refs.under(repo, runs.PREFIX) if name not in apart]
        if not names:
            raise Refusal("there is no run to push.", 'Start one: ralph run "GOAL"')
        theirs = refs.under(repo, f"{_INCOMING}tags/")
        tags = [t for t in refs.under(repo, checkpoints.TAGS) if t not in theirs]
        tags = [checkpoints.TAGS + tag for tag in tags if tag.partition("/")[0] in names]
        ours = [notes.REF, *(runs.PREFIX + name for name in names), *tags]
        try:
            return _talk(repo, "push", "--quiet", "--no-follow-tags", remote, *ours)
        except Refusal:
            if not attempts_left:
                raise
    return None


def _talk(repo: Repo, *arguments: str) -> None:
    try:
        git_for_a_person(repo.top, *arguments)
    except StorageError as error:
        raise Refusal(str(error), "Check that plain git can reach the remote.") from None


def _take_journal(repo: Repo, name: str, theirs: str) -> bool:
    ours = refs.target(repo, runs.PREFIX + name)
    if not runs.is_name(name) or (ours and repo.contains(ours, theirs)):
        return True
    if ours and not repo.contains(theirs, ours):
        return False
    refs.move(repo, runs.PREFIX + name, ours, theirs, "fetch")
    return True


def _merge_notes(repo: Repo, ours: str | None, theirs: str) -> str:
    """Where both sides edited one note, it gets the lines of both."""
    if not ours or repo.contains(theirs, ours):
        return theirs
    if repo.contains(ours, theirs):
        return ours
    common = repo.store.merge_base(ours, theirs)
    base = str(common) if common else None
    changed = trees.changed_paths(repo, repo.tree_of(base), repo.tree_of(theirs))
    merged = {}
    for commit in {path.replace("/", "") for path in changed}:
        was, mine, other = (notes.read(repo, tip, commit) for tip in (base, ours, theirs))
        if other is not None and other not in (was, mine):
            merged[commit] = other if mine in (was, None) else _union(mine or "", other)
    tree = notes.with_notes(repo, ours, merged)
    return commits.write(repo, tree, [ours, theirs], "ralph: merge notes\n")


def _union(mine: str, other: str) -> str:
    sections = zip(notes.parse(mine), notes.parse(other), strict=True)
    return notes.compose(*("\n".join(dict.fromkeys(f"{a}\n{b}".split("\n"))) for a, b in sections))
