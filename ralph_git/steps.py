"""The steps of a round, in their order."""

import signal
from collections.abc import Callable

from msgspec.structs import replace

from ralph_git import consult, stop
from ralph_git.agents.session import Session
from ralph_git.events import Alert, RoundBegan, RoundEnded, Tell
from ralph_git.gate import frozen, originals
from ralph_git.gate.commands import Cut
from ralph_git.gate.judge import Gate
from ralph_git.history import commits, feedback, footing, trees
from ralph_git.history.files import MESSAGE, PROMPT, SYSTEM
from ralph_git.history.recorder import Recorder
from ralph_git.history.worktree import is_gitignore
from ralph_git.job import Job
from ralph_git.memory import signals
from ralph_git.memory.progress import setback
from ralph_git.memory.recall import open_feedback
from ralph_git.memory.reply import read_reply
from ralph_git.meter import Meter
from ralph_git.prompt import Prompt, compose
from ralph_git.rounds import End, Fault, Flag, Reply, Round
from ralph_git.text import listing, one_line


def write_prompt(job: Job) -> Prompt:
    history = job.history
    history.adopt_edits()
    heard = open_feedback(job.run, feedback.every(history.repo))
    prompt = compose(job.run, heard, history.files, job.agent.kind.max_system_bytes)
    for name, text in prompt.attachments.items():
        history.files.attach(name, text)
    job.tell(RoundBegan(job.run, prompt.recall.rounds, prompt.recall.decisions, len(heard)))
    return prompt


def run_agent(job: Job, prompt: Prompt, meter: Meter) -> Session:
    files, number = job.history.files, job.run.next_number
    system = files.write(number, SYSTEM, prompt.system) if prompt.system else None
    session = job.ask(job.role, number, files.write(number, PROMPT, prompt.text), meter, system)
    files.write(number, MESSAGE, session.message)  # should the loop die during the checks
    footing.raise_if_displaced(job.history.repo, job.run)
    if session.denied:
        job.tell(Alert(f"the agent's own settings denied it: {listing(session.denied, 3)}"))
    return session


def take_in(
    history: Recorder,
    session: Session,
    prompt: Prompt | None,
    tell: Tell,
    is_a_persons: Callable[[str], bool] = lambda _path: False,
) -> Round:
    """What the agent said and left behind, with the frozen files put back."""
    run, repo = history.run, history.repo
    before, agent_commits = footing.starting_point(repo, run)
    on_disk = history.work.snapshot(also=history.own_files())
    touched = trees.changed_paths(repo, before, on_disk)
    if any(map(is_gitignore, touched)) and (hidden := history.work.newly_ignored()):
        tell(Alert(f"a .gitignore changed, and git now ignores {listing(hidden)}"))
    left = trees.graft(repo, on_disk, before, filter(is_a_persons, touched))
    restored = frozen.restore(repo, run, before, left)
    round = Round(
        number=run.next_number,
        before=before,
        tree=restored.tree,
        reply=_reply(session, run.settings.completion_promise, prompt, run.start.goal),
        fault=session.fault,
        usage=session.usage,
        flags=_flags(session.fault) | _flag("dangerous", listing(session.dangerous, 3)),
        closing=bool(prompt and prompt.closing),
        agent_commits=agent_commits,
    )
    return _put_back(history, round, restored, tell) if restored.paths else round


def _put_back(history: Recorder, round: Round, restored: frozen.Restoration, tell: Tell) -> Round:
    what = f"round {round.number} as the agent left it"
    saved = history.work.restore(round.before, restored.paths, history.run.name, what)
    yours = f"If the edit was yours, it is saved: git show {saved[:10]}:{restored.paths[0]}"
    steer = 'To steer a run, use: ralph feedback "TEXT"'
    tell(Alert(f"restored {listing(restored.paths)}. {yours}. {steer}"))
    return replace(round, attempt=saved, flags=round.flags | {"tamper": restored.reason})


def run_gate(job: Job, round: Round, meter: Meter) -> Round:
    settings = job.run.settings
    claims_done = settings.no_promise or round.reply.promised
    reviewers = consult.reviewers(job, round, meter)
    gate = Gate(job.run, job.history.work, job.commands(round.number, meter), job.tell, reviewers)
    try:
        if fault := meter.brake_check():
            raise Cut(fault)
        verdict = gate.judge(round.tree, claims_done and round.number >= settings.min_iterations)
        round = replace(round, verdict=verdict)
    except Cut as cut:
        round = replace(round, fault=cut.fault, flags=round.flags | _flags(cut.fault))
    return replace(round, usage=meter.usage, seconds=meter.seconds)


def record(history: Recorder, round: Round, tell: Tell) -> None:
    run = history.run
    lines = trees.count_lines(history.repo, run.first.verdict.tree, round.before, round.tree)
    round = signals.assess(run, _ratchet(history, replace(round, lines=lines)))
    history.record_round(round, is_last=stop.decide(run.after(round)) is not None)
    if round.kept and round.reply.resolved:
        dealt_with = (
            item for item in feedback.every(history.repo) if item.id in round.reply.resolved
        )
        feedback.resolve(history.repo, dealt_with, by=f"round {round.number} of {run.name}")
    tell(RoundEnded(history.run))


def step_aside(job: Job) -> End:
    """A person has switched branch, reset or begun a merge. No file and no ref is moved."""
    work, what = job.history.work, "the files when a person took the checkout"
    saved = commits.save(work.repo, job.run.name, work.snapshot(), what)
    reason = f"the checkout was moved in mid-round; its files are also saved in {saved[:10]}"
    return End(outcome="interrupted", reason=reason, signal=signal.SIGINT)


def _ratchet(history: Recorder, round: Round) -> Round:
    run = history.run
    if not (run.settings.ratchet and round.changed):
        return round
    paths = trees.changed_paths(history.repo, round.before, round.tree)
    reason = setback(run, round.verdict) if round.verdict else "it was never judged"
    if yardstick := set(paths) & originals.metric_scripts(history.repo, run.start, run.settings):
        reason = f"it changed {listing(sorted(yardstick))}, which measures it"
    if not reason:
        return round
    saved = history.work.restore(round.before, paths, run.name, f"round {round.number}'s attempt")
    flags = round.flags | {"discarded": reason}
    return replace(round, attempt=round.attempt or saved, flags=flags)


def _reply(session: Session, promise: str, prompt: Prompt | None, goal: str) -> Reply:
    reply = read_reply(session.message, promise, [goal, prompt.text if prompt else ""])
    was_told = prompt.feedback if prompt else ()
    reply = replace(reply, resolved=tuple(id for id in reply.resolved if id in was_told))
    if not session.fault:
        return replace(reply, summary=reply.summary or "(no summary)")
    summary = reply.summary or one_line(f"({session.fault.kind}: {session.fault.words})", 100)
    return replace(reply, summary=summary, promised=False)


def _flags(fault: Fault | None) -> dict[Flag, str]:
    match fault:
        case Fault(kind="timeout" | "interrupted" as kind):
            return {kind: fault.words}
    return {}


def _flag(flag: Flag, reason: str) -> dict[Flag, str]:
    return {flag: reason} if reason else {}
