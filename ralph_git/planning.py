"""`ralph plan`: the planner's session by itself, with no run recorded."""

from contextlib import ExitStack
from pathlib import Path

from ralph_git import config, consult, interrupt
from ralph_git.errors import AgentFailed, Refusal
from ralph_git.events import Audience, Notice, Tell
from ralph_git.gate.commands import Cut
from ralph_git.history import worktree
from ralph_git.report import words
from ralph_git.start import begin, draft, inputs
from ralph_git.start.request import Project, Request
from ralph_git.start.site import Site


def write_plan(project: Project, request: Request, tell: Tell) -> tuple[Path, str]:
    file = project.directory / (config.load(project.directory, request.given).prd or "PRD.md")
    if file.exists() and not inputs.is_placeholder(file):
        raise Refusal(f"{file.name} is there already.", "Move it, or name another: --prd FILE")
    if file.suffix.lower() != ".md":
        raise Refusal("the planner writes Markdown.", "Give --prd a name that ends in .md.")
    site = Site(project, Request(request.goal, request.given | {"goal.prd": ""}, new=True))
    with interrupt.catching() as interrupted, ExitStack() as stack:
        work = stack.enter_context(worktree.claim(project.repo, tell))
        planned = draft.make(project, site.request, None)
        job = begin.job_for(site, planned, work, interrupted, Audience(tell), stack)
        stack.callback(job.history.files.remove)
        meter = job.meter()
        try:
            text = consult.plan(job, meter)
        except Cut as cut:
            raise AgentFailed(f"no plan was written: {cut.fault.words}.") from None
    tell(Notice(f"planned with {words.spent(meter.usage, meter.seconds)}"))
    file.write_text(text, encoding="utf-8")
    return file, text
