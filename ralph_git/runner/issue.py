"""--issue: taking a task's goal and plan from GitHub."""

from contextlib import suppress
from pathlib import Path

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.github.client import GitHub, Refused, connect
from ralph_git.github.issues import read_issue
from ralph_git.github.pull_requests import PullRequest, find_all
from ralph_git.github.target import issue_branch
from ralph_git.history import runs
from ralph_git.history.span import span_of
from ralph_git.model.run import Run
from ralph_git.model.task import Issue, Task
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import with_progress
from ralph_git.runner.inputs import InputFile
from ralph_git.runner.project import Project
from ralph_git.text import read_text


def with_issue(project: Project, task: Task, events: EventBus) -> Task:
    if not task.issue_number:
        return task
    github = connect(project.repo, events.warn)
    trusts_all = load_settings(project.directory, task.overrides).trust_issue
    issue, goal, body = read_issue(github, task.issue_number, trusts_all)
    events.info(f"the goal is issue {issue.number} of {issue.repository}: {issue.title}")
    task = structs.replace(task, goal=goal, issue=issue, issue_body=body)
    if task.new or not (merged := _merged_pull_request(github, project.repo, issue)):
        return task
    if not task.base:
        _refuse_if_not_pulled(project.repo, merged)
    events.info(f"{merged.html_url} is merged, so the issue's open tasks start afresh")
    return structs.replace(task, new=True)


def issue_plan(project: Project, task: Task) -> InputFile | None:
    """Return the issue's task list, with the ticks and tasks that its earlier runs have added."""
    if not task.issue or "goal.prd" in task.overrides:
        return None
    repo, file = project.repo, project.directory / task.issue.plan_file
    text = f"{task.issue_body}\n"
    has_tasks, on_disk = _has_open_tasks(text, file), read_text(file) if file.exists() else ""
    earlier = None if task.new else _latest_run(repo, task.issue)
    if on_disk and earlier and repo.contains(repo.head, earlier.first_start.commit):
        old = earlier.latest_start.goal
        text = on_disk if old == task.goal else with_progress(text, old, on_disk, file.name)
    if has_tasks or _has_open_tasks(text, file):
        return InputFile(text, file, is_rendered=text != on_disk)
    return None


def _has_open_tasks(text: str, file: Path) -> bool:
    return any(item.is_open for item in parse_plan(text, file.name))


def _latest_run(repo: Repo, issue: Issue) -> Run | None:
    return next((run for run in runs.newest_first(repo) if run.is_for(issue)), None)


def _merged_pull_request(github: GitHub, repo: Repo, issue: Issue) -> PullRequest | None:
    """Find out whether the issue's latest run is merged, which git cannot tell after a squash."""
    if latest := _latest_run(repo, issue):
        tip = span_of(repo, latest).tip
        with suppress(Refused):  # a token may be allowed to read issues alone
            pulls = find_all(github, repo, issue_branch(issue))
            return next((p for p in pulls if p.merged_at and p.pushed_commit == tip), None)
    return None


def _refuse_if_not_pulled(repo: Repo, pull: PullRequest) -> None:
    merge = pull.merge_commit_sha
    if merge and not (repo.has_object(merge) and repo.contains(repo.head, merge)):
        raise RalphError(
            f"{pull.html_url} is merged, and this checkout lacks that.",
            f"Update it from {pull.base.ref} first, or start from here with --new.",
        )
