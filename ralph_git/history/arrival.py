"""Keeping the person's branch and the agent's in step: their commits go in, and rounds arrive.

The ref refs/ralph/followed/RUN has the last commit of the person's branch that the run has too.
While their branch lacks that, they have rewritten it, and it is left alone.
"""

import time
from collections.abc import Collection
from functools import partial

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git import commits, merge, refs, trees
from ralph_git.git.repo import Head, Repo
from ralph_git.history import plan_edits
from ralph_git.history.branch import FOLLOWED, followed, is_held
from ralph_git.history.span import span_of
from ralph_git.history.trailers import commit_message
from ralph_git.model.run import Run
from ralph_git.text import decode, encode_like, join_names
from ralph_git.workspace import checkout
from ralph_git.workspace.checkout import CheckoutMovedError
from ralph_git.workspace.head import move_head
from ralph_git.workspace.restore import restore
from ralph_git.workspace.workspace import Workspace

_RETRY_INTERVAL = 5.0  # seconds between tries with one commit, each of which locks the index


class Arrival:
    """`known` has the trees of what was uncommitted in the checkout, and went into the start."""

    def __init__(
        self, home: Workspace, own: Workspace, events: EventBus, known: Collection[str] = ()
    ) -> None:
        self._home, self._own, self._events, self._known = home, own, events, known
        self._repo = own.repo
        self._declined: tuple[str, str | None] = ("", None)  # a merge that has conflicts
        self._conflicts: list[str] | None = None
        self._next_try = ("", 0.0)

    @property
    def has_conflict(self) -> bool:
        """Whether a person's commit waits for a round that resolves its conflicts."""
        return bool(self._declined[0])

    def has_news(self, run: Run) -> bool:
        """Return whether the person has made a commit that `take_in` has not seen."""
        return self._new_commit(run) not in ("", self._declined[0])

    def take_in(self, run: Run, with_conflicts: bool) -> tuple[str, ...]:
        """Bring the person's new commits under the agent's files. Return the files to resolve.

        Unless `with_conflicts`, a commit that conflicts is left for later.
        """
        theirs, head = self._new_commit(run), self._repo.read_head()
        if not theirs:
            self._declined = ("", None)
        is_on_branch = head == Head(run.own_branch, head.commit)
        is_new = with_conflicts or self._declined != (theirs, head.commit)
        if theirs and head.commit and is_on_branch and is_new:
            return self._merge(run, theirs, head.commit, with_conflicts)
        return tuple(self._unresolved(run)) if with_conflicts else ()

    def arrive(self, run: Run, at_once: bool = False) -> None:
        """Have the person's branch follow the agent's, if it can now."""
        plan_edits.carry_ticks_home(self._home.repo, run)
        own = refs.target(self._repo, refs.of_branch(run.own_branch))
        if not own or self._new_commit(run) or own == followed(self._repo, run):
            return
        if is_rewritten(self._home.repo, run):
            self._warn(run, f"{run.branch or 'HEAD'} was rewritten")
            return
        is_due = at_once or own != self._next_try[0] or time.monotonic() > self._next_try[1]
        if not is_due or self._unresolved(run):
            return
        try:
            self._follow(run, own)
        except CheckoutMovedError:
            pass  # the next try sees how
        except RalphError as error:
            self._next_try = (own, time.monotonic() + _RETRY_INTERVAL)
            self._warn(run, error.first_line.replace("this would", "it would").rstrip("."))

    def _follow(self, run: Run, own: str) -> None:
        home, old = self._home.repo, Head(run.branch, followed(self._repo, run))
        changed = trees.changed_paths(home, home.tree_of(old.commit), home.tree_of(own))
        if has_plan := run.latest_start.plan in changed:
            plan_edits.save_if_it_has_secrets(self._home, run)
        checkout.follow(home, old, own, self._known, partial(plan_edits.is_taken, home, run))
        self._known = ()
        set_followed(self._repo, run.name, own)
        if has_plan:
            plan_edits.follow_source(home, run, plan_edits.committed_text(self._repo, run))

    def _new_commit(self, run: Run) -> str:
        """Return the tip of the person's branch, if it has gained commits that the run lacks."""
        repo, theirs = self._repo, _persons_tip(self._home.repo, run)
        if not theirs or theirs == followed(repo, run) or is_rewritten(self._home.repo, run):
            return ""
        if repo.contains(refs.target(repo, refs.of_branch(run.own_branch)), theirs):
            set_followed(repo, run.name, theirs)  # they have merged it, or a kill came just after
            return ""
        return theirs

    def _merge(self, run: Run, theirs: str, head: str, with_conflicts: bool) -> tuple[str, ...]:
        repo, workspace = self._repo, self._own.expecting(Head(run.own_branch, head))
        commit, conflicts = self._commit_with(run, theirs, head)
        files, new = workspace.snapshot(), repo.tree_of(commit)
        merged, in_files = self._merged(run, repo.tree_of(head), new, files)
        if (conflicts or in_files) and not with_conflicts:
            self._declined = (theirs, head)
            return ()
        restore(
            workspace, merged, trees.changed_paths(repo, files, merged), "you committed", [files]
        )
        workspace.index.read(new)
        move_head(workspace, run.own_branch, head, commit, "take in", [files])
        workspace.index.discard()
        set_followed(repo, run.name, theirs)
        self._declined, self._conflicts = ("", None), [*self._unresolved(run), *conflicts]
        names = join_names(conflicts)
        self._events.info(
            f"building on your commit {theirs[:7]}" + (names and f"; {names} conflicts")
        )
        return tuple(dict.fromkeys(self._conflicts)) if with_conflicts else ()

    def _commit_with(self, run: Run, theirs: str, head: str) -> tuple[str, list[str]]:
        """Return a commit that has both, and the files that conflict in it."""
        repo, bases = self._repo, self._repo.merge_bases(theirs, head)
        if head in bases:
            return theirs, []
        base = repo.tree_of(next(iter(bases), None))
        tree, conflicts = self._merged(run, base, repo.tree_of(theirs), repo.tree_of(head))
        body = f"Conflicts, for its next round: {join_names(conflicts, 50)}" if conflicts else ""
        message = commit_message(f"Merge ralph run {run.name}", {"For": run.name}, body)
        signer = commits.Signer(repo, self._own.warn_once)
        return self._own.pins.add(lambda: signer.write(tree, [theirs, head], message)), conflicts

    def _merged(self, run: Run, base: str, persons: str, runs: str) -> tuple[str, list[str]]:
        conflicts: list[str] = []

        def write() -> str:
            nonlocal conflicts
            tree, conflicts = merged_with_markers(self._repo, run, base, persons, runs)
            return tree

        return self._own.pins.add(write), conflicts

    def _unresolved(self, run: Run) -> list[str]:
        """List the files in which the agent's branch still has the markers of a merge."""
        repo = self._repo
        own = repo.tree_of(refs.target(repo, refs.of_branch(run.own_branch)))
        if self._conflicts is None:  # a resumed run may have some
            theirs = followed(repo, run)
            has_merge = any(c.parents[1:] for c in repo.walk(repo.head, *filter(None, [theirs])))
            self._conflicts = (
                trees.changed_paths(repo, repo.tree_of(theirs), own) if has_merge else []
            )
        self._conflicts = [
            p for p in self._conflicts if merge.has_markers(trees.read(repo, own, p))
        ]
        return self._conflicts

    def _warn(self, run: Run, cause: str) -> None:
        self._own.warn_once(f"the rounds stay on {run.own_branch} for now, since {cause}")


