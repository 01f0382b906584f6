"""Plans in Markdown: list items and headings that start with a box."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ralph_git.plans.item import PlanItem

# Any other mark, such as [~] or [-], means "in progress" in some tool, and so is not done.
_BOX = re.compile(r"\[(\s*[xX✓✔]\s*|\s*|[~/>-])\](?![(\[])\s*(.*)")
_OPTIONAL = re.compile(
    r"(?<!not )(?<!non-)\b(optional|future|nice[ -]to[ -]haves?)\b(?!-)", re.IGNORECASE
)
_BLOCK_TAG = re.compile(r"^\s*</?(details|summary|div|section)\b.*", re.MULTILINE)


def items(text: str, _name: str) -> Iterator[PlanItem]:
    from markdown_it import MarkdownIt  # many runs have no plan

    # Markdown would read a list as HTML if no blank line separates it from <details>.
    parser = MarkdownIt("commonmark", {"maxNesting": 60}).disable("inline")
    blocks = parser.parse(_BLOCK_TAG.sub("", text.replace("\u00a0", " ")))
    headings = [token.tag for token in blocks if token.type == "heading_open"]
    title = "h1" if headings[:1] == ["h1"] and headings.count("h1") == 1 else None
    optional_under = ""  # the tag of the heading that began an optional section
    for before, (opening, inline) in zip([None, *blocks], pairwise(blocks), strict=False):
        if inline.type != "inline":
            continue
        line = inline.content.partition("\n")[0]
        box, is_heading = _BOX.match(line), opening.type == "heading_open"
        if is_heading and (not optional_under or opening.tag <= optional_under):
            is_optional = not box and _says_optional(line, is_title=opening.tag == title)
            optional_under = opening.tag if is_optional else ""
        if box and (is_heading or (before and before.type == "list_item_open")):
            is_done = box[1].strip() in ("x", "X", "✓", "✔")
            yield PlanItem(box[2].strip(), is_done, bool(optional_under))


def _says_optional(heading: str, is_title: bool) -> bool:
    """Return whether a heading starts an optional section.

    A title must match whole, since a plan called "Add optional fields" is not optional.
    """
    return bool(_OPTIONAL.fullmatch(heading) if is_title else _OPTIONAL.search(heading))
