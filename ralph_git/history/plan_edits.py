"""A person's changes to a run's plan, which the run takes between rounds.

They come from `ralph tasks`, and from the plan's file in the checkout or in the agent's tree.
Each becomes a commit of the person's, so that no round is blamed for it.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, secret_values, trees
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Head, Repo, open_repo
from ralph_git.git.secrets import replace_secrets
from ralph_git.history import private_inputs
from ralph_git.history.branch import branch_tip, is_held, plan_edits_subject
from ralph_git.history.heartbeat import is_running, plan_edits_file, ran_here
from ralph_git.history.trailers import commit_message
from ralph_git.model.run import Run
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import with_progress
from ralph_git.plans.steering import PlanRequest, carry_out
from ralph_git.text import decode, encode_like, read_text, write_atomically
from ralph_git.workspace import checkout
from ralph_git.workspace.head import move_head, retry_after_commits
from ralph_git.workspace.restore import restore
from ralph_git.workspace.workspace import BranchMoved, Workspace, is_in_use


class _Pending(msgspec.Struct, frozen=True):
    requests: tuple[PlanRequest, ...] = ()  # not yet carried out
    source: str | None = None  # the plan in the person's checkout, as the run last saw it


class _Edited(NamedTuple):
    text: str
    source: str | None
    lines: list[str]  # what was taken
    problems: list[str]  # with requests
    unread: str = ""  # why the source cannot be read


def add_requests(repo: Repo, run: Run, requests: list[PlanRequest]) -> None:
    stored = _load(repo, run)
    _save(repo, run, _Pending((*stored.requests, *requests), stored.source))


def forget_requests(repo: Repo, run: Run) -> None:
    _save(repo, run, _Pending(source=_load(repo, run).source))


def follow_source(repo: Repo, run: Run, text: str | None) -> None:
    """From now on, take as an edit what the checkout's plan has beyond this text."""
    _save(repo, run, _Pending(_load(repo, run).requests, text))


def follow_copied_plan(repo: Repo, run: Run) -> None:
    issue = run.first_start.issue
    is_written = run.first_start.planning or (issue and run.plan.endswith(issue.plan_file))
    if run.plan and (repo.home / run.plan).is_file() and not is_written:
        follow_source(repo, run, committed_text(repo, run))


def is_taken(home: Repo, run: Run, path: str) -> bool:
    """Return whether a file of the checkout is the plan, and the run has all of its edits."""
    with suppress(RalphError):
        return (
            path == run.latest_start.plan and read_text(home.top / path) == _load(home, run).source
        )
    return False


def save_if_it_has_secrets(home: Workspace, run: Run) -> None:
    """Save a plan in the checkout before it follows a commit, which has it without those."""
    repo, path = home.repo, run.latest_start.plan
    committed = repo.tree_of(repo.head)
    if not is_taken(repo, run, path):
        return
    data = (repo.top / path).read_bytes()
    if data != trees.read(repo, committed, path) and _without_secrets(home, path, data) != data:
        directory = checkout.save_copies(home, [path])
        home.warn(f"a secret was in the plan: replaced {path}. What it held is in {directory}")


def committed_text(repo: Repo, run: Run) -> str:
    """Return the plan as the run's branch has it. A run that is done no longer follows that."""
    if not run.plan:
        return ""
    if run.has_private_plan:
        return decode(private_inputs.read(repo, run, run.plan), run.plan)
    tip = branch_tip(repo, run)
    is_later = tip != run.tip and not run.done and repo.contains(tip, run.tip)
    return _text_in(repo, repo.tree_of(tip if is_later else run.tip), run.plan)


def upcoming_text(repo: Repo, run: Run) -> str:
    """Return the plan as the next round would get it."""
    if not run.plan or run.done or not ran_here(repo, run.name):
        return committed_text(repo, run)
    file = repo.top / run.plan
    is_at_rest = run.end and not is_running(repo, run.name) and not is_held(repo, run)
    if not (repo.branch == run.branch and file.is_file() and (is_at_rest or run.is_in_checkout)):
        return _with_edits(repo, run, committed_text(repo, run)).text
    text = committed_text(repo, run) if is_running(repo, run.name) else read_text(file)
    return _with_edits(repo, run, text, with_source=not run.arrives).text


