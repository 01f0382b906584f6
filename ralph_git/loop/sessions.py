"""Starting an agent session: for a round, or a read-only one for the planner or the reviewer."""

from pathlib import Path
from typing import Literal

from ralph_git.agents.base import Agent, SessionRequest, SessionResult
from ralph_git.git import trees
from ralph_git.git.workspace import Workspace
from ralph_git.history.files import MESSAGE, OUTPUT, PROMPT, SYSTEM, RunFiles
from ralph_git.loop.budget import Budget
from ralph_git.loop.prompt import Prompt
from ralph_git.model.cancel import Cancelled
from ralph_git.model.run import Run
from ralph_git.text import join_names


def run_round_session(
    run: Run, prompt: Prompt, files: RunFiles, workspace: Workspace, agent: Agent, budget: Budget
) -> SessionResult:
    number = run.next_number
    prompt_file = files.write(number, PROMPT, prompt.text)
    request = SessionRequest(
        prompt=prompt_file,
        log=files.path(number, OUTPUT),
        variables=_variables(run, "round", number, prompt_file),
        model=run.settings.model,
        system_prompt=files.write(number, SYSTEM, prompt.system) if prompt.system else None,
        dollars_left=budget.dollars_left,
    )
    session = agent.run(request, workspace, budget.stop_session)
    budget.add(session.usage)
    files.write(number, MESSAGE, session.message)  # for recovery, if the loop dies in the checks
    workspace.raise_if_moved()
    if session.denied:
        workspace.warn(f"the agent's own settings denied it: {join_names(session.denied, 3)}")
    return session


def run_read_only_session(
    run: Run,
    role: Literal["plan", "review"],
    prompt: str,
    files: RunFiles,
    workspace: Workspace,
    agent: Agent,
    budget: Budget,
) -> SessionResult:
    """Run a session, and undo anything that it wrote where no sandbox prevented that."""
    settings, before = run.settings, workspace.snapshot()
    number, model = (
        (0, settings.plan_model) if role == "plan" else (run.next_number, settings.review_model)
    )
    prompt_file = files.write(number, f"{role}.md", prompt)
    request = SessionRequest(
        prompt=prompt_file,
        log=files.path(number, f"{role}.log"),
        variables=_variables(run, role, number, prompt_file),
        model=model or settings.model,
        read_only=True,
        dollars_left=budget.dollars_left,
    )
    session = agent.run(request, workspace, budget.stop_session)
    budget.add(session.usage)
    if paths := trees.changed_paths(workspace.repo, before, workspace.snapshot()):
        saved = workspace.restore(before, paths, f"what the {role} session changed")
        workspace.warn(f"the {role} session changed files: undone, and saved in {saved[:10]}")
    if session.failure and session.failure.kind in ("interrupted", "budget"):
        raise Cancelled(session.failure)
    return session


def _variables(run: Run, role: str, number: int, prompt_file: Path) -> dict[str, str]:
    return {
        "RALPH_RUN": run.name,
        "RALPH_ROUND": str(number),
        "RALPH_ROUND_PROMPT": str(prompt_file),
        "RALPH_ROLE": role,
    }
