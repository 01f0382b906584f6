"""Reading an agent's final message. Real models keep to no format, so this takes any text."""

import re
from collections.abc import Iterable

from ralph_git.rounds import Reply
from ralph_git.text import one_line, plain, shorten

MAX_SECTION = 8000  # characters
_TAGS = "summary|reflection|decision|resolved|blocked|promise"
_TAG = re.compile(rf"`[^`\n]{{0,300}}`|<(/?)({_TAGS})s?>", re.IGNORECASE)
_NOTHING = re.compile(
    r"(none|n/?a|nothing|no|null|false|empty|not (blocked|applicable|needed)|no blockers?|无|没有|)"
    r"( (yet|needed|so far|at (this|the) (time|moment)|(for )?(now|this round)|to report))?",
    re.IGNORECASE,
)
_CLAIMS_EDITS = re.compile(
    r"(^|\bI (have )?)(add|fix|implement|creat|updat|refactor|remov|renam|chang|edit)ed\b"
    r"|(^|\bI )(re)?wrote\b|已(修复|添加|实现|修改|创建)",
    re.IGNORECASE,
)
_ECHO_LINES = 3
_STAND_IN = "RALPHPROMISE7f3a"


def read_reply(message: str, promise: str, echoes: Iterable[str] = ()) -> Reply:
    """`echoes` are texts that the agent was given: a copy of them is not its own word."""
    text = _without_echoes(plain(message), echoes)
    sections = _sections(text)
    summary = one_line(sections.get("summary") or _first_prose(text), 100)
    return Reply(
        summary=summary,
        reflection=sections.get("reflection", ""),
        decision=sections.get("decision", ""),
        resolved=tuple(re.findall(r"\bF\d{1,9}\b", sections.get("resolved", "").upper())),
        blocked=sections.get("blocked", ""),
        promised=_promises(text, promise),
        claims_edits=bool(_CLAIMS_EDITS.search(summary)),
    )


def tagged(message: str, tag: str) -> str:
    """The last section with this tag."""
    _, opened, rest = plain(message).rpartition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if opened else ""


def is_nothing(text: str) -> bool:
    bare = text.strip(" \n.。…*_`-–—()[]")
    return bool(_NOTHING.fullmatch(bare) or re.match(r"(?i)(none|n/a) ?[-–—.;(]\s*\w", bare))


def _sections(text: str) -> dict[str, str]:
    """A section ends at its closing tag, or without one, at the next tag of any kind."""
    tags = [match for match in _TAG.finditer(text) if match[2]]
    found: dict[str, str] = {}
    for opening, following in zip(tags, [*tags[1:], None], strict=False):
        if opening[1]:
            continue
        name = opening[2].lower()
        is_closed = following is not None and following[1] and following[2].lower() == name
        if is_closed or _starts_line(text, opening.start()):
            body = text[opening.end() : following.start() if following else None].strip()
            earlier = found.get(name, "") if name in ("decision", "resolved") else ""
            found[name] = shorten(f"{earlier}\n{body}".strip(), MAX_SECTION)
    return {name: body for name, body in found.items() if not _says_nothing(name, body)}


def _says_nothing(name: str, body: str) -> bool:
    """In a decision, a line that starts with "none" may be followed by ones that matter."""
    return is_nothing(body) and (name == "blocked" or len(body) < 40)


def _starts_line(text: str, position: int) -> bool:
    return not text[max(position - 20, 0) : position].rpartition("\n")[2].strip(" *_#-")


def _first_prose(text: str) -> str:
    untagged = re.sub(rf"(?is)<({_TAGS})>.*?(</\1>|\Z)", "", text[:20_000])
    lines = (line.strip(" #*`") for line in untagged.split("\n"))
    return next((line for line in lines if line and not line.startswith("<")), "")


def _without_echoes(text: str, echoes: Iterable[str]) -> str:
    """Drops each run of lines that stands in one of the echoes. One equal line proves nothing."""
    lines = text.split("\n")
    filled = [(number, line.strip()) for number, line in enumerate(lines) if line.strip()]
    said = [line for _, line in filled]
    echoed: set[int] = set()
    for echo in echoes:
        given = [line.strip() for line in echo.split("\n") if line.strip()]
        length = min(_ECHO_LINES, len(given))
        known = set(_runs(given, length))
        for start, run in enumerate(_runs(said, length)):
            if run in known:
                echoed.update(number for number, _ in filled[start : start + length])
    return "\n".join(line for number, line in enumerate(lines) if number not in echoed)


def _runs(lines: list[str], length: int) -> Iterable[tuple[str, ...]]:
    return zip(*(lines[offset:] for offset in range(length)), strict=False)


def _promises(text: str, promise: str) -> bool:
    """Only where it ends a line, outside code and quotes."""
    pattern = rf"<promise>\s*{re.escape(promise)}\s*</promise>"
    text, found = re.subn(pattern, _STAND_IN, text.replace(_STAND_IN, ""))
    if not found:
        return False
    from markdown_it import MarkdownIt  # most rounds make no promise

    quoted = 0
    parser = MarkdownIt("commonmark", {"html": False}).disable(["link", "image", "emphasis"])
    for token in parser.parse(text):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if not quoted and token.children and _STAND_IN in token.content:
            parts = (_as_prose(child.type, child.content) for child in token.children)
            if re.search(rf"(?<![\"'`“‘]){_STAND_IN}[*_]*\s*$", "".join(parts), re.MULTILINE):
                return True
    return False


def _as_prose(kind: str, content: str) -> str:
    return content if kind == "text" else "\n" if kind.endswith("break") else "`"