def take_edits(workspace: Workspace, run: Run, say: Warn) -> str:
    """Commit what people have changed in the plan. Return why that is unreadable, if it is."""
    try:
        problem = run.plan and retry_after_commits(workspace, lambda: _take(workspace, run, say))
    except BranchMoved:
        return ""  # the next round ends the run for that
    except RalphError as error:
        problem = error.first_line
    if problem:
        workspace.warn_once(f"your edit of the plan is not taken: {problem}")
    return problem


def remove_secrets(workspace: Workspace, run: Run) -> None:
    """Take new secrets out of a committed plan's file. Held back whole, it would lose its ticks."""
    repo = workspace.repo
    if not (run.plan and trees.find(repo, repo.tree_of(repo.head), run.plan)):
        return
    with suppress(OSError):
        data = (repo.top / run.plan).read_bytes()
        if data == trees.read(repo, repo.tree_of(repo.head), run.plan):
            return
        if (cleaned := _without_secrets(workspace, run.plan, data)) != data:
            private_inputs.overwrite(workspace, run.plan, cleaned, "a secret was in the plan")


def carry_ticks_home(home: Repo, run: Run) -> None:
    """Bring the person's own private plan up to date, as no merge does."""
    if not run.has_private_plan:
        return
    file, source, text = home.top / run.plan, _load(home, run).source, committed_text(home, run)
    if text == source or (source is None and not run.arrives):
        return
    if source is not None:
        if not is_taken(home, run, run.plan) and (run.arrives or not file.is_file()):
            return  # the run takes that edit first
        text = merged_text(home, run.plan, source, read_text(file), text)
    checkout.write_ignored(file, encode_like(file.read_bytes() if file.exists() else b"", text))
    follow_source(home, run, text)


def refuse_unreadable_source(repo: Repo, run: Run) -> None:
    if file := _edited_source(repo, run):
        parse_plan(read_text(file), file.name)


def merged_text(repo: Repo, name: str, base: str, persons: str, runs: str) -> str:
    """Merge two versions of a plan. The person's words win, and the run's ticks stay."""
    base_tree, *sides = (
        trees.edit(repo, repo.empty_tree, {"plan": trees.new_file(repo, text.encode())})
        for text in (base, runs, persons)
    )
    with suppress(MergeConflict, RalphError):
        parse_plan(text := _text_in(repo, merge.merge_trees(repo, base_tree, *sides), "plan"), name)
        return text
    by_lines = _text_in(repo, merge.apply_diff(repo, base_tree, *sides), "plan")
    expected = with_progress(persons, base, runs, name)
    with suppress(RalphError):
        # Merged by lines, it also keeps the agent's notes, but may repeat or break a task.
        text = with_progress(by_lines, base, runs, name)
        if _states(text, name) == _states(expected, name):
            return text
    return expected


def _take(workspace: Workspace, run: Run, say: Warn) -> str:
    repo, head = workspace.repo, workspace.repo.read_head()
    if head != Head(run.own_branch, head.commit) or not (repo.top / run.plan).is_file():
        return ""
    if head.commit != run.tip and not repo.contains(head.commit, run.tip):
        return ""
    on_disk, committed = read_text(repo.top / run.plan), committed_text(repo, run)
    is_edited = on_disk not in (committed, _text_in(repo, repo.tree_of(run.tip), run.plan))
    edited = _with_edits(repo, run, on_disk if is_edited else committed)
    if edited.text != committed:
        parse_plan(edited.text, run.plan)
        if run.has_private_plan:
            private_inputs.write_plan(repo, run, edited.text)
        else:
            _commit(workspace.expecting(head), run, on_disk, edited.text)
    _save(repo, run, _Pending(source=edited.source))
    if is_edited:
        say(f"using your edit of {run.plan}")
    for line in edited.lines:
        say(line)
    for problem in edited.problems:
        workspace.warn_once(f"`ralph tasks` changed nothing after all: {problem}")
    return edited.unread


