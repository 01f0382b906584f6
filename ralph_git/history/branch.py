"""A run's branch: what a round builds on, and where the rounds are after a reset or rebase."""

import re
from itertools import islice
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import commits, notes, refs, trees, worktrees
from ralph_git.git.repo import Commit, Head, Repo, open_repo
from ralph_git.history import private_inputs, runs
from ralph_git.history.heartbeat import ran_here
from ralph_git.history.trailers import Trailers, is_for_a_run, parse_trailers
from ralph_git.model import replay
from ralph_git.model.journal import Sync
from ralph_git.model.run import Run
from ralph_git.workspace.workspace import BranchMoved, Workspace

FOLLOWED = "refs/ralph/followed/"

_MAX_LATER_COMMITS = 500  # that a command which only reads looks through
_GIT_REVERT = re.compile(r"^This reverts commit ([0-9a-f]{40})", re.MULTILINE)


class RoundBase(NamedTuple):
    """What a round's commit builds on."""

    head: Head  # if this changes before the commit, the base is out of date
    parent: str
    branch_tip: str | None
    start: str  # the tree that the round started from
    tree: str  # that, with what people have committed since; the round is compared with it
    agent_commits: tuple[str, ...] = ()
    unmerged: tuple[str, ...] = ()  # the agent's commits that the branch will not contain


def round_base(workspace: Workspace, run: Run) -> RoundBase:
    """Tell the agent's commits from a person's.

    In a private tree, any move of HEAD is the agent's way to edit files. In the checkout a new
    commit is followed, and any other move raises BranchMoved.
    """
    repo, head = workspace.repo, workspace.repo.read_head()
    if head == Head(run.own_branch, run.tip):
        return base_at(repo, head, run.tip)
    branch_tip = refs.target(repo, refs.of_branch(run.own_branch))
    tips = [commit for commit in (head.commit, branch_tip) if commit]
    parent = next((tip for tip in tips if repo.contains(tip, run.tip)), run.tip)
    if run.is_in_checkout and head != Head(run.own_branch, parent):
        raise BranchMoved
    added = list(repo.walk(parent, run.tip))
    own = tuple(commit.id for commit in added if _is_agents(repo, run, commit))
    tree = workspace.pins.add(lambda: _with_user_commits(repo, run.tip, added, own))
    unmerged = tuple(tip for tip in tips if not repo.contains(parent, tip))
    return RoundBase(head, parent, branch_tip, repo.tree_of(run.tip), tree, own, unmerged)


def persons_edits(repo: Repo, run: Run, base: RoundBase) -> tuple[str, str]:
    """Return the trees before and after what people have committed since the last round."""
    theirs = followed(repo, run) if base.start != base.tree else None
    if not theirs or repo.contains(run.tip, theirs):
        return base.start, base.tree
    # Their own side of a merge, which has no conflict markers.
    return repo.tree_of(next(iter(repo.merge_bases(run.tip, theirs)), None)), repo.tree_of(theirs)


def base_at(repo: Repo, head: Head, parent: str) -> RoundBase:
    """Return the base of a round that builds on one commit alone."""
    return RoundBase(head, parent, head.commit, tree := repo.tree_of(parent), tree)


def sync(repo: Repo, run: Run) -> Run:
    """Record which rounds the branch no longer has, and which a rebase gave new commits."""
    if entry := _sync_entry(repo, run):
        run = replay.apply(run, runs.append(repo, run.name, entry, entry.rewritten.values()))
    if repo.branch == run.branch:
        private_inputs.follow_rollbacks(repo, run)
    return run


