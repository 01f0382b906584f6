"""Making a linked work tree fit for the checks: it has none of the files that git ignores."""

import re
import shlex
from pathlib import Path

from ralph_git.errors import Refusal
from ralph_git.events import Notice
from ralph_git.history import trees
from ralph_git.job import Job
from ralph_git.text import head_and_tail

_SEARCH_PATH = "import sys; print(*sys.path, sep=chr(10))"
_CURE = (
    "Give the work tree an environment of its own, and use that in the check: --setup "
    "'python3 -m venv .venv && .venv/bin/pip install -e . pytest' --verify '.venv/bin/pytest'"
)


def set_up(job: Job) -> None:
    if command := job.run.settings.setup:
        job.tell(Notice(f"setting up: {command}"))
        work = job.history.work
        tree = work.snapshot(also=job.history.own_files())
        ran = job.commands(0, job.meter()).run(command, network=True)
        if ran.trouble:
            raise Refusal(f"--setup failed ({ran.trouble}):", head_and_tail(ran.output, 2000))
        if paths := trees.changed_paths(work.repo, tree, work.sweep()):  # no part of the run
            work.restore(tree, paths, job.run.name, "the files as --setup left them")


def refuse_if_checks_see_the_checkout(job: Job) -> None:
    """After `pip install -e`, Python imports the user's checkout, and would test the wrong code."""
    home, settings = job.history.repo.home, job.run.settings
    for python in {_python(command) for command in (*settings.verify, settings.metric)} - {""}:
        probe = f"{python} -c {shlex.quote(_SEARCH_PATH)}"
        places = map(Path, job.commands(0, job.meter()).run(probe).printed.splitlines())
        if culprit := next(filter(None, (_leads_to(place, home) for place in places)), None):
            raise Refusal(
                f"the checks would import your own checkout, not the run's work tree ({culprit}).",
                _CURE,
            )


def _python(command: str) -> str:
    """Shell words for the Python that a check runs, if it runs one."""
    if not (
        match := re.search(r"(\b(?:uv|poetry) run )?(\S*/)?\b(python[\d.]*|pytest)\b", command)
    ):
        return ""
    if match[1] or match[3] != "pytest":
        return f"{match[1]}python" if match[1] else match[0]
    return f'"$(dirname "$(command -v {match[0]})")/python3"'


def _leads_to(place: Path, home: Path) -> str:
    if place.name not in ("site-packages", "dist-packages"):
        is_source = place.is_absolute() and not re.search(r"/lib(64)?/python", str(place))
        return f"{place} is on sys.path" if is_source and place.is_relative_to(home) else ""
    for record in place.glob("*.dist-info/direct_url.json"):
        text = record.read_text(encoding="utf-8")
        if '"editable": true' in text and re.search(re.escape(home.as_uri()) + '["/]', text):
            return f"{record.parent.stem} is installed from there"
    return ""
