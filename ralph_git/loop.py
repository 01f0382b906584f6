"""The loop: history -> prompt -> agent -> gate -> history -> stop?"""

from ralph_git import steps, stop
from ralph_git.history.footing import Displaced
from ralph_git.job import Job
from ralph_git.rounds import End
from ralph_git.run import Run


def run_loop(job: Job) -> Run:
    end = None
    try:
        while not end:
            end = stop.decide(job.run, job.interrupt.signal) or play_round(job)
    except Displaced:
        end = steps.step_aside(job)
    job.history.record_end(end)
    return job.run


def play_round(job: Job) -> End | None:
    """Ends the run only if the agent never got to work, which costs no round."""
    meter = job.meter()
    prompt = steps.write_prompt(job)
    session = steps.run_agent(job, prompt, meter)
    round = steps.take_in(job.history, session, prompt, job.tell)
    if end := stop.before_any_work(round, job.interrupt.signal):
        return end
    round = steps.run_gate(job, round, meter)
    steps.record(job.history, round, job.tell)
    return None