def merged_with_markers(
    repo: Repo, run: Run, base: str, persons: str, runs: str
) -> tuple[str, list[str]]:
    """Merge two trees. The plan is merged by its tasks, and of a frozen file the person's wins."""
    tree, conflicts = merge.merge_with_markers(repo, base, persons, runs)
    frozen = [path for path in conflicts if path in run.latest_start.frozen]
    tree = trees.copy_paths(repo, tree, persons, frozen)
    conflicts = [path for path in conflicts if path not in frozen]
    if run.plan in conflicts and all(trees.find(repo, each, run.plan) for each in (persons, runs)):
        origin = base if trees.find(repo, base, run.plan) else span_of(repo, run).start_tree
        versions = [trees.read(repo, each, run.plan) for each in (origin, persons, runs)]
        try:
            text = plan_edits.merged_text(repo, run.plan, *(decode(v, run.plan) for v in versions))
        except RalphError:  # one of them cannot be read
            return tree, conflicts
        plan = trees.new_file(repo, encode_like(versions[1], text))
        return trees.edit(repo, tree, {run.plan: plan}), [p for p in conflicts if p != run.plan]
    return tree, conflicts


def is_rewritten(home: Repo, run: Run) -> bool:
    commit = followed(home, run)
    return commit is not None and not home.contains(_persons_tip(home, run), commit)


def set_followed(repo: Repo, name: str, commit: str | None) -> None:
    if commit:
        refs.update(repo, FOLLOWED + name, lambda _old: commit, "follow")
    else:
        refs.delete(repo, FOLLOWED + name)


def drop_own_branch(home: Repo, run: Run, even_if_held: bool = False) -> None:
    """Delete the agent's branch once all has arrived. Its tree must be gone."""
    if run.arrives and (even_if_held or not is_held(home, run)):
        refs.delete(home, refs.of_branch(run.own_branch))
        set_followed(home, run.name, None)


def _persons_tip(home: Repo, run: Run) -> str | None:
    if not run.branch and home.branch:  # they have left the detached HEAD
        return None
    return refs.target(home, refs.of_branch(run.branch))
