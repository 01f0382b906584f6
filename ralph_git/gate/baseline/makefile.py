"""Finding the lines of a Makefile that decide what a check does, as opposed to a build."""

import re
from collections import defaultdict
from collections.abc import Iterable

NAMES = ("GNUmakefile", "makefile", "Makefile")
_CHECK_TARGET = re.compile(r"test|check|lint|verify|spec|cover|bench|vet|^ci$")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)(.*)")
_ASSIGNMENT = re.compile(r"(?:override +)?(\.?\w+) *[:?+!]*=")
_ALWAYS = ("SHELL", "MAKEFLAGS", ".SHELLFLAGS", ".IGNORE", ".ONESHELL", "")
_FILE_OPTION = re.compile(r"\s(?:-f *|--(?:make)?file[= ])(\S+)")
_FILE_LIST = re.compile(r"SRC|SOURCE|OBJ|HEADER|LIBS|DEPS|VERSION", re.IGNORECASE)


def targets_in(commands: Iterable[str]) -> list[str]:
    """Return the targets that these commands make. An empty name stands for the first one."""
    calls = re.findall(r"(?:\bg?make\b|\$[({]MAKE[)}])([^;&|\n]*)", "\n".join(commands))
    bare = (_FILE_OPTION.sub("", call) for call in calls)
    words = (re.findall(r"(?<!\S)\w[\w./-]*(?!\S)", call) or [""] for call in bare)
    return [word for each in words for word in each]


def files_of(command: str) -> list[str]:
    """Return the makefiles that a call of make may read first."""
    return _FILE_OPTION.findall(command) or list(NAMES)


def included_by(makefile: str) -> list[str]:
    lines = re.findall(r"(?m)^ *[-s]?include +([^#\n]*)", makefile)
    return [name for line in lines for name in line.split()]


def deciding_lines(makefile: str, targets: list[str]) -> list[str]:
    """Return the targets' recipes, and the checks, variables and directives that those use."""
    rules, variables = parse(makefile)
    first = next((name for name in rules if name[:1].isalnum()), "")
    pending = [*(target or first for target in targets), *_ALWAYS]
    seen, lines = set(), []
    while pending:
        if (name := pending.pop(0)) in seen:
            continue
        seen.add(name)
        for line in (*rules.get(name, ()), *variables.get(name, ())):
            is_head = line.startswith(":")
            needed = [t for t in line[1:].split() if _CHECK_TARGET.search(t)] if is_head else []
            used = [v for v in re.findall(r"\$[({](\w+)", line) if not _FILE_LIST.search(v)]
            pending += [*needed, *used, *targets_in([line])]
            lines += needed if is_head else [line]
    return lines


def parse(makefile: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return each rule's lines, with a colon before its prerequisites, and each variable's.

    Directives such as `include` and `export` are under an empty name.
    """
    rules, variables, current = defaultdict(list), defaultdict(list), list[str]()
    for line in makefile.replace("\r", "").replace("\\\n", " ").split("\n"):
        if line.startswith("\t"):
            for target in current:
                rules[target].append(line.strip())
        elif match := _ASSIGNMENT.match(line):
            variables[match[1]].append(line)
        elif not line.startswith("export") and (match := _RULE.match(line)):
            current, (needs, _, recipe) = match[1].split(), match[2].partition(";")
            for target in current:
                rules[target] += [f":{needs.partition('#')[0]}", *filter(None, [recipe.strip()])]
                rules[target] += [line] if target.startswith(".") or "=" in needs else []
        elif line.strip() and not line.startswith("#"):
            variables[""].append(line)
    return rules, variables
