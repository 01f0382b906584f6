"""Rendering the bundled templates, and those that users write."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from ralph_git import units
from ralph_git.errors import Refusal
from ralph_git.text import plural

_PACKAGE = Path(__file__).parent
# A wheel carries the templates and examples inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip(chr(10))}\n{fence}"


def as_markdown_text(text: str) -> str:
    """One line that Markdown shows as it is, and that mentions nobody in a pull request."""
    line = re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", line).replace("@", "@\u200b")


@cache
def environment() -> jinja2.Environment:
    jinja = SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(BUNDLE / "templates"),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        md=as_markdown_text,
        fenced=fenced,
        plural=plural,
        amount=units.show_count,
        duration=units.show_duration,
    )
    return jinja


def render(template: str, /, **values: Any) -> str:
    return environment().get_template(template).render(values).strip()


def render_users(source: str, name: str, values: dict[str, Any]) -> str:
    try:
        return _compile(source).render(values).strip()
    except jinja2.TemplateSyntaxError as error:
        raise Refusal(f"{name}, line {error.lineno}: {error.message}", "Mend the Jinja.") from None
    except jinja2.UndefinedError as error:
        raise Refusal(f"{name}: {error}.", "Give it a value with --var KEY=VALUE.") from None
    except Exception as error:  # an expression in a template can raise anything
        raise Refusal(f"{name} cannot be rendered: {error}", "Mend the Jinja.") from None


def variables(assignments: tuple[str, ...]) -> dict[str, str]:
    return dict(assignment.split("=", 1) for assignment in assignments)


@cache
def _compile(source: str) -> jinja2.Template:
    return environment().from_string(source)


@cache
def bundled(name: str) -> str:
    return (BUNDLE / "templates" / name).read_text(encoding="utf-8").strip()
