"""A person's changes to a run's plan, which the run takes between rounds.

They come from the plan file, from `ralph tasks`, and for a worktree run from the checkout that it
was started in. Each becomes a commit of the person's, so that no round is blamed for it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, secret_values, trees
from ralph_git.git.head import move_head, retry_after_commits
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Head, Repo, open_repo
from ralph_git.git.restore import restore
from ralph_git.git.secrets import replace_secrets
from ralph_git.git.workspace import BranchMoved, Workspace, is_in_use
from ralph_git.history import private_inputs
from ralph_git.history.branch import branch_tip, plan_edits_subject
from ralph_git.history.heartbeat import is_running, plan_edits_file, ran_here
from ralph_git.history.trailers import commit_message
from ralph_git.model.run import Run
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import with_progress
from ralph_git.plans.steering import PlanRequest, carry_out
from ralph_git.text import decode, encode_like, read_text, write_atomically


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


def follow_source(repo: Repo, run: Run) -> None:
    """From now on, take the edits to the plan that a new worktree run has copied."""
    issue = run.first_start.issue
    is_written = run.first_start.planning or (issue and run.plan.endswith(issue.plan_file))
    if run.plan and (repo.home / run.plan).is_file() and not is_written:
        _save(repo, run, _Pending(source=committed_text(repo, run)))


def source_tree(repo: Repo, run: Run, start: str) -> str:
    """Return `start` with the plan on disk here, if the run has taken all of that."""
    path, source = run.latest_start.plan, _load(repo, run).source
    with suppress(OSError, RalphError):
        if decode(data := (repo.top / path).read_bytes(), path) == source:
            return trees.edit(repo, start, {path: trees.new_file(repo, data)})
    return start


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
    is_on_disk = repo.branch == run.branch and file.is_file() and not is_running(repo, run.name)
    return _with_edits(repo, run, read_text(file) if is_on_disk else committed_text(repo, run)).text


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
    file, stored = home.top / run.plan, _load(home, run)
    if run.has_private_plan and stored.source is not None and file.is_file():
        ticked = committed_text(home, run)
        text = merged_text(home, run.plan, stored.source, read_text(file), ticked)
        private_inputs.write(file, encode_like(file.read_bytes(), text))


def refuse_unreadable_source(repo: Repo, run: Run) -> None:
    for file in _source_file(repo, run):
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
    if head != Head(run.branch, head.commit) or not (repo.top / run.plan).is_file():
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
    move_head(workspace, run.branch, parent, commit, "plan")
    workspace.index.discard()


def _without_secrets(workspace: Workspace, path: str, data: bytes) -> bytes:
    committed = workspace.repo.tree_of(workspace.repo.head)
    workspace.hold_back(secret_values.in_text(data.decode(errors="replace")))
    found = workspace.left_out.new_secrets(committed, path, data)
    return os.fsencode(replace_secrets(os.fsdecode(data), found)) if found else data


def _with_edits(repo: Repo, run: Run, text: str) -> _Edited:
    """Add the edits in the person's own checkout, and then carry out the requests."""
    stored = _load(repo, run)
    edited = _Edited(text, stored.source, [], [])
    for file in _source_file(repo, run):
        try:
            if (source := read_text(file)) != stored.source:
                parse_plan(source, file.name)
                merged = merged_text(repo, run.plan, stored.source or "", source, text)
                edited = _Edited(merged, source, [f"using your edit of {file}"], [])
        except RalphError as error:
            edited = edited._replace(unread=error.first_line)
    for request in stored.requests:
        try:
            text, line = carry_out(request, edited.text, run.plan)
            edited = edited._replace(text=text, lines=[*edited.lines, line])
        except RalphError as error:
            edited.problems.append(error.first_line)
    return edited


def _source_file(repo: Repo, run: Run) -> Iterator[Path]:
    """Yield the plan in the person's checkout, unless another branch or another run has that."""
    file = repo.home / run.latest_start.plan
    if _load(repo, run).source is not None and file.is_file():
        home = open_repo(repo.home)
        if home.branch == run.latest_start.target_branch and not is_in_use(home):
            yield file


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
