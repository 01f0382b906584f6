"""After a crash: finishing what was cut short, and recording the round that was under way.

What changed before the loop died is the agent's. What changed later is a person's, and stays so.
"""

import time
from collections.abc import Callable

from msgspec import structs

from ralph_git import steps
from ralph_git.agents.session import Session
from ralph_git.events import Notice, Tell
from ralph_git.history import edits, footing, live, rollback, runs, trees
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.history.recorder import Recorder
from ralph_git.history.sync import sync
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import End, Fault, Usage
from ralph_git.run import Run
from ralph_git.text import listing

KILLED = "the loop was killed"
_AFTERLIFE = 5.0  # seconds in which the agent may still have written, after the last sign of life


def recover(work: WorkTree, name: str, tell: Tell) -> Run:
    """The run, with nothing left half done, and up to date with its branch."""
    repo, now = work.repo, time.time()
    edits.adopt(repo, RunFiles(repo.home, name), runs.facts(repo, name))
    run = rollback.mend(work, runs.load(repo, name))
    if run.end is None:
        history, died = Recorder(work, run, tell), live.time_of_death(repo, name)
        is_as_left = died and not footing.moved_since(repo, run, died)
        if is_as_left and not _record_half_done_round(history, died, now, tell):
            history.catch_up()
        history.record_end(End(outcome="interrupted", reason=KILLED, signal=9))
        run = history.run
    return sync(repo, run)


def _record_half_done_round(history: Recorder, died: float, now: float, tell: Tell) -> bool:
    run, pulse = history.run, live.last_pulse(history.repo, history.run.name)
    if not pulse or pulse.round != run.next_number:
        return False
    message = history.files.path(pulse.round, MESSAGE)
    said = message.read_text("utf-8", "replace") if message.exists() else ""
    usage = pulse.usage if pulse.usage.tokens else Usage(price="unknown", estimated=True)
    session = Session(said, usage, Fault("interrupted", KILLED))
    round = steps.take_in(history, session, None, tell, _edited_by_hand(history, died, now))
    if not (round.changed or round.attempt or round.usage.tokens):
        return False
    paths = listing(trees.changed_paths(history.repo, round.before, round.tree)) or "no file"
    tell(Notice(f"{run.name} was killed in round {round.number}; recording its work: {paths}"))
    steps.record(history, structs.replace(round, seconds=max(died - pulse.began, 0)), tell)
    return True


def _edited_by_hand(history: Recorder, died: float, now: float) -> Callable[[str], bool]:
    own = history.own_files()  # people edit these the moment that they have killed a run

    def is_theirs(path: str) -> bool:
        file, since = history.repo.top / path, died + (0 if path in own else _AFTERLIFE)
        return file.is_file() and since < file.stat().st_mtime < now

    return is_theirs
