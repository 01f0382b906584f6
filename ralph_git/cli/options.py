"""Settings as click options, grouped in --help."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import click

from ralph_git import config, kinds, units
from ralph_git.settings import OPTIONS, Layer, Option

_SHORT = {"max_iterations": ["-n"]}
_HEADINGS = {
    "first": "Most runs need only these",
    "": "Options",
    "goal": "Goal",
    "gate": "Gate",
    "agent": "Agent",
    "budget": "Budget",
    "loop": "Loop",
    "sandbox": "Sandbox",
    "memory": "Memory",
    "context": "Memory",
    "execution": "Execution",
}
_SECTION_OF = {option.name: option.key.partition(".")[0] for option in OPTIONS}


class WithSettings(click.Command):
    """A command that takes settings as flags, and hands the agent all that follows --."""

    taken: Collection[str] = _SECTION_OF.keys()
    first: Collection[str] = ("verify", "max_iterations", "agent", "agent_cmd", "worktree")
    defaults: Mapping[str, int] = {}  # for --help, where a command has its own

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += (
            _as_click(option._replace(default=self.defaults.get(option.name, option.default)))
            for option in OPTIONS
            if option.name in self.taken
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args = [*args[:split], *(f"--agent-args={word}" for word in args[split + 1 :])]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            section = "first" if param.name in self.first else _SECTION_OF.get(param.name or "", "")
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                groups[_HEADINGS[section]].append(record)
        for heading in filter(groups.get, dict.fromkeys(_HEADINGS.values())):
            with formatter.section(heading):
                formatter.write_dl(groups[heading])


def given(flags: dict[str, Any]) -> Layer:
    return config.merge(config.from_environment(), config.from_flags(flags))


def shown_default(option: Option) -> str:
    value = option.default
    if not value or (option.kind.many and len(value) > 3) or option.kind is kinds.SWITCH:
        return ""
    if option.kind.metavar == "TIME":
        return units.show_duration(value)
    if isinstance(value, int):
        return units.show_count(value)
    return (
        ", ".join(value)
        if option.kind.many
        else f"{value:g}"
        if isinstance(value, float)
        else value
    )


def _as_click(option: Option) -> click.Option:
    default = shown_default(option)
    text = f"{option.help} [{default}]" if default else option.help
    if option.kind is kinds.SWITCH:
        flag = f"{option.flag}/--no-{option.flag[2:]}" if option.default else option.flag
        return click.Option([flag, option.name], is_flag=True, default=None, help=text)
    names = [*_SHORT.get(option.name, []), option.flag]
    return click.Option(names, multiple=option.kind.many, metavar=option.kind.metavar, help=text)
