"""--dry-run: the next prompt and the agent's command line, with nothing run and nothing changed."""

from pathlib import Path

from msgspec import structs

from ralph_git import prompt
from ralph_git.agents.process import Shell
from ralph_git.agents.session import Runner, Task
from ralph_git.gate import judge
from ralph_git.history import feedback, runs
from ralph_git.history.files import OUTPUT, PROMPT, RunFiles
from ralph_git.memory.recall import open_feedback
from ralph_git.start import draft, equip, lineage
from ralph_git.start.request import Project, Request


def preview(project: Project, request: Request) -> tuple[prompt.Prompt, list[str]]:
    repo = project.repo
    name = None if request.worktree or request.clean_slate else lineage.previous_here(project)
    name = runs.choose(repo, request.run).name if request.resume else name
    planned = draft.make(project, request, runs.load(repo, name) if name else None)
    start = planned.start
    verdict = judge.with_plan(start.verdict, start.plan, planned.plan.text, lambda _: None)
    planned = planned._replace(start=structs.replace(start, verdict=verdict))
    run = planned.as_run(draft.wished_name(request))
    files, heard = RunFiles(repo.home, run.name), open_feedback(run, feedback.every(repo))
    composed = prompt.compose(run, heard, files, planned.agent.max_system_bytes)
    shell = Shell(project.directory, equip.sandbox(project, run.settings), "", {})
    given, log = (files.path(run.next_number, kind) for kind in (PROMPT, OUTPUT))
    task = Task(given, log, {}, run.settings.model, dollars_left=run.settings.max_cost or None)
    runner = Runner(planned.agent, run.settings, shell, lambda _: None)
    return composed, runner.agent(task, Path("SCRATCH")).argv()