def _commit(workspace: Workspace, run: Run, on_disk: str, text: str) -> None:
    repo, parent = workspace.repo, workspace.repo.head
    files = workspace.snapshot()
    data = trees.read(repo, files, run.plan)
    file = trees.new_file(repo, _without_secrets(workspace, run.plan, encode_like(data, text)))
    tree = workspace.pins.add(lambda: trees.edit(repo, repo.tree_of(parent), {run.plan: file}))
    known = [files] if decode(data, run.plan) == on_disk else []
    restore(workspace, tree, [run.plan], "the plan was edited twice at once", known)
    signer = commits.Signer(repo, workspace.warn_once)
    message = commit_message(plan_edits_subject(run), {"For": run.name})
    commit = workspace.pins.add(lambda: signer.write(tree, [parent], message))
    workspace.index.read(tree)
    move_head(workspace, run.own_branch, parent, commit, "plan")
    workspace.index.discard()


def _without_secrets(workspace: Workspace, path: str, data: bytes) -> bytes:
    committed = workspace.repo.tree_of(workspace.repo.head)
    workspace.hold_back(secret_values.in_text(data.decode(errors="replace")))
    found = workspace.left_out.new_secrets(committed, path, data)
    return os.fsencode(replace_secrets(os.fsdecode(data), found)) if found else data


def _with_edits(repo: Repo, run: Run, text: str, with_source: bool = True) -> _Edited:
    """Add the edits in the person's own checkout, and then carry out the requests."""
    stored = _load(repo, run)
    edited = _Edited(text, stored.source, [], [])
    if with_source and (file := _edited_source(repo, run)):
        try:
            source = read_text(file)
            if _is_committed(repo, run, source):  # it comes with that commit, or else is no edit
                edited = edited._replace(source=source)
            else:
                parse_plan(source, file.name)
                merged = merged_text(repo, run.plan, stored.source or "", source, text)
                edited = _Edited(merged, source, [f"using your edit of {run.plan}"], [])
        except RalphError as error:
            edited = edited._replace(unread=error.first_line)
    for request in stored.requests:
        try:
            text, line = carry_out(request, edited.text, run.plan)
            edited = edited._replace(text=text, lines=[*edited.lines, line])
        except RalphError as error:
            edited.problems.append(error.first_line)
    return edited


def _edited_source(repo: Repo, run: Run) -> Path | None:
    """Return the checkout's plan if it has changed, unless another branch or run has it now."""
    file, source = repo.home / run.latest_start.plan, _load(repo, run).source
    if source is None or run.is_in_checkout or not file.is_file():
        return None
    with suppress(RalphError):
        if read_text(file) == source:
            return None
    home = open_repo(repo.home)
    if run.arrives:
        return file if home.branch == run.branch and not home.operation else None
    return file if home.branch == run.latest_start.target_branch and not is_in_use(home) else None


def _is_committed(repo: Repo, run: Run, text: str) -> bool:
    if not run.arrives or run.has_private_plan:
        return False
    return text == _text_in(repo, repo.tree_of(open_repo(repo.home).head), run.latest_start.plan)


def _states(text: str, name: str) -> list[tuple[str, bool]]:
    return sorted((item.title, item.is_open) for item in parse_plan(text, name))


def _text_in(repo: Repo, tree: str, path: str) -> str:
    return decode(trees.read(repo, tree, path), path)


def _load(repo: Repo, run: Run) -> _Pending:
    with suppress(FileNotFoundError):
        return msgspec.json.decode(plan_edits_file(repo, run.origin).read_bytes(), type=_Pending)
    return _Pending()


def _save(repo: Repo, run: Run, stored: _Pending) -> None:
    if stored != _load(repo, run):
        write_atomically(plan_edits_file(repo, run.origin), msgspec.json.encode(stored))
