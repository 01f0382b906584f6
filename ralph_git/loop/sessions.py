"""Starting an agent session: for a round, or a read-only one for the planner or the reviewer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import structs

from ralph_git.agents.base import Agent, SessionRequest, SessionResult
from ralph_git.git import commits, trees, worktrees
from ralph_git.history.files import MESSAGE, OUTPUT, PROMPT, SYSTEM, RunFiles
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.loop.prompt import Prompt
from ralph_git.model.cancel import Cancelled
from ralph_git.model.run import Run
from ralph_git.text import head_and_tail, join_names, sanitize
from ralph_git.workspace.restore import restore
from ralph_git.workspace.workplace import Workplace
from ralph_git.workspace.workspace import Workspace


@dataclass(frozen=True)
class SessionRunner:
    """Runs one round's sessions, keeps their prompts and logs, and charges them to its budget."""

    agent: Agent
    place: Workplace
    files: RunFiles
    budget: Budget

    @property
    def workspace(self) -> Workspace:
        return self.place.workspace

    def run_round(self, run: Run, prompt: Prompt) -> SessionResult:
        files, number = self.files, run.next_number
        text, system_text = map(self.workspace.shell.relocated, (prompt.text, prompt.system))
        request = self._request(run, "round", number, files.write(number, PROMPT, text))
        system = files.write(number, SYSTEM, system_text) if system_text else None
        variables = {**request.variables, "RALPH_TASK": sanitize(prompt.task)}
        with suppress(Cancelled):  # the session is then stopped too
            if failure := self.place.prepare_session(
                command_runner(run, number, files, self.budget)
            ):
                output = head_and_tail(failure.output, 600)
                self.workspace.warn(f"--setup failed ({failure.error}), for now:\n{output}")
        session = self._run(request._replace(system_prompt=system, variables=variables))
        files.write(number, MESSAGE, session.message)  # for recovery, if the loop dies in a check
        if denied := join_names(session.denied, 3):
            self.workspace.warn(f"the agent's permissions denied it: {denied}")
        return session

    def run_read_only(
        self,
        run: Run,
        role: Literal["checks", "plan", "review"],
        number: int,
        model: str,
        prompt: str,
    ) -> SessionResult:
        """Run a read-only session. Without a sandbox it can still write, so undo its changes."""
        workspace, before = self.workspace, self.workspace.snapshot()
        request = self._request(run, role, number, self.files.write(number, f"{role}.md", prompt))
        session = self._run(request._replace(model=model or request.model, read_only=True))
        if paths := trees.changed_paths(workspace.repo, before, workspace.snapshot()):
            restore(workspace, before, paths, f"files changed during the {role} session")
        if session.failure and session.failure.kind in ("interrupted", "budget"):
            raise Cancelled(session.failure)
        echo = workspace.secrets.redact(prompt)
        return session._replace(message=session.message.replace(echo, ""))

    def _request(self, run: Run, role: str, number: int, prompt: Path) -> SessionRequest:
        variables = {
            "RALPH_RUN": run.name,
            "RALPH_ROUND": str(number),
            "RALPH_ROUND_PROMPT": str(prompt),
            "RALPH_ROLE": role,
        }
        if self.workspace.shell.sandbox.kind != "bwrap":  # there it cannot write to git
            variables |= commits.agent_identity(self.workspace.repo)
        log = self.files.path(number, OUTPUT if role == "round" else f"{role}.log")
        dollars_left = self.budget.dollars_left
        return SessionRequest(prompt, log, variables, run.settings.model, dollars_left=dollars_left)

    def _run(self, request: SessionRequest) -> SessionResult:
        session = self.agent.run(request, self.workspace, self.budget.session_stop_reason)
        worktrees.repair(self.workspace.repo.top)
        self.budget.add(usage := session.usage)
        if request.dollars_left and usage.cost_usd is None and not usage.estimated:
            self.workspace.warn_once("a session's price is unknown, so --max-cost leaves it out")
        return _redacted(session, self.workspace.secrets.redact)


def _redacted(session: SessionResult, redact: Callable[[str], str]) -> SessionResult:
    failure = session.failure
    if failure:
        failure = structs.replace(failure, message=redact(failure.message))
    dangerous = tuple(map(redact, session.dangerous))
    return session._replace(message=redact(session.message), failure=failure, dangerous=dangerous)
