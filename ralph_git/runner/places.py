"""Making a run's places ready: the agent's tree with its first files, and the rest."""

import posixpath
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import commits, disk, excludes, refs, secret_values, trees, worktrees
from ralph_git.git.repo import Repo
from ralph_git.history import plan_edits, private_inputs, runs
from ralph_git.history.arrival import Arrival, drop_own_branch, is_rewritten, set_followed
from ralph_git.history.branch import branch_tip, followed, is_held
from ralph_git.history.files import RunFiles
from ralph_git.history.outgoing import given_to
from ralph_git.model.run import Run
from ralph_git.model.verdict import LocalFiles
from ralph_git.runner import inputs, work_trees
from ralph_git.runner.resume import Resume
from ralph_git.runner.sandboxing import removing_mount_points
from ralph_git.runner.start import PendingRun
from ralph_git.text import is_listed, join_names, plural
from ralph_git.workspace import checkout, lending, removal
from ralph_git.workspace.dependencies import is_dependency
from ralph_git.workspace.site import Site
from ralph_git.workspace.work_tree import tear_down
from ralph_git.workspace.workplace import Workplace, open_workplace
from ralph_git.workspace.workspace import Workspace, open_workspace

Confirm = Callable[[str], bool]  # asks the user a yes-or-no question

_MAX_LISTED = 200  # paths in one ignored directory; a larger one is listed as a whole
_MAX_SAVED = 50_000_000  # bytes of ignored files that are saved before an agent works beside them
_MAX_WALKED = 5000  # paths in one ignored directory, for that


class Places(NamedTuple):
    workplace: Workplace
    arrival: Arrival | None  # set if the rounds are to arrive on the person's branch
    local: LocalFiles


@contextmanager
def open_places(
    site: Site, source: Workspace, pending: PendingRun, confirm: Confirm | None
) -> Iterator[Places]:
    """`source` has the goal: it is the checkout, or the tree of a worktree run."""
    run, home = pending.run, site.checkout
    site, local = _with_ignored_files(site, pending)
    source = source.for_run(run.name, local)
    source.hold_back([*given_to(run), *secret_values.in_text(pending.plan.text)])
    with ExitStack() as stack:
        stack.enter_context(_cleaning_up(site, run))
        workspace, arrival = source, None
        if run.arrives:
            known = _add_own_tree(source, pending, confirm)
            repo = worktrees.find(work_trees.own_tree(home, run))
            assert repo
            opened = stack.enter_context(open_workspace(repo, source.warn, secrets=source.secrets))
            workspace = opened.for_run(run.name, local)
            workspace.hold_back(source.left_out.given)
            arrival = Arrival(source, workspace, site.events, known)
        elif not source.repo.is_added_by_ralph:
            _save_ignored_files(site, source)
            stack.enter_context(removing_mount_points(home.top, site.directory, run.settings))
        logs, is_resumed = (
            RunFiles(home.top, run.name).service_log,
            isinstance(pending.mode, Resume),
        )
        place = stack.enter_context(open_workplace(site, workspace, run.name, logs, is_resumed))
        if not run.arrives:
            _accept_uncommitted(place.workspace, pending, confirm)
        _announce_lent(site, place)
        yield Places(place, arrival, local)


def take_over(place: Workplace, run: Run, earlier: Run) -> None:
    """Go on where an unfinished run has stopped: with its rounds, and its files that none has."""
    repo, link = place.workspace.repo, work_trees.last_files(place.workspace.repo, earlier)
    if not (place.tree and repo.contains(run.tip, earlier.tip)):
        return
    if earlier.name != run.name:
        drop_own_branch(place.tree.site.checkout, earlier, even_if_held=True)
    if not link.is_dir() or earlier.dropped:
        return
    changed = set(trees.changed_paths(repo, repo.tree_of(earlier.tip), repo.tree_of(run.tip)))
    directory, ledger, top = link.resolve(), place.tree.ledger, place.tree.files
    for name in sorted(file.name for file in directory.iterdir()):
        for path, status in disk.walk(directory, name, lambda path: path.endswith("/.git")):
            is_persons = path in changed or path in ledger.stamps
            if disk.is_file_or_link(status) and not is_persons and lending.make_parents(top, path):
                disk.remove(top / path)
                shutil.move(directory / path, top / path)
    link.unlink()


