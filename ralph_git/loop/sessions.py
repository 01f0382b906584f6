"""Starting an agent session: for a round, a plan, the checks or a review."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import structs

from ralph_git.agents.base import Agent, SessionRequest, SessionResult
from ralph_git.git import commits, trees, worktrees
from ralph_git.history.files import MESSAGE, OUTPUT, PROMPT, SYSTEM, RunFiles
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.loop.prompt import Prompt
from ralph_git.model.cancel import Cancelled
from ralph_git.model.run import Run
from ralph_git.model.session import Role
from ralph_git.sandbox.process import Shell
from ralph_git.text import head_and_tail, join_names, sanitize
from ralph_git.workspace import review_files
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
        if run.review and run.review.findings:
            directory = self.place.checks.review_directory
            review_files.restore(self.workspace.repo, run.review.files, directory)
            variables[review_files.VARIABLE] = str(directory)
        with suppress(Cancelled):  # the session is then stopped too
            if failure := self.place.prepare_session(
                command_runner(run, number, files, self.budget)
            ):
                output = head_and_tail(failure.output, 600)
                self.workspace.warn(f"--setup failed ({failure.error}), for now:\n{output}")
        request = request._replace(system_prompt=system, variables=variables)
        session = self._run(request, self.workspace)
        files.write(number, MESSAGE, session.message)  # for recovery, if the loop dies in a check
        if denied := join_names(session.denied, 3):
            self.workspace.warn(f"the agent's permissions denied it: {denied}")
        return session

    def run_read_only(self, run: Run, role: Role, model: str, prompt: str) -> SessionResult:
        """Run a session before round 1. Without a sandbox it can write, so undo its changes."""
        workspace, before = self.workspace, self.workspace.snapshot()
        session = self._run_aside(self._request_for(run, role, 0, prompt), model, workspace)
        if paths := trees.changed_paths(workspace.repo, before, workspace.snapshot()):
            restore(workspace, before, paths, f"files changed during the {role} session")
        return _unless_stopped(session)

    def run_review(self, run: Run, shell: Shell, prompt: str) -> SessionResult:
        """Run a review with the shell of its own tree."""
        request = self._request_for(run, "review", run.next_number, shell.relocated(prompt))
        workspace = self.workspace.with_shell(shell)
        return _unless_stopped(self._run_aside(request, run.settings.review_model, workspace))

    def _request_for(self, run: Run, role: Role, number: int, prompt: str) -> SessionRequest:
        return self._request(run, role, number, self.files.write(number, f"{role}.md", prompt))

    def _run_aside(
        self, request: SessionRequest, model: str, workspace: Workspace
    ) -> SessionResult:
        """A prompt has the tags of an answer, so an echo of it is dropped."""
        echo = workspace.secrets.redact(request.prompt.read_bytes().decode())
        session = self._run(request._replace(model=model or request.model), workspace)
        return session._replace(message=session.message.replace(echo, ""))

    def _request(self, run: Run, role: Role, number: int, prompt: Path) -> SessionRequest:
        variables = {
            "RALPH_RUN": run.name,
            "RALPH_ROUND": str(number),
            "RALPH_ROUND_PROMPT": str(prompt),
            "RALPH_ROLE": role,
        }
        if self.workspace.shell.sandbox.kind != "bwrap":  # there it cannot write to git
            variables |= commits.agent_identity(self.workspace.repo)
        log = self.files.path(number, OUTPUT if role == "round" else f"{role}.log")
        dollars_left = self.budget.dollars_left(role)
        return SessionRequest(prompt, log, variables, run.settings.model, None, role, dollars_left)

    def _run(self, request: SessionRequest, workspace: Workspace) -> SessionResult:
        should_stop = partial(self.budget.session_stop_reason, request.role)
        session = self.agent.run(request, workspace, should_stop)
        worktrees.repair(self.workspace.repo.top)
        self.budget.add(usage := session.usage)
        if request.dollars_left and usage.cost_usd is None and not usage.estimated:
            self.workspace.warn_once("a session's price is unknown, so --max-cost leaves it out")
        return _redacted(session, self.workspace.secrets.redact)


def _unless_stopped(session: SessionResult) -> SessionResult:
    if session.failure and session.failure.kind in ("interrupted", "budget"):
        raise Cancelled(session.failure)
    return session


def _redacted(session: SessionResult, redact: Callable[[str], str]) -> SessionResult:
    failure = session.failure
    if failure:
        failure = structs.replace(failure, message=redact(failure.message))
    dangerous = tuple(map(redact, session.dangerous))
    return session._replace(message=redact(session.message), failure=failure, dangerous=dangerous)
