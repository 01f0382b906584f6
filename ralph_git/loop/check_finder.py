"""The session that is asked for a project's checks, if none was found."""

import re

from ralph_git import templates
from ralph_git.loop.reply import last_tag
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.found import FoundChecks
from ralph_git.model.run import Run
from ralph_git.text import sanitize, says_nothing

_MAX_COMMANDS = 5
_MAX_LENGTH = 500


def ask_for_checks(run: Run, found: FoundChecks, sessions: SessionRunner) -> list[str]:
    """Return the commands that a session names. If it fails, so will round 1, with advice."""
    prompt = templates.render("checks.md.j2", found=found)
    session = sessions.run_read_only(run, "checks", "", prompt)
    if session.failure:
        return []
    blocks = re.findall(r"(?s)```\w*\n(.*?)```", session.message)
    text = last_tag(session.message, "checks") or "".join(blocks[-1:])
    lines = (re.sub(r"^([-*$] |```\w*)", "", line.strip()) for line in sanitize(text).splitlines())
    commands = (re.sub(r"^`([^`]*)`$", r"\1", line) for line in lines if not says_nothing(line))
    return [each for each in commands if each[0] != "#" and len(each) < _MAX_LENGTH][:_MAX_COMMANDS]
