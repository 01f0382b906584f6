"""The planning session, for --plan-model and `ralph plan`."""

from ralph_git import templates
from ralph_git.errors import AgentError
from ralph_git.loop.reply import last_tag
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.run import Run
from ralph_git.plans.plan import parse_plan
from ralph_git.text import one_line


def ask_for_plan(run: Run, sessions: SessionRunner) -> str:
    """Return a plan for the run's goal, as Markdown."""
    prompt = templates.render("plan.md.j2", goal=run.latest_start.goal, checks=run.settings.verify)
    session = sessions.run_read_only(run, "plan", run.settings.plan_model, prompt)
    if failure := session.failure:
        raise AgentError(f"the planner failed: {failure.message}", failure.hint or "Try again.")
    text = last_tag(session.message, "plan") or session.message
    if all(item.done for item in parse_plan(text, "PRD.md")):
        raise AgentError(
            f"the planner gave no open tasks. It said: {one_line(session.message)}",
            "Try another --plan-model, or write PRD.md yourself.",
        )
    return text.strip() + "\n"
