"""Parsing an agent's final message. Models follow no format exactly, so any text is accepted."""

import re
from collections.abc import Iterable

from ralph_git.loop.promise import has_promise
from ralph_git.model.session import Reply
from ralph_git.text import head_and_tail, one_line, sanitize, says_nothing, shorten

MAX_SECTION = 8000  # characters
_MAX_WAIVERS = 100_000  # characters
_MAX_NOTES = 3000  # characters
_TAGS = "summary|reflection|decision|resolved|blocked|waiver|promise"
_TAG = re.compile(rf"`[^`\n]{{0,300}}`|<(/?)({_TAGS})s?>", re.IGNORECASE)
_CLAIMS_EDITS = re.compile(
    r"(^|\bI (have )?)(add|fix|implement|creat|updat|refactor|remov|renam|chang|edit)ed\b"
    r"|(^|\bI )(re)?wrote\b|已(修复|添加|实现|修改|创建)",
    re.IGNORECASE,
)
# A subject, in quotes if it has one of the separators, and then the reason.
_WAIVER = re.compile(
    r"""(?:[-*+•]|\d+[.)])?\s*(?:\*\*)?(?:`(.+?)`|"(.+?)"|'(.+?)'|(\S.*?))(?:\*\*)?"""
    r"(?::(?:\*\*)?\s|：|\s[-–—]+\s)\s*(\S.*)"
)
_ECHO_LINES = 3


def parse_reply(
    message: str, promise: str, prompt_texts: Iterable[str] = (), memory_size: int = 0
) -> Reply:
    """Parse the tags, ignoring what the agent copied from `prompt_texts`."""
    text = _without_echoes(sanitize(message), prompt_texts)
    sections = _sections(text, {"waiver": _MAX_WAIVERS, "decision": MAX_SECTION + memory_size})
    summary = one_line(sections.get("summary") or _first_prose(text), 100)
    return Reply(
        summary=summary,
        reflection=sections.get("reflection", ""),
        decision=sections.get("decision", ""),
        resolved=tuple(re.findall(r"\bF\d{1,9}\b", sections.get("resolved", "").upper())),
        blocked=sections.get("blocked", ""),
        promised=has_promise(text, promise),
        claims_edits=bool(_CLAIMS_EDITS.search(summary)),
        notes=head_and_tail(_untagged(text[-100_000:]).strip(), _MAX_NOTES),
        waivers=reasons_by_subject(sections.get("waiver", "")),
    )


def last_tag(message: str, tag: str) -> str:
    """Return the text inside the last tag of this name."""
    _, *opened = re.split(f"(?i)<{tag}>", sanitize(message))
    return re.split(f"(?i)</{tag}>", opened[-1])[0].strip() if opened else ""


def reasons_by_subject(section: str) -> dict[str, str]:
    """Return the reasons by subject. A line may name several files, and go on in indented ones."""
    reasons = {}
    for line in re.split(r"\n(?![ \t]+[^-*+•\d\s][^:\n]*(?:\n|$))", section):
        if (match := _WAIVER.fullmatch(one_line(line, 2000))) and not says_nothing(match[5]):
            subject = match[1] or match[2] or match[3] or match[4]
            is_list = re.fullmatch(r"[^\s\[]+(, [^\s\[]+)+", subject)
            for name in subject.split(", ") if is_list else [subject]:
                reasons[name.strip("`")] = shorten(match[5], 500)
    return reasons


def _sections(text: str, limits: dict[str, int]) -> dict[str, str]:
    """Return each tag's text. Without a closing tag, it ends at the next tag of any kind."""
    tags = [match for match in _TAG.finditer(text) if match[2]]
    found: dict[str, str] = {}
    for opening, following in zip(tags, [*tags[1:], None], strict=False):
        if opening[1]:
            continue
        name = opening[2].lower()
        is_closed = following is not None and following[1] and following[2].lower() == name
        if is_closed or _starts_line(text, opening.start()):
            body = text[opening.end() : following.start() if following else None].strip()
            earlier = found.get(name, "") if name in ("decision", "resolved", "waiver") else ""
            found[name] = shorten(f"{earlier}\n{body}".strip(), limits.get(name, MAX_SECTION))
    return {name: body for name, body in found.items() if not _is_placeholder(name, body)}


def _is_placeholder(name: str, body: str) -> bool:
    """Return whether a tag says only "none". A long one may add more, unless it is <blocked>."""
    return says_nothing(body) and (name == "blocked" or len(body) < 40)


def _starts_line(text: str, position: int) -> bool:
    return not text[max(position - 20, 0) : position].rpartition("\n")[2].strip(" *_#-")


def _untagged(text: str) -> str:
    return re.sub(rf"(?is)(?<!`)<({_TAGS})s?>.*?(</\1s?>\n?|\Z)", "", text)


def _first_prose(text: str) -> str:
    lines = (line.strip(" #*`") for line in _untagged(text[:20_000]).split("\n"))
    return next((line for line in lines if line and not line.startswith("<")), "")


def _without_echoes(text: str, prompt_texts: Iterable[str]) -> str:
    """Remove the lines that were copied from a prompt. Only several in a row count as a copy."""
    lines = text.split("\n")
    non_blank = [(number, line.strip()) for number, line in enumerate(lines) if line.strip()]
    message_lines = [line for _, line in non_blank]
    echoed: set[int] = set()
    for prompt_text in prompt_texts:
        given = [line.strip() for line in prompt_text.split("\n") if line.strip()]
        length = min(_ECHO_LINES, len(given))
        known = set(_windows(given, length))
        for start, window in enumerate(_windows(message_lines, length)):
            if window in known:
                echoed.update(number for number, _ in non_blank[start : start + length])
    return "\n".join(line for number, line in enumerate(lines) if number not in echoed)


def _windows(lines: list[str], length: int) -> Iterable[tuple[str, ...]]:
    return zip(*(lines[offset:] for offset in range(length)), strict=False)