def as_on_branch(repo: Repo, run: Run) -> Run:
    """Return an ended run as `sync` would, for a command that only reads.

    A fetched run stays as recorded, as does one whose rounds were squashed.
    """
    tip = run.branch and refs.target(repo, refs.of_branch(line_of(repo, run)))
    if not (run.end and tip and ran_here(repo, run.name)) or tip == run.tip or run.pending_rollback:
        return run
    recent = (
        parse_trailers(c.message) for c in islice(repo.first_parents(tip), _MAX_LATER_COMMITS)
    )
    is_on_branch = any(trailers and trailers.run == run.name for trailers in recent)
    entry = _sync_entry(repo, run) if is_on_branch else None
    is_squashed = entry and entry.dropped and repo.tree_of(tip) == run.verdict.tree
    return replay.apply(run, entry) if entry and not is_squashed else run


def last_run_tree(repo: Repo, run: Run) -> str:
    """Return the tree of the run's latest commit on HEAD. Any later change is a person's."""
    own = _own_commits(_since_start(repo, run, repo.head), run)
    return own[0][0].tree if own else repo.tree_of(run.tip)  # none is left after a squash merge


def own_branch_for(repo: Repo, name: str) -> str:
    """No ref can lie below another, so a branch called ralph takes the usual place."""
    has_other = refs.target(repo, refs.of_branch(f"ralph+{name}"))
    return (
        f"ralph+{name}" if has_other or refs.target(repo, "refs/heads/ralph") else f"ralph/{name}"
    )


def followed(repo: Repo, run: Run) -> str | None:
    """Return the last commit of the person's branch that the agent's branch has too."""
    return refs.target(repo, FOLLOWED + run.name) if run.arrives else None


def is_held(repo: Repo, run: Run) -> bool:
    """Return whether the agent's branch has rounds that are yet to arrive on the person's."""
    own = run.arrives and refs.target(repo, refs.of_branch(run.own_branch))
    if not own or own == followed(repo, run):
        return False
    return not repo.contains(refs.target(repo, refs.of_branch(run.branch)), own)


def line_of(repo: Repo, run: Run) -> str:
    """Return the branch that has all of a run's rounds."""
    return run.own_branch if repo.branch == run.own_branch or is_held(repo, run) else run.branch


def branch_tip(repo: Repo, run: Run) -> str:
    branch = line_of(repo, run)
    return (branch and refs.target(repo, refs.of_branch(branch))) or run.tip


def is_unmerged(repo: Repo, run: Run) -> bool:
    """Return whether the run's branch has commits that HEAD lacks."""
    tip = refs.target(repo, refs.of_branch(line_of(repo, run)))
    return tip is not None and not has_applied(repo, run, repo.head, tip)


def has_applied(repo: Repo, run: Run, head: str | None, tip: str) -> bool:
    """Return whether a branch has a run's work up to `tip`, as it is or squashed."""
    return repo.contains(head, tip) or last_squashed(repo, run, head) == tip


def last_squashed(repo: Repo, run: Run, head: str | None) -> str:
    """Return the latest commit of the run that a branch has a squash of, or an empty string."""
    found = repo.with_line(head, run.first_start.commit, f"Ralph-Run: {run.name}")
    parsed = filter(None, (parse_trailers(commit.message) for commit in found))
    return next((each.squashes for each in parsed if each.run == run.name and each.squashes), "")


def find_checkout(repo: Repo, run: Run) -> Repo:
    """Return the work tree that has the run's branch. A worktree run's is added again if gone."""
    branch = run.branch
    if repo.branch == branch:
        return repo
    if path := worktrees.paths_by_branch(repo).get(branch):
        return open_repo(path)
    if run.is_worktree_run:
        # Its agent may have left it on another branch.
        added = worktrees.find(worktrees.path_of(repo, run.name))
        added = added or worktrees.add(repo, run.name, branch_tip(repo, run), branch)
        private_inputs.copy_missing(added, run)
        return added
    raise RalphError(
        f"{run.name} ran on {f'the branch {branch}' if branch else 'a detached HEAD'}, "
        "which is not checked out.",
        f"Go there first: git switch {branch or f'--detach {run.tip[:12]}'}",
    )


def plan_edits_subject(run: Run) -> str:
    return f"Changes to the plan before round {run.next_number} of {run.name}"


