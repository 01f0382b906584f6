"""--issue: taking a task's goal and plan from GitHub."""

from contextlib import suppress

from msgspec import structs

from ralph_git.config.load import load_settings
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
from ralph_git.plans.progress import with_progress
from ralph_git.runner.inputs import InputFile
from ralph_git.runner.project import Project
from ralph_git.text import read_text


def with_issue(project: Project, task: Task, events: EventBus) -> Task:
    if not task.issue_number:
        return task
    github = connect(project.repo, events.warn)
    trusts_all = load_settings(project.directory, task.overrides).trust_issue
    issue, goal, plan = read_issue(github, task.issue_number, trusts_all)
    events.info(f"the goal is issue {issue.number} of {issue.repository}: {issue.title}")
    if merged := _merged_pull_request(github, project.repo, issue):
        events.info(f"{merged.html_url} is merged, so no earlier run goes on")
    return structs.replace(
        task, goal=goal, issue=issue, issue_plan=plan, new=task.new or bool(merged)
    )


def issue_plan(project: Project, task: Task, earlier: Run | None) -> InputFile:
    """Return the issue's task list, with the ticks and tasks that earlier runs have added."""
    if not task.issue:
        return InputFile()
    file = project.directory / task.issue.plan_file
    old_issue = earlier.latest_start.goal if earlier and earlier.is_for(task.issue) else ""
    on_disk = read_text(file) if file.exists() else ""
    text = with_progress(task.issue_plan, old_issue, on_disk, file.name)
    return InputFile(text, file, is_rendered=text != on_disk)


def _merged_pull_request(github: GitHub, repo: Repo, issue: Issue) -> PullRequest | None:
    """Find out whether the issue's latest run is merged, which git cannot tell after a squash."""
    if latest := next((run for run in runs.newest_first(repo) if run.is_for(issue)), None):
        tip = span_of(repo, latest).tip
        with suppress(Refused):  # a token may be allowed to read issues alone
            pulls = find_all(github, repo, issue_branch(issue))
            return next((p for p in pulls if p.merged_at and p.pushed_commit == tip), None)
    return None
