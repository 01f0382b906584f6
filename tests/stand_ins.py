"""Shell scripts in place of an agent CLI, and events in Claude Code's format."""

import json

from harness import say


def event(**fields):
    return say(json.dumps(fields))


def result(text, **more):
    usage = {"m": {"inputTokens": 10, "outputTokens": 5}}
    return event(type="result", **{"is_error": False, "modelUsage": usage, **more}, result=text)


def sessions(project, agent, *scripts):
    """A stand-in for the CLI that runs one script a session."""
    cases = "".join(f"{n}) {script};;\n" for n, script in enumerate(scripts[:-1], 1))
    log = project.seen / f"{agent}-sessions"
    counter = f'printf "%s" "$*" | tr "\\n" " " >> {log}; echo >> {log}; n=$(($(wc -l < {log})))'
    project.program(agent, f"{counter}\ncase $n in\n{cases}*) {scripts[-1]};;\nesac")
    project.env["RALPH_REVIEW"] = "0"  # few have a script for it
    return ["run", "--agent", agent]


def arguments_of_sessions(project, agent):
    log = project.seen / f"{agent}-sessions"
    return log.read_text().splitlines() if log.exists() else []