def _is_agents(repo: Repo, run: Run, commit: Commit) -> bool:
    """A client's agent commits under the user's name, and must not move the baseline that way."""
    if run.arrives and not (commits.is_agent(commit.committer) or is_for_a_run(commit)):
        return not repo.contains(followed(repo, run), commit.id)
    if not run.latest_start.client:
        return commits.is_agent(commit.committer)
    if commit.subject != plan_edits_subject(run):
        return True
    paths = trees.changed_paths(repo, repo.tree_of(commit.first_parent), commit.tree)
    return set(paths) != {run.plan}


def _with_user_commits(repo: Repo, start: str, added: list[Commit], own: tuple[str, ...]) -> str:
    """Return the tree of `start` with the changes of those added commits that are a person's."""
    if added and not own:
        return added[0].tree
    tree = repo.tree_of(start)
    for commit in reversed(added):
        if not (commit.id in own or commit.parents[1:]):
            changes = trees.changes(repo, repo.tree_of(commit.first_parent), commit.tree)
            tree = trees.edit(repo, tree, {change.path: change.new for change in changes})
    return tree


def _sync_entry(repo: Repo, run: Run) -> Sync | None:
    later = _since_start(repo, run, refs.target(repo, refs.of_branch(line_of(repo, run))))
    own = _own_commits(later, run)
    found = {trailers.round: commit.id for commit, trailers in own if trailers.round is not None}
    found |= _reworded_rounds(repo, run, later, found)
    reverts = _git_reverts(later)
    undone = {trailers.reverts for commit, trailers in own if commit.id not in reverts}
    undone |= {number for number, commit in found.items() if commit in reverts}
    jobs = {r.job for r in run.rounds if r.number in undone}
    jobs |= {job.id for job in run.jobs.values() if job.merge in reverts}
    undone |= {round.number for round in run.rounds if round.job and round.job in jobs}
    on_branch = (round.number for round in run.rounds if not round.unmerged)
    dropped = tuple(number for number in on_branch if number not in found or number in undone)
    rewritten = {
        number: commit
        for number, commit in found.items()
        if (number == 0 or run.round(number)) and commit != run.commit_of(number)
    }
    if not (rewritten or run.pending_rollback or set(dropped) != run.dropped):
        return None
    ids = {*found.values(), *(commit.id for commit, _ in own)}
    ids |= {reverts[id] for id in ids & reverts.keys()}
    tree = next((commit.tree for commit in later if commit.id in ids), "")
    return Sync(dropped=dropped, rewritten=rewritten, tree=tree)


def _reworded_rounds(
    repo: Repo, run: Run, later: list[Commit], found: dict[int, str]
) -> dict[int, str]:
    """Find the rounds that an amend has left without trailers. Git copies the note in an amend."""
    missing = (round for round in run.own_rounds if round.number not in found)
    numbers = {repo.commit(round.commit).parents: round.number for round in missing}
    siblings = (c for c in later if c.parents in numbers and not parse_trailers(c.message))
    return {numbers[c.parents]: c.id for c in siblings if notes.read(repo, notes.tip(repo), c.id)}


def _git_reverts(newest_first: list[Commit]) -> dict[str, str]:
    """Return the commits that `git revert` has undone, each with the commit that did so."""
    reverts: dict[str, str] = {}
    for commit in newest_first:
        if commit.id not in reverts:  # reverting a revert brings the change back
            reverts |= dict.fromkeys(_GIT_REVERT.findall(commit.message), commit.id)
    return reverts


def _since_start(repo: Repo, run: Run, tip: str | None) -> list[Commit]:
    return list(repo.walk(tip, *repo.commit(run.first_start.commit).parents))


def _own_commits(candidates: list[Commit], run: Run) -> list[tuple[Commit, Trailers]]:
    parsed = ((commit, parse_trailers(commit.message)) for commit in candidates)
    return [(commit, found) for commit, found in parsed if found and found.run == run.name]
