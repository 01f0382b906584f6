"""After a crash: finishing what was cut short, and recording the round that was under way."""

from msgspec import structs

from ralph_git import steps
from ralph_git.agents.session import Session
from ralph_git.events import Notice, Tell
from ralph_git.history import live, rollback, runs
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.history.recorder import Recorder, adopt_edited_files
from ralph_git.history.sync import sync
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import End, Fault
from ralph_git.run import Run


def recover(work: WorkTree, name: str, tell: Tell) -> Run:
    """The run, with nothing left half done, and up to date with its branch."""
    adopt_edited_files(work.repo, RunFiles(work.repo.home, name), runs.facts(work.repo, name))
    run = rollback.mend(work, runs.load(work.repo, name))
    if run.end is None:
        history = Recorder(work, run, tell)
        _record_half_done_round(history, tell)
        history.record_end(End(outcome="interrupted", reason="the loop was killed", signal=9))
        run = history.run
    return sync(work.repo, run)


def _record_half_done_round(history: Recorder, tell: Tell) -> None:
    run, pulse = history.run, live.last_pulse(history.repo, history.run.name)
    if pulse and pulse.round == run.next_number:
        message = history.files.path(pulse.round, MESSAGE)
        said = message.read_text("utf-8", "replace") if message.exists() else ""
        session = Session(said, pulse.usage, Fault("interrupted", "the loop was killed"))
        died = live.pulse_file(history.repo, run.name).stat().st_mtime
        round = steps.take_in(history, session, None, tell, _edited_since(history, died))
        if round.changed or round.attempt or round.usage.tokens:
            tell(Notice(f"{run.name} was killed in round {round.number}; recording its work"))
            steps.record(history, structs.replace(round, seconds=max(died - pulse.began, 0)), tell)
            return
    history.catch_up()


def _edited_since(history: Recorder, died: float) -> list[str]:
    """A change to the goal is the agent's if it came before the crash, and else a person's."""
    top = history.repo.top
    return [path for path in history.own_files() if (top / path).stat().st_ctime > died]
