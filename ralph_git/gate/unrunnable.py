"""Telling a review's command that is at fault itself from one that shows a fault in the product."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from ralph_git.model.review import Point
from ralph_git.text import one_line, stem_of
from ralph_git.workspace.commands import CommandResult

_MISSING_PROGRAM = re.compile(r"([^\s:]+): (?:(?:command )?not found|Permission denied)")
_MISSING_FILE = re.compile(
    r"(?m)^(?:ba)?sh: (?:0: cannot open |0: Can't open )?([^\s:]+)(?:: No such file.*)?$"
    r"|can't open file '(.+)'|file or directory not found: (\S+)"
)
_MISSING_MODULE = re.compile(
    r"""No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)'"""
    r"|cannot load such file -- (\S+)"
)
_IMPORTER = re.compile(
    r'File "([^"]+)", line .*\n(?:    .*\n)*ModuleNotFound'
    r"|(?:Require stack:\n- |imported from )(\S+)"
)
_MISSING_SCRIPT = re.compile(
    r"(?i)no such file|not found|can(?:not|'t) (?:open|find)|could not find"
)
# A syntax error in the command, or in the file at {0}: as sh, Python and Node report it.
_BAD_SYNTAX = (
    r"(?im)^(?:(?:ba)?sh: (?:-c: )?|\S*(?:{0}): )(?:line )?\d+: "
    r"(?:syntax error|unexpected EOF|bad substitution|.*illegal option)"
    r'|File "(?:<string>|<stdin>|\S*(?:{0}))", line \d+\n(?:    .*\n)*(?:Syntax|Indentation)Error'
    r"|^(?:\S*\[(?:eval|stdin)\d*\]|\S*(?:{0})):\d+\n(?:.*\n){{1,5}}SyntaxError(?!.*export)"
)
_IN_DIRECTORY = re.compile(r"""\$\{?RALPH_REVIEW_DIR\}?["']?/([\w./-]+)""")


def why_unrunnable(
    point: Point, scripts: Mapping[str, str], goal: str, result: CommandResult
) -> str:
    """Return why a failed command never got to try the product, or an empty string.

    Something missing is the command's fault if the review has asked for it, and the goal has not.
    """
    named = _IN_DIRECTORY.findall(point.command)
    for name in (name for name in named if name not in scripts):
        lines = (line for line in result.output.split("\n") if name in line)
        if any(map(_MISSING_SCRIPT.search, lines)):
            return f"the review left no {one_line(name)}"
    own = {name: scripts[name] for name in named if name in scripts}
    files = "|".join(re.escape(f"/{name}") for name in own) or "(?!)"
    if re.search(_BAD_SYNTAX.format(files), result.output):
        return "it has a syntax error"
    written = "\n".join([point.command, *own.values()])
    for name in _missing(result, scripts):
        base = posixpath.basename(name)
        if _has_word(written, base) and not _has_word(goal, stem_of(name) or name):
            return f"it does not find {one_line(base)}"
    return ""


def _missing(result: CommandResult, scripts: Iterable[str]) -> list[str]:
    """List the programs and modules that were not found, unless the product itself loads them."""
    programs = _MISSING_PROGRAM.findall(result.output) if result.status in (126, 127) else []
    programs += _matched(_MISSING_FILE, result.output)
    modules = _matched(_MISSING_MODULE, result.output)
    importer = _IMPORTER.search(result.output)
    file = next(filter(None, importer.groups())) if importer else ""
    is_in_product = file and not (file.endswith(tuple(scripts)) or re.search(r"[<\[]", file))
    return programs if is_in_product else [*programs, *modules]


def _matched(pattern: re.Pattern[str], text: str) -> list[str]:
    return [next(filter(None, groups)) for groups in pattern.findall(text)]


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?i)(?<![\w-]){re.escape(word)}(?![\w-])", text))
