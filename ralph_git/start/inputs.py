"""Reading what the user wrote for a run: goal, plan, template and lessons."""

import re
from pathlib import Path
from typing import NamedTuple

from ralph_git import guidance, templates
from ralph_git.config import CONFIG_FILE
from ralph_git.errors import Refusal
from ralph_git.gate import plans
from ralph_git.memory import decisions
from ralph_git.settings import Settings
from ralph_git.start.request import GOAL_FILES, Project
from ralph_git.text import plain, read_text

PLAN_FILES = ("PRD.md", "prd.json", "PRD.md.j2")
_PLACEHOLDER = "REPLACE THIS LINE"


class Source(NamedTuple):
    text: str = ""
    file: Path | None = None
    is_rendered: bool = False  # a plan that is yet to be written to its file


class Inputs(NamedTuple):
    goal: Source
    plan: Source
    template: Source
    lessons: str

    def frozen(self, project: Project) -> tuple[str, ...]:
        files = (self.goal.file, self.template.file, Path(CONFIG_FILE), project.find("PRD.md.j2"))
        parts = (Path(guidance.part_file(part)) for part in guidance.PARTS)
        return tuple(filter(None, (project.from_top(file) for file in (*files, *parts) if file)))


def read(project: Project, settings: Settings, argument: str | None) -> Inputs:
    wants_plan = argument is None or bool(settings.prd)
    return Inputs(
        goal=read_goal(project, settings, argument),
        plan=read_plan(project, settings) if wants_plan else Source(),
        template=read_template(project, settings),
        lessons=read_lessons(project, settings),
    )


def read_goal(project: Project, settings: Settings, argument: str | None) -> Source:
    if argument is not None:
        if not argument.strip():
            raise Refusal("the goal is empty.", 'Say what must be true: ralph run "GOAL"')
        return Source(plain(argument).strip())
    if not (file := _choose(project, settings.prompt_file, GOAL_FILES)):
        raise Refusal(
            f"there is no goal: no argument, and no PROMPT.md in {project.directory}.",
            'Give one (ralph run "GOAL"), or let `ralph init` make a PROMPT.md to fill in. '
            "To go on with an earlier run: ralph run --resume",
        )
    text = _rendered(file, settings)
    if _PLACEHOLDER in text:
        line = text[: text.index(_PLACEHOLDER)].count("\n") + 1
        raise Refusal(
            f"{file.name}, line {line}, is still the placeholder.", "Put your goal there."
        )
    text = text.replace(_guidance(), "").strip()
    if not re.sub(r"(?s)<!--.*?(-->|\Z)|(?i:# *goal)", "", text).strip():
        raise Refusal(f"{file.name} is empty.", "Write there what must be true when all is done.")
    return Source(text, file)


def read_plan(project: Project, settings: Settings) -> Source:
    """A plan template is rendered once, to the file that the agent ticks from then on."""
    file = _choose(project, settings.prd, PLAN_FILES)
    if not file or (file.exists() and is_placeholder(file)):
        return Source()
    ticked = file.with_suffix("") if file.suffix == ".j2" else file
    if ticked != file and (not ticked.exists() or is_placeholder(ticked)):
        plan = Source(_rendered(file, settings) + "\n", ticked, is_rendered=True)
    else:
        plan = Source(read_text(ticked), ticked)
    plans.parse(plan.text, ticked.name)
    return plan


def read_template(project: Project, settings: Settings) -> Source:
    if not settings.template:
        return Source()
    file = project.directory / settings.template
    if "goal" not in (text := read_text(file)):
        raise Refusal(
            f"{file.name} never shows the goal.", "Put {{ goal }} and {{ memory }} in it."
        )
    return Source(text, file)


def read_lessons(project: Project, settings: Settings) -> str:
    if not settings.lessons:
        return ""
    text = plain(read_text(project.directory / settings.lessons))
    if not any(item.is_standing for item in decisions.items(text)):
        raise Refusal(
            f"{settings.lessons} has no lessons.",
            "Write lines like `- constraint: …` and `- ruled out: …`, as `ralph lessons` does.",
        )
    return text


def example(name: str) -> str:
    return read_text(templates.BUNDLE / f"{name}.example")


def is_placeholder(file: Path) -> bool:
    words = read_text(file).split()
    return any(words == example(name).split() for name in ("PROMPT.md", "PRD.md"))


def _choose(project: Project, given: str, usual: tuple[str, ...]) -> Path | None:
    if given:
        return project.directory / given
    found = [file for name in usual if (file := project.find(name))]
    return min(found, key=is_placeholder, default=None)


def _rendered(file: Path, settings: Settings) -> str:
    text = read_text(file)
    if file.suffix != ".j2":
        return text
    return templates.render_users(text, file.name, templates.variables(settings.var))


def _guidance() -> str:
    """The example's advice is for the user, not for the agent."""
    text = example("PROMPT.md")
    return text[text.index("<!--") :].strip()
