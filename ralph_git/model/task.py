"""A request for a run."""

from typing import Any

from ralph_git.model.record import Record


class Issue(Record, frozen=True):
    """The issue that a goal was taken from."""

    repository: str  # OWNER/NAME
    number: int
    title: str = ""

    @property
    def plan_file(self) -> str:
        return f"issue-{self.number}.md"  # not PRD.md, over which two pull requests would conflict


class Task(Record, frozen=True, kw_only=True):
    """Plain data, which can be sent to another process. Most fields are flags of `ralph run`."""

    directory: str  # the project's, where the agent and the checks run
    goal: str | None = None  # None to read it from the project's goal file
    issue_number: int = 0  # of the issue to read the goal from
    issue: Issue | None = None  # that issue, once it is read
    issue_body: str = ""  # its description, whose task list is the plan
    overrides: dict[str, Any] = {}  # parsed settings by config key; they win over the config file
    name: str = ""
    base: str = ""  # the revision that a new work tree starts from
    worktree: bool = False
    clean_slate: bool = False
    new: bool = False
    resume: bool = False
    run: str | None = None  # the run to resume; None for the latest
    allow_dirty: bool = False
    skip_if_green: bool = False
    client: str = ""  # the agent CLI whose own session plays the rounds, for /ralph:loop
    agent_env: dict[str, str] = {}  # more variables for the agent's sessions