@contextmanager
def _cleaning_up(site: Site, run: Run) -> Iterator[None]:
    """Afterwards remove the run's trees. If it has failed in mid-round, they are for a recovery."""
    home, tear = site.checkout, partial(tear_down, site)
    journal = refs.target(home, runs.PREFIX + run.name)
    try:
        yield
    finally:
        if refs.target(home, runs.PREFIX + run.name) == journal:  # no agent has worked
            own = [work_trees.own_tree(home, run)] if run.arrives else []
            for path in (*work_trees.other_trees(home, run.name), *own):
                removal.remove_tree(home, path, tear)
            drop_own_branch(home, run, even_if_held=not journal)
        elif (recorded := runs.load_without_notes(home, run.name)).end:
            work_trees.close_run(home, recorded, tear, site.events.warn)


def _add_own_tree(source: Workspace, pending: PendingRun, confirm: Confirm | None) -> list[str]:
    """Add the agent's tree with the checkout's files. Return the trees of what is uncommitted."""
    home, run, earlier = source.repo, pending.run, pending.mode.run
    is_resumed = isinstance(pending.mode, Resume)
    if earlier and is_held(home, earlier):
        if is_resumed or (earlier.branch == run.branch and not is_rewritten(home, earlier)):
            set_followed(home, run.name, followed(home, earlier))
            repo = worktrees.add(home, run.name, branch_tip(home, earlier), run.own_branch)
            private_inputs.copy_missing(repo, earlier)
            return []
        source.warn(f"the rounds of {earlier.name} that never arrived stay on {earlier.own_branch}")
    head = home.head
    staged, tree = _accept_uncommitted(source, pending, confirm)
    set_followed(home, run.name, head)
    repo = _add_at(source, run, head)
    if tree != home.tree_of(head):
        worktrees.reset_files(repo, tree)
    for path in private_inputs.find(source, tree, run.gate_spec.input_files):
        (repo.top / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(home.top / path, repo.top / path)
    _save_staged(source, home.tree_of(head), staged, tree)
    is_written = pending.plan.is_rendered or not run.plan
    plan_edits.follow_source(home, run, None if is_written else pending.plan.text)
    return [tree, staged]


def _add_at(source: Workspace, run: Run, head: str | None) -> Repo:
    home = source.repo
    if head:
        return worktrees.add(home, run.name, head, run.own_branch)
    # Git adds no work tree for a branch that has no commit.
    empty = source.pins.add(lambda: commits.write(home, home.empty_tree, [], "ralph: empty\n"))
    repo = worktrees.add(home, run.name, empty)
    refs.point_head(repo, run.own_branch, "")
    return repo


def _accept_uncommitted(
    workspace: Workspace, pending: PendingRun, confirm: Confirm | None
) -> tuple[str, str]:
    """Return what is staged, and the files. Changes to more than the inputs need consent."""
    repo, spec = workspace.repo, pending.run.gate_spec
    workspace.index.discard()
    workspace.index.refresh()
    committed, staged = repo.tree_of(repo.head), workspace.staged_tree()
    tree = workspace.snapshot()
    default_names = (".gitignore", "PROMPT.md", *inputs.PLAN_FILES)
    allowed = {*spec.input_files, ".gitignore"}
    allowed.update(posixpath.join(spec.directory, name) for name in default_names)
    changed = {
        path for each in (staged, tree) for path in trees.changed_paths(repo, committed, each)
    }
    dirty = sorted(changed - allowed)
    if not dirty or not repo.head or pending.allow_dirty:
        return staged, tree
    problem = f"there are uncommitted changes: {join_names(dirty)}."
    if confirm and confirm(f"{problem} Commit them before the agent begins?"):
        return staged, tree
    if isinstance(pending.mode, Resume) and pending.mode.run.arrives and pending.run.arrives:
        workspace.warn(f"{problem} They stay yours, and the run does not see them.")

        def without_them(files: str) -> str:
            return workspace.pins.add(partial(trees.copy_paths, repo, files, committed, dirty))

        return without_them(staged), without_them(tree)
    hint = "Commit them, use `git stash -u`, or let the run commit them with --allow-dirty."
    elsewhere = "" if pending.run.rounds else " To start without them: --worktree"
    raise RalphError(problem, hint + elsewhere)


def _save_staged(source: Workspace, committed: str, staged: str, tree: str) -> None:
    """Save what only the index has, since that is about to follow the start's commit."""
    versions = (trees.changed_paths(source.repo, each, staged) for each in (committed, tree))
    if paths := sorted(set.intersection(*map(set, versions))):
        commit = source.save(staged, "what was staged")
        source.warn(f"what was staged of {join_names(paths)} is saved: git show {commit[:10]}")


def _with_ignored_files(site: Site, pending: PendingRun) -> tuple[Site, LocalFiles]:
    """List the person's ignored files. Those that an agent wrote in the checkout are none."""
    top, earlier = site.checkout.top, pending.mode.run
    old = earlier.local_files if earlier else LocalFiles()
    roots = [path for path in site.ignored if not path.startswith(".ralph/")]
    if earlier and earlier.is_in_checkout and pending.run.is_in_checkout:
        new = (p for p in roots if not (is_listed(p, old.ignored) or is_dependency(top, p)))
        return replace(site, not_lent=frozenset(new)), old
    listed = set(old.ignored)
    for root in roots:
        found = [path for path, _ in islice(disk.walk(top, root), _MAX_LISTED + 1)]
        listed.update([f"{root}/"] if found[_MAX_LISTED:] or is_dependency(top, root) else found)
    # A journal is JSON, which cannot hold a name that is not UTF-8.
    ignored = (path for path in listed if path.isprintable() and not excludes.is_cache(path))
    return site, LocalFiles(tuple(sorted(ignored)), old.written_by_checks)


def _save_ignored_files(site: Site, source: Workspace) -> None:
    """An agent in the checkout can delete or overwrite these, and git has no copy."""
    top, sandbox = source.repo.top, site.shell.sandbox

    def is_safe(path: str) -> bool:
        is_rebuilt = excludes.is_never_committed(path) or is_dependency(top, path)
        is_rebuilt = is_rebuilt or (excludes.is_built_code(path) and (top / path).is_dir())
        return is_rebuilt or sandbox.protects(top / path, site.shell.directory)

    roots = (root for root in site.ignored if root not in site.not_lent)
    found = (each for root in roots for each in islice(disk.walk(top, root, is_safe), _MAX_WALKED))
    sizes = sorted((status.st_size, path) for path, status in found if disk.is_file_or_link(status))
    totals = accumulate(size for size, _ in sizes)
    if small := [
        path for (_, path), total in zip(sizes, totals, strict=True) if total <= _MAX_SAVED
    ]:
        directory = checkout.save_copies(source, small)
        site.events.info(f"saved a copy of {plural(len(small), 'ignored file')} in {directory}")


def _announce_lent(site: Site, place: Workplace) -> None:
    lent, top = site.to_lend, site.checkout.top  # listed now, before an agent can add to them
    if not place.tree:
        return
    if names := join_names(p for p in lent if not (top / p).is_dir() or any((top / p).iterdir())):
        site.events.info(f"lent from your checkout: {names}")
    env_file = posixpath.join(site.directory, ".env")
    if not site.lends_all and (top / env_file).is_file() and env_file not in lent:
        site.events.info("a clean slate lacks your .env; if the checks need it: --copy .env")
