"""A goal, config or plan that no commit may have, since git ignores it or it holds a secret.

A copy under .git/ralph/ does for such a file what the last commit does for any other: tampering is
judged and undone by it. Beside it are the plan before and after each round, for a rollback.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ralph_git.errors import RalphError
from ralph_git.git import excludes, saved, trees
from ralph_git.git.repo import Repo
from ralph_git.model.journal import Round
from ralph_git.model.run import Run
from ralph_git.plans.progress import fair_part, unfair_edit_reason, with_progress
from ralph_git.text import decode, encode_like, join_names, write_private
from ralph_git.workspace.workspace import Workspace


class _PlanEdit(msgspec.Struct):
    before: str
    after: str
    is_undone: bool = False


def find(workspace: Workspace, tree: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Return those of these files that a snapshot has left out, or whose edits it held back."""
    repo, held = workspace.repo, workspace.held_back()
    on_disk = (path for path in paths if (repo.top / path).is_file())
    return tuple(path for path in on_disk if path in held or not trees.find(repo, tree, path))


def ignored_at_home(repo: Repo, paths: Iterable[str]) -> list[str]:
    """A new work tree lacks the ignore rules that the person has not committed."""
    committed = repo.tree_of(repo.head)
    new = (path for path in paths if not trees.find(repo, committed, path))
    return [path for path in new if excludes.is_ignored(repo.home, path)]


def keep(repo: Repo, run: Run) -> None:
    for path in run.latest_start.private:
        write_private(_copy(repo, run, path), _read(repo.top / path))


def read(repo: Repo, run: Run, path: str) -> bytes:
    return _read(_copy(repo, run, path))


def write_plan(repo: Repo, run: Run, text: str) -> None:
    data = encode_like(read(repo, run, run.plan), text)
    write_private(repo.top / run.plan, data)
    write_private(_copy(repo, run, run.plan), data)


def copy_missing(repo: Repo, run: Run) -> None:
    """Give a new work tree the files that its branch cannot bring."""
    for path in run.latest_start.private:
        if not (repo.top / path).exists() and _copy(repo, run, path).exists():
            write_private(repo.top / path, read(repo, run, path))


def undo_tampering(workspace: Workspace, run: Run) -> str:
    """Restore what the agent may not change. Return why, if there was any."""
    repo, reasons = workspace.repo, []
    for path in run.latest_start.private:
        old, new = read(repo, run, path), _read(repo.top / path)
        if old == new or not _copy(repo, run, path).exists():
            continue
        reason, fair = f"{path} may not change", old
        if path == run.plan:
            reason, fair = _judge_plan(path, old, new)
        if reason:
            reasons.append(reason)
            overwrite(workspace, path, fair, reason)
    if run.has_private_plan:  # what changes from here on, as the checks run, is a person's edit
        write_private(_plan_after_round(repo, run), _read(repo.top / run.plan))
    return "; ".join(reasons)


def overwrite(workspace: Workspace, path: str, data: bytes, why: str) -> None:
    """Replace a file that git has no copy of, after saving it."""
    file = workspace.repo.top / path
    mode = file.stat().st_mode if file.exists() else 0o600
    if file.exists():
        place = saved.save_files(workspace.repo, workspace.owner, {path: file})
        workspace.warn(f"{why}: replaced {join_names([path])}. What it held is in {place}")
    write_private(file, data)
    file.chmod(mode)


def record_plan(repo: Repo, run: Run, round: Round) -> None:
    """Take what a round has done to the plan. If it is discarded, undo that and no later edit."""
    if not run.has_private_plan:
        return
    old, new = read(repo, run, run.plan), _read(_plan_after_round(repo, run))
    if old == new:
        return
    with suppress(RalphError):  # a person has left it unreadable, which the next start refuses
        before, after = decode(old, run.plan), decode(new, run.plan)
        if round.kept:
            write_private(
                _edit_file(repo, run, round), msgspec.json.encode(_PlanEdit(before, after))
            )
            write_private(_copy(repo, run, run.plan), new)
            return
        now = decode(_read(repo.top / run.plan), run.plan)
        text = before if now == after else with_progress(now, after, before, run.plan)
        write_private(repo.top / run.plan, encode_like(old, text))


def follow_rollbacks(repo: Repo, run: Run) -> None:
    """Open the tasks that dropped rounds had ticked, and tick those of rounds that are back."""
    if not (run.has_private_plan and (repo.top / run.plan).is_file()):
        return
    for round in run.rounds:
        if not (file := _edit_file(repo, run, round)).exists():
            continue
        edit = msgspec.json.decode(file.read_bytes(), type=_PlanEdit)
        if edit.is_undone == round.dropped:
            continue
        old, new = (edit.after, edit.before) if round.dropped else (edit.before, edit.after)
        text = decode(_read(repo.top / run.plan), run.plan)
        write_plan(repo, run, with_progress(text, old, new, run.plan))
        write_private(file, msgspec.json.encode(_PlanEdit(edit.before, edit.after, round.dropped)))


def _judge_plan(path: str, old: bytes, new: bytes) -> tuple[str, bytes]:
    """Return why an edit of the plan is not allowed, if it is not, and what to keep of it."""
    try:
        before, after = decode(old, path), decode(new, path)
    except RalphError as error:
        return f"in {path}, it was left unreadable: {error.first_line}", old
    if not (reason := unfair_edit_reason(before, after, path)):
        return "", new
    return f"in {path}, {reason}", encode_like(old, fair_part(before, after, path))


def directory(repo: Repo, run: Run) -> Path:
    return repo.common_dir / "ralph" / "private" / run.name


def _copy(repo: Repo, run: Run, path: str) -> Path:
    return directory(repo, run) / "files" / path


def _plan_after_round(repo: Repo, run: Run) -> Path:
    return directory(repo, run) / "plan-after-round"


def _edit_file(repo: Repo, run: Run, round: Round) -> Path:
    return directory(repo, run) / f"round-{round.number}.json"


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
