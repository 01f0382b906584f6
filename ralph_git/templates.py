"""Rendering the bundled templates, and those that users write."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from ralph_git import units
from ralph_git.errors import RalphError
from ralph_git.text import join_names, one_line, plural

_PACKAGE = Path(__file__).parent
# A wheel carries the templates and examples inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

_MARKUP = re.compile(
    r"(?P<code>(?<![`\\])`(?! )[^`\\|<@#]+`(?!`))"
    r"|[\\`*|]|(?<=\S)~|~(?=~)|(?<![^\W_])_|_(?![^\W_])|<(?=\S)|(?<=[^\s=-])>|&(?=#?\w+;)"
    r"|(?<!\S)#(?!\d)|\](?=[(\[:])|^\[|\[(?=\^)|\$(?=.*\$)"
)


def fenced(text: str, language: str = "") -> str:
    """Wrap text in a Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def escape_markdown(text: str) -> str:
    """Return one line that Markdown shows literally and that mentions nobody on GitHub.

    People read the source too, so plain `code` and what can be no markup are left alone.
    """
    line = _MARKUP.sub(lambda found: found["code"] or f"\\{found[0]}", " ".join(text.split()))
    line = re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=>]))", r"\1\\", line)
    return re.sub(r"@|#(?=\d)", "\\g<0>\u200b", line)


@jinja2.pass_context
def _markdown_text(context: Context, text: str) -> str:
    return " ".join(text.split()) if context.get("for_terminal") else escape_markdown(text)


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
        md=_markdown_text,
        fenced=fenced,
        plural=plural,
        one_line=one_line,
        join_names=join_names,
        amount=units.format_count,
        duration=units.format_duration,
    )
    return jinja


def render(template: str, /, **values: Any) -> str:
    return environment().get_template(template).render(values).strip()


def render_user_template(source: str, name: str, values: dict[str, Any]) -> str:
    try:
        return _compile(source).render(values).strip()
    except jinja2.TemplateSyntaxError as error:
        raise RalphError(
            f"{name}, line {error.lineno}: {error.message}", "Fix the template."
        ) from None
    except jinja2.UndefinedError as error:
        raise RalphError(f"{name}: {error}.", "Give it a value with --var KEY=VALUE.") from None
    except Exception as error:  # an expression in a template can raise anything
        raise RalphError(f"{name} cannot be rendered: {error}", "Fix the template.") from None


def parse_variables(assignments: tuple[str, ...]) -> dict[str, str]:
    return dict(assignment.split("=", 1) for assignment in assignments)


@cache
def _compile(source: str) -> jinja2.Template:
    return environment().from_string(source)


@cache
def read_bundled(name: str) -> str:
    return (BUNDLE / "templates" / name).read_text(encoding="utf-8").strip()
