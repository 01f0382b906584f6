"""Telling the goal from the options in the text after /ralph:loop or /ralph:run."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

import click

from ralph_git.cli.run import run
from ralph_git.errors import RalphError

_FLAGS = {flag for param in run.params for flag in (*param.opts, *param.secondary_opts)}
_OPTION = re.compile(r"(?<=\s)(?<!\ba )(?<!\ban )(?<!\bthe )--?[a-z][\w-]*")  # not "a --name flag"
_MAX_OPTIONS = 100
_QUOTE = "Put the goal in quotes, or see `ralph run --help`."


def split_goal(text: str) -> tuple[str, list[str]]:
    """Return the goal, if there is one, and the options. The goal needs no quotes."""
    if not text or re.match("--?[a-z]", text):
        return _split_after_options(text)
    with suppress(ValueError):
        if text[0] in "\"'" and _plain_words(words := shlex.split(text)) == words[:1]:
            return words[0], words[1:]
    starts = [found.start() for found in _OPTION.finditer(text) if found[0] in _FLAGS]
    for start in starts[-_MAX_OPTIONS:]:
        with suppress(ValueError):
            plain = _plain_words(words := shlex.split(text[start:]), allow_unknown=True)
            if plain and re.match("--[a-z]", plain[0]):
                raise RalphError(f"there is no option {plain[0]}.", _QUOTE)
            if plain == []:
                _refuse_if_ambiguous(words[0])
                return text[:start].strip(), words
    return text, []


def how_it_was_read(goal: str, options: list[str]) -> Iterator[str]:
    if goal and options:
        yield f"options: {shlex.join(options)}"
    if flag := next((w for w in goal.split() if re.match("--[a-z]|-[a-z]$", w)), ""):
        yield f"{flag} is read as part of the goal, and not as an option"


def _refuse_if_ambiguous(first_option: str) -> None:
    """A goal about git may end in this flag, and that must not turn the checks off."""
    if first_option == "--no-verify":
        raise RalphError(
            "--no-verify may be the end of the goal, or the option that turns the checks off.",
            _QUOTE,
        )


def _split_after_options(text: str) -> tuple[str, list[str]]:
    with suppress(ValueError):
        if not (plain := _plain_words(words := shlex.split(text))):
            return "", words
        if words[-len(plain) :] == plain:
            return " ".join(plain), words[: -len(plain)]
    raise RalphError("the goal cannot be told from the options.", "Put the goal first.")


def _plain_words(words: list[str], allow_unknown: bool = False) -> list[str] | None:
    """Return the words that belong to no option of `ralph run`, or None if an option is wrong."""
    with suppress(click.UsageError):
        context = run.make_context(
            "",
            list(words),
            allow_extra_args=True,
            ignore_unknown_options=allow_unknown,
            help_option_names=[],
        )
        goal = context.params["goal"]
        return [] if goal is None else [goal, *context.args]
    return None
