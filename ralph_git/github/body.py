"""The title and the description of a pull request."""

import re
from itertools import accumulate, pairwise

from ralph_git import templates
from ralph_git.report import format, report
from ralph_git.report.overview import Overview
from ralph_git.text import without_closing_keywords

MAX_BYTES = 65_000  # GitHub takes 65,536 characters
_UNFINISHED = "WIP: "  # also shows where there are no drafts, and makes one on Gitea
_START, _END = "<!-- ralph-git: pushed {} -->", "<!-- ralph-git: end -->"
_PUSHED = re.compile(_START.format("([0-9a-f]+)"))
_CUT = "\n*Cut to fit. `ralph report` has all of it.*\n\n"


def title(overview: Overview, old: str, is_draft: bool) -> str:
    """Return the goal as a title. One that exists only gains or loses its prefix."""
    text = old.removeprefix(_UNFINISHED) or _inert(format.goal(overview.run))
    return _UNFINISHED * is_draft + text


def description(overview: Overview, old: str, notes: list[str], closes: bool) -> str:
    """Return the report between two markers. What people wrote outside them stays."""
    start = _PUSHED.search(old)
    before, after = (old[: start.start()], old.rpartition(_END)[2]) if start else (old, "")
    after = after if _END in old else ""
    head = f"{before.strip()}\n\n{_START.format(overview.span.tip)}\n".lstrip()
    if issue := overview.run.first_start.issue:
        head += f"{'Closes' if closes else 'Work on'} #{issue.number}.\n\n"
    text = "".join(f"> {templates.escape_markdown(note)}\n\n" for note in notes)
    text = _inert(text + report.markdown(overview, with_next_steps=False))
    tail = f"\n{_END}{after}"
    return head + fit(text, MAX_BYTES - len((head + tail).encode())) + tail


def pushed_commit(description: str) -> str:
    """Return the commit that ralph had pushed when it wrote a description."""
    return found[1] if (found := _PUSHED.search(description)) else ""


def fit(markdown: str, room: int) -> str:
    """Shorten the longest sections until all have that many bytes. No code block is left open."""
    from markdown_it import MarkdownIt

    lines, tokens = re.findall(r"(?m)^.*\n?", markdown), MarkdownIt().parse(markdown)
    in_code = {n for t in tokens if t.type == "fence" and t.map for n in range(*t.map)[1:]}
    starts = [t.map[0] for t in tokens if t.type == "heading_open" and t.tag == "h2" and t.map]
    offsets = [0, *accumulate(len(line.encode()) for line in lines)]
    spans = sorted(pairwise([0, *starts, len(lines)]), key=lambda s: offsets[s[1]] - offsets[s[0]])
    sections = {}
    for position, (start, end) in enumerate(spans):
        share, section = room // (len(spans) - position), "".join(lines[start:end])
        if offsets[end] - offsets[start] > share:
            limit = offsets[start] + share - len(_CUT)
            ends = (n for n in range(start, end) if offsets[n] <= limit and n not in in_code)
            section = "".join(lines[start : max(ends, default=start)]) + _CUT
        sections[start, end], room = section, room - len(section.encode())
    return "".join(sections[span] for span in sorted(sections))


def _inert(text: str) -> str:
    """Return text that mentions nobody, closes no issue and has no marker, even in code blocks."""
    text = re.sub(r"@(?=\w)|<!--(?= ralph-git)", "\\g<0>\u200b", text)
    return without_closing_keywords(text)
