"""Settings as click options, grouped in --help."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from ralph_git import units
from ralph_git.config import types
from ralph_git.config.settings import OPTIONS, Layer, Option
from ralph_git.runner import flags
from ralph_git.runner.project import Project

_SHORT = {"max_iterations": ["-n"], "jobs": ["-j"]}
_HEADINGS = {
    "first": "Most runs need only these",
    "": "Options",
    "goal": "Goal",
    "gate": "Gate",
    "agent": "Agent",
    "budget": "Budget",
    "loop": "Loop",
    "parallel": "Parallel work",
    "github": "GitHub",
    "sandbox": "Sandbox",
    "memory": "Memory",
    "context": "Memory",
    "execution": "Execution",
}
_SECTION_OF = {option.name: option.key.partition(".")[0] for option in OPTIONS}


class SettingsCommand(click.Command):
    """A command that takes settings as flags, and passes all that follows -- to the agent."""

    settings_offered: Collection[str] = _SECTION_OF.keys()
    listed_first: Collection[str] = ("verify", "max_iterations", "agent", "agent_cmd", "worktree")
    defaults: Mapping[str, int] = {}  # for --help, where a command has its own

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += (
            _as_click(option._replace(default=self.defaults.get(option.name, option.default)))
            for option in OPTIONS
            if option.name in self.settings_offered
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args = [*args[:split], *(f"--agent-args={word}" for word in args[split + 1 :])]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            section = (
                "first"
                if param.name in self.listed_first
                else _SECTION_OF.get(param.name or "", "")
            )
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                groups[_HEADINGS[section]].append(record)
        for heading in filter(groups.get, dict.fromkeys(_HEADINGS.values())):
            with formatter.section(heading):
                formatter.write_dl(groups[heading])


def shown_default(option: Option) -> str:
    value = option.default
    if not value or (option.type.many and len(value) > 3) or option.type is types.SWITCH:
        return ""
    if option.type.metavar == "TIME":
        return units.format_duration(value)
    if isinstance(value, int):
        return units.format_count(value)
    if isinstance(value, float):
        return f"{value:g}"
    return ", ".join(value) if option.type.many else str(value)


def _as_click(option: Option) -> click.Option:
    default = shown_default(option)
    text = f"{option.help} [{default}]" if default else option.help
    if option.type is types.SWITCH:
        flag = f"{option.flag}/--no-{option.flag[2:]}" if option.has_negation else option.flag
        return click.Option([flag, option.name], is_flag=True, default=None, help=text)
    names = [*_SHORT.get(option.name, []), option.flag]
    metavar = option.type.metavar
    complete = partial(_completions, metavar)
    return click.Option(
        names, multiple=option.type.many, metavar=metavar, help=text, shell_complete=complete
    )


def _completions(
    metavar: str, _context: object, _option: object, typed: str
) -> list[CompletionItem]:
    if "|" in metavar:
        return [CompletionItem(word) for word in metavar.split("|") if word.startswith(typed)]
    if metavar == "DIR":
        return [CompletionItem(typed, "dir")]
    return [CompletionItem(typed, "file")] if metavar in ("PATH", "GLOB", "PATTERN", "CMD") else []


def project_and_overrides(given: dict[str, Any]) -> tuple[Project, Layer]:
    return flags.project_and_overrides(Path.cwd(), given)
