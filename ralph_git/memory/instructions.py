"""A project's own instructions and skills, which every round gets besides the goal."""

import re
from pathlib import Path
from typing import NamedTuple

from ralph_git import templates
from ralph_git.errors import RalphError
from ralph_git.text import parse_yaml, read_text

INSTRUCTIONS = ".agents/ralph"
PARTS = ("work", "notes")
SKILLS = ".agents/skills"  # where Codex, Gemini CLI and opencode look
CLAUDE_SKILLS = ".claude/skills"
_SKILL_FIELDS = {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}


class Skill(NamedTuple):
    name: str
    description: str
    body: str


def part_file(part: str) -> str:
    return f"{INSTRUCTIONS}/{part}.md"


def read_instructions(directory: Path) -> dict[str, str]:
    files = {part: directory / part_file(part) for part in PARTS}
    return {part: read_text(file).strip() for part, file in files.items() if file.is_file()}


def with_defaults(own: dict[str, str]) -> dict[str, str]:
    return {
        part: own.get(part) or templates.read_bundled(f"instructions/{part}.md") for part in PARTS
    }


def read_skills(directory: Path) -> dict[str, Skill | RalphError]:
    """Return each skill, or the error that reading it gave, by its folder's name."""
    found: dict[str, Skill | RalphError] = {}
    for file in sorted((directory / SKILLS).glob("*/SKILL.md")):
        try:
            found[file.parent.name] = parse_skill(read_text(file), file.parent.name)
        except RalphError as error:
            found[file.parent.name] = error
    return found


def parse_skill(text: str, folder: str) -> Skill:
    """Parse a SKILL.md, and validate it against the Agent Skills format."""
    match = re.match(r"\s*---[ \t]*(\n.*?)\n---[ \t]*(?:\n|\Z)(.*)", text, re.DOTALL)
    fields = parse_yaml(match[1], f"{folder}/SKILL.md") if match else None
    if not (match and isinstance(fields, dict)):
        problem = "it does not begin with valid YAML between two lines of ---"
    elif not (problem := _front_matter_problem(fields, folder)):
        return Skill(folder, " ".join(fields["description"].split()), match[2].strip())
    raise RalphError(f"{folder}/SKILL.md is no valid skill: {problem}.", "Fix its front matter.")


def is_skill_name(name: str) -> bool:
    return len(name) <= 64 and bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))


def _front_matter_problem(fields: dict[str, object], folder: str) -> str:
    if fields.get("name") != folder or not is_skill_name(folder):
        return "its name must be its folder's, of up to 64 of a-z, 0-9 and single inner hyphens"
    for key, max_length in (("description", 1024), ("compatibility", 500)):
        value = fields.get(key, None if key == "description" else "any")
        if not (isinstance(value, str) and 0 < len(value.strip()) <= max_length):
            return f"its {key} must have 1 to {max_length} characters"
    metadata = fields.get("metadata", {})
    if not (isinstance(metadata, dict) and all(isinstance(v, str) for v in metadata.values())):
        return "its metadata must map names to text"
    unknown = sorted(fields.keys() - _SKILL_FIELDS)
    return f"the format has no field {unknown[0]}" if unknown else ""
