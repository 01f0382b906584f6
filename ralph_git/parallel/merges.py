"""The merge commits between a job's branch and the run's. Nothing here touches a work tree."""

from collections.abc import Callable

from ralph_git.errors import RalphError
from ralph_git.git import commits, merge, trees
from ralph_git.git.repo import Repo
from ralph_git.history import plan_edits
from ralph_git.history.outgoing import Cleaner
from ralph_git.history.trailers import commit_message, subject_text
from ralph_git.model.journal import Job, TaskName
from ralph_git.model.run import Run
from ralph_git.parallel.merge_queue import Candidate
from ralph_git.plans.plan import count_items, format_of, parse_plan
from ralph_git.plans.progress import with_added_tasks
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import decode, encode_like, join_names
from ralph_git.workspace.workspace import Workspace


class Merger:
    def __init__(self, workspace: Workspace) -> None:
        self._secrets = workspace.secrets
        self._repo, self._pin = workspace.repo, workspace.pins.add
        self._signer = commits.Signer(workspace.repo, workspace.warn)

    def candidate(self, run: Run, job: Job, parent: str) -> Candidate:
        """Merge a finished job onto a commit, with its task ticked."""
        if paths := tuple(self.unresolved(job)):
            problem = f"conflict markers are left in {join_names(paths)}"
            return Candidate(job.id, parent, problem=problem, conflicts=paths)
        tree, paths = self._merged_tree(run, job, parent)
        if paths:
            problem = f"it conflicts in {join_names(paths)}"
            return Candidate(job.id, parent, problem=problem, conflicts=paths)
        if task := job.task:
            tree = self._with_plan(run, tree, lambda text: _ticked(text, run.plan, task))
        title = self._title(run, job)
        subject = f"Merge task: {title}" if job.task else f"Merge {title}"
        items = parse_plan(_text(self._repo, tree, run.plan), run.plan) if run.plan else ()
        tasks = count_items(items) if items else ""
        message = commit_message(subject, {"Run": run.name, "Job": job.id, "Tasks": tasks})
        return Candidate(job.id, parent, self._commit(tree, [parent, job.tip], message))

    def unresolved(self, job: Job) -> list[str]:
        """List the files that still have the conflict markers which a job was to resolve."""

        def has_markers(tree: str, path: str) -> bool:
            return merge.has_markers(trees.read(self._repo, tree, path))

        base = job.base_verdict.tree
        paths = trees.changed_paths(self._repo, base, job.tree) if job.tree_before_merge else []
        return [
            path for path in paths if has_markers(job.tree, path) and not has_markers(base, path)
        ]

    def with_new_base(self, run: Run, job: Job) -> tuple[str, tuple[str, ...]]:
        """Merge the run's tip into a job. Return the commit, and the files left to resolve."""
        tree, conflicts = self._merged_tree(run, job, run.tip)
        subject = f"Merge {run.tip[:7]} into: {self._title(run, job)}"
        body = f"Conflicts, for its next round: {join_names(conflicts, 50)}" if conflicts else ""
        message = commit_message(subject, {"Run": run.name, "Job": job.id}, body)
        return self._commit(tree, [job.tip, run.tip], message), conflicts

    def _title(self, run: Run, job: Job) -> str:
        return subject_text(run, Cleaner(self._repo, run, self._secrets), job.title)

    def _merged_tree(self, run: Run, job: Job, other: str) -> tuple[str, tuple[str, ...]]:
        """Merge the plan by its tasks. Of a task's edits to it, only new tasks count."""
        repo, plan, conflicts = self._repo, run.plan, list[str]()
        base, ours = repo.tree_of(job.base), repo.tree_of(other)
        by_tasks = plan and (job.task or plan in trees.changed_paths(repo, base, ours))

        def write() -> str:
            nonlocal conflicts
            theirs = trees.copy_paths(repo, job.tree, base, [plan]) if by_tasks else job.tree
            tree, conflicts = merge.merge_with_markers(repo, base, ours, theirs)
            return tree

        def merged_plan(text: str) -> str:
            before, after = (_text(repo, tree, plan) for tree in (base, job.tree))
            if job.task:
                return with_added_tasks(text, before, after, plan)
            return plan_edits.merged_text(repo, plan, before, text, after or before)

        tree = self._pin(write)
        return self._with_plan(run, tree, merged_plan) if by_tasks else tree, tuple(conflicts)

    def _with_plan(self, run: Run, tree: str, edit: Callable[[str], str]) -> str:
        repo, data = self._repo, trees.read(self._repo, tree, run.plan)
        if (text := edit(old := decode(data, run.plan))) == old:
            return tree
        data = encode_like(data, text)
        return self._pin(lambda: trees.edit(repo, tree, {run.plan: trees.new_file(repo, data)}))

    def _commit(self, tree: str, parents: list[str], message: str) -> str:
        return self._pin(lambda: self._signer.write(tree, parents, message))


def _ticked(text: str, name: str, task: TaskName) -> str:
    """Tick a task. Raises RalphError if it stays open, since it would be worked on again."""
    plan_format, queue = format_of(name), TaskQueue(parse_plan(text, name))
    if (position := queue.open_tasks.get(task)) is not None:
        item = queue.items[position]
        text = plan_format.with_states(text, name, {item: plan_format.ticked(item)})
    if task in TaskQueue(parse_plan(text, name)).open_tasks:
        raise RalphError(
            f"the task cannot be ticked in {name}.", "Tick it by hand, and merge its branch."
        )
    return text


def _text(repo: Repo, tree: str, path: str) -> str:
    try:
        return decode(trees.read(repo, tree, path), path)
    except RalphError:  # an agent has broken its copy
        return ""
