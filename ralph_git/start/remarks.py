"""What a run says at its start: what it chose, and what looks like a slip."""

import re
from collections.abc import Iterator

from ralph_git.events import Alert, Event, Notice
from ralph_git.job import Job
from ralph_git.start import equip, inputs
from ralph_git.start.draft import Draft


def remarks(job: Job, planned: Draft) -> Iterator[Event]:
    run, settings, earlier = job.run, planned.settings, planned.earlier
    agent = " ".join(filter(None, (settings.agent or settings.agent_cmd, settings.model)))
    yield Notice(f"{'going on with' if planned.goes_on else 'run'} {run.name}, agent: {agent}")
    if earlier and not planned.goes_on:
        yield Notice(f"inheriting the memory and first tests of {earlier.name} (--new would not)")
    if planned.found_check:
        checks = "; ".join(settings.verify)
        yield Notice(f"no check given, so using: {checks} (--verify or --no-verify overrides)")
    if not (settings.verify or settings.metric):
        yield Alert("no check: the agent's promise alone can end this run, unverified (--verify)")
    yield from _doubts(job, planned)
    yield from equip.remarks(planned.agent, settings, job.agent.shell.sandbox)
    if hooks := job.history.repo.commit_hooks():
        names, example = ", ".join(hook.name for hook in hooks), hooks[0]
        yield Notice(f"commits skip your hooks ({names}); to make one a check: --verify {example}")


def _doubts(job: Job, planned: Draft) -> Iterator[Alert]:
    """What is allowed, but is more likely a slip."""
    directory, start = job.agent.shell.directory, planned.start
    for check in planned.settings.verify:
        if re.search(r"[^|]\| *(tail|head|tee|cat)\b[^|;&]*$", check) and "pipefail" not in check:
            yield Alert(f"`{check}` passes whatever comes before its pipe. Drop the pipe.")
    if planned.found_check and planned.settings.verify == ("cargo test",):
        yield Alert(
            "tests inside src/ are not guarded against edits; --protect or --review-model helps"
        )
    plan = next((name for name in inputs.PLAN_FILES if (directory / name).is_file()), "")
    if plan and not start.plan and not inputs.is_placeholder(directory / plan):
        yield Alert(f"{plan} is not used, since the goal is an argument. To use it: --prd {plan}")
    if re.fullmatch(r"[\w./-]{1,200}\.(md|txt)", start.goal):
        yield Alert(
            f'the goal is the word "{start.goal}". For that file: --prompt-file {start.goal}'
        )
