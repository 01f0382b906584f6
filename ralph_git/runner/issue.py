"""--issue: taking a task's goal and plan from GitHub."""

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.events import EventBus
from ralph_git.github.client import connect
from ralph_git.github.issues import read_issue
from ralph_git.model.task import Task
from ralph_git.plans import markdown
from ralph_git.plans.plan import parse_plan
from ralph_git.runner.inputs import InputFile
from ralph_git.runner.project import Project
from ralph_git.text import read_text


def with_issue(project: Project, task: Task, events: EventBus) -> Task:
    if not task.issue:
        return task
    trusts_all = load_settings(project.directory, task.overrides).trust_issue
    source, goal, plan = read_issue(connect(project.repo, events.warn), task.issue, trusts_all)
    events.info(f"the goal is issue {source.number} of {source.repository}: {source.title}")
    return structs.replace(task, goal=goal, plan=plan, source=source)


def issue_plan(project: Project, task: Task) -> InputFile:
    """Return the plan that is to be written. One from an earlier run only gains the new tasks."""
    if not (task.source and task.plan):
        return InputFile()
    file = project.directory / task.source.plan_file
    if not file.exists():
        return InputFile(task.plan, file, is_rendered=True)
    text = read_text(file)
    known = parse_plan(text, file.name)
    new = [
        markdown.new_item(item.title, known)
        for item in parse_plan(task.plan, file.name)
        if item.is_open and not any(each.title.startswith(item.title) for each in known)
    ]
    return InputFile(markdown.with_tasks(text, file.name, new) if new else text, file, bool(new))
