"""Building the round for work that was interrupted before any check."""

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.agents.prices import with_list_price
from ralph_git.events import EventBus
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history import heartbeat
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.loop.round import RoundChanges, assess, read_reply
from ralph_git.model.activity import Activity
from ralph_git.model.journal import KILLED, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.text import join_names


def killed_round(
    repo: Repo, run: Run, changes: RoundChanges, last: Activity, events: EventBus
) -> Round:
    unknown = Usage(price="unknown", estimated=True)
    usage = with_list_price(last.usage) if last.usage.tokens else unknown
    seconds = max(heartbeat.crash_time(repo, run.name) - last.round_started, 0)
    round = unchecked_round(run, RunFiles(repo.home, run.name), changes, KILLED, usage, seconds)
    events.info(f"{run.name} was killed in round {round.number}; {recording(repo, round)}")
    return structs.replace(round, agents=(last.agent,) if last.agent else ())


def unchecked_round(
    run: Run, files: RunFiles, changes: RoundChanges, cause: str, usage: Usage, seconds: float
) -> Round:
    file, failure = files.path(run.next_number, MESSAGE), Failure("interrupted", cause)
    message = file.read_text("utf-8", "replace") if file.exists() else ""
    session = SessionResult(message, usage, failure)
    return assess(run, session, read_reply(run, session, None), changes, failure, usage, seconds)


def recording(repo: Repo, round: Round) -> str:
    paths = trees.changed_paths(repo, round.before, round.tree)
    return f"recording its work: {join_names(paths) or 'no file'}"
