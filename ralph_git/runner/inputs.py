"""Reading what the user wrote for a run: goal, plan, template and lessons."""

import re
from pathlib import Path
from typing import NamedTuple

from ralph_git import templates
from ralph_git.config.load import CONFIG_FILE
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.memory import decisions, instructions
from ralph_git.plans.plan import parse_plan
from ralph_git.runner.project import GOAL_FILES, Project
from ralph_git.text import read_text, sanitize

PLAN_FILES = ("PRD.md", "prd.json", "PRD.md.j2")
_PLACEHOLDER = "REPLACE THIS LINE"


class InputFile(NamedTuple):
    text: str = ""
    file: Path | None = None
    is_rendered: bool = False  # a plan from a template, not yet written to its file


class Inputs(NamedTuple):
    goal: InputFile
    plan: InputFile
    template: InputFile
    lessons: str

    def frozen_paths(self, project: Project) -> tuple[str, ...]:
        files = (self.goal.file, self.template.file, Path(CONFIG_FILE), project.find("PRD.md.j2"))
        parts = (Path(instructions.part_file(part)) for part in instructions.PARTS)
        return tuple(filter(None, (project.repo_path(file) for file in (*files, *parts) if file)))


def read_inputs(project: Project, settings: Settings, argument: str | None) -> Inputs:
    wants_plan = argument is None or bool(settings.prd)
    return Inputs(
        goal=read_goal(project, settings, argument),
        plan=read_plan(project, settings) if wants_plan else InputFile(),
        template=read_template(project, settings),
        lessons=read_lessons(project, settings),
    )


def read_goal(project: Project, settings: Settings, argument: str | None) -> InputFile:
    if argument is not None:
        if not argument.strip():
            raise RalphError("the goal is empty.", 'Say what must be true: ralph run "GOAL"')
        return InputFile(sanitize(argument).strip())
    if not (file := _choose_file(project, settings.prompt_file, GOAL_FILES)):
        place = "the commit" if project.repo.is_added_by_ralph else project.directory
        raise RalphError(
            f"there is no goal: no argument, and no PROMPT.md in {place}.",
            'Give one (ralph run "GOAL"), or let `ralph init` make a PROMPT.md to fill in. '
            "To resume an earlier run: ralph run --resume",
        )
    text = _read_or_render(file, settings)
    if _PLACEHOLDER in text:
        line = text[: text.index(_PLACEHOLDER)].count("\n") + 1
        raise RalphError(
            f"{file.name}, line {line}, is still the placeholder.", "Put your goal there."
        )
    text = text.replace(_example_comment(), "").strip()
    if not re.sub(r"(?s)<!--.*?(-->|\Z)|(?i:# *goal)", "", text).strip():
        raise RalphError(
            f"{file.name} is empty.", "Write there what must be true when all is done."
        )
    return InputFile(text, file)


def read_plan(project: Project, settings: Settings) -> InputFile:
    """Read the plan. A template is rendered only once, since the agent then ticks the result."""
    file = _choose_file(project, settings.prd, PLAN_FILES)
    if not file or (file.exists() and is_placeholder(file)):
        return InputFile()
    plan_file = file.with_suffix("") if file.suffix == ".j2" else file
    if plan_file != file and (not plan_file.exists() or is_placeholder(plan_file)):
        plan = InputFile(_read_or_render(file, settings) + "\n", plan_file, is_rendered=True)
    else:
        plan = InputFile(read_text(plan_file), plan_file)
    parse_plan(plan.text, plan_file.name)
    return plan


def read_template(project: Project, settings: Settings) -> InputFile:
    if not settings.template:
        return InputFile()
    file = project.directory / settings.template
    if "goal" not in (text := read_text(file)):
        raise RalphError(
            f"{file.name} does not use the variable `goal`.",
            "Put {{ goal }} and {{ memory }} in it.",
        )
    return InputFile(text, file)


def read_lessons(project: Project, settings: Settings) -> str:
    if not settings.lessons:
        return ""
    text = sanitize(read_text(project.directory / settings.lessons))
    if not any(item.is_lesson for item in decisions.items(text)):
        raise RalphError(
            f"{settings.lessons} has no lessons.",
            "Write lines like `- constraint: …` and `- ruled out: …`, as `ralph lessons` does.",
        )
    return text


def example(name: str) -> str:
    return read_text(templates.BUNDLE / f"{name}.example")


def is_placeholder(file: Path) -> bool:
    words = read_text(file).split()
    return any(words == example(name).split() for name in ("PROMPT.md", "PRD.md"))


def _choose_file(project: Project, named: str, default_names: tuple[str, ...]) -> Path | None:
    if named:
        return project.directory / named
    found = [file for name in default_names if (file := project.find(name))]
    return min(found, key=is_placeholder, default=None)


def _read_or_render(file: Path, settings: Settings) -> str:
    text = read_text(file)
    if file.suffix != ".j2":
        return text
    return templates.render_user_template(text, file.name, templates.parse_variables(settings.var))


def _example_comment() -> str:
    """Return the advice in the example goal, which is for the user and not for the agent."""
    text = example("PROMPT.md")
    return text[text.index("<!--") :].strip()
