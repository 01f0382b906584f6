"""Telling a promise from a mention of one."""

import re

_PLACEHOLDER = "RALPHPROMISE7f3a"
_AT_LINE_END = re.compile(rf"(?<![\"'`“‘]){_PLACEHOLDER}[*_]*\s*$", re.MULTILINE)
_NEGATION = r"(?:not|never|cannot|unable|without|\w+n['’]t|nicht|kein\w*|pas|n[ãa]o)"
# In the tag's own sentence, these withhold it, put it off, or only speak of it.
_WITHHOLDS = re.compile(
    rf"\b(?:{_NEGATION}|until|unless|before|if|when|once|yet|later|will|would|should|could|must"
    r"|instead|rather|premature|early|withh[eo]ld\w*|omit\w*|skipping|refus\w+|refrain\w*|avoid\w*"
    r"|declin\w+|hold\w* (?:off|back)|leav\w+ out|asks?|says|requires?)\b|\w['’](?:ll|d)\b"
    r"|\bno\W*$|[不未没]|无法",
    re.IGNORECASE,
)
_WRITING = r"(?:writ|output|emit|print|say|giv|includ|mak|send|claim)\w*"
_THE_TAG = r"(?: (?:the|this|a|my|promise|tag|following|yet))*"
_LEADS_TO_TAG = re.compile(
    rf"\b(?:{_WRITING}{_THE_TAG}|promise|tag|yet|not (?:done|finished))\W*$", re.IGNORECASE
)
# The same at the end of the line above, as in "I will not write this yet:".
_WITHHOLDS_ABOVE = re.compile(
    rf"\b{_NEGATION} (?:\w+ ){{0,3}}{_WRITING}{_THE_TAG}:?\s*$",
    re.IGNORECASE,
)


def has_promise(text: str, promise: str) -> bool:
    """Return whether the promise ends a line, outside code and quotes, and is not withheld."""
    pattern = rf"<promise>\s*{re.escape(promise)}\s*</promise>"
    text, found = re.subn(pattern, _PLACEHOLDER, text.replace(_PLACEHOLDER, ""))
    prose = _unquoted_prose(text) if found else ""
    before = (
        prose[max(tag.start() - 400, 0) : tag.start()] for tag in _AT_LINE_END.finditer(prose)
    )
    return not all(map(_is_withheld, before))


def _is_withheld(before: str) -> bool:
    """Judge by the whole sentence if it speaks of writing the tag, else by its last clause."""
    sentence = re.split(r"[.!?]\s|[。！？\n]|</\w+>", before)[-1]
    if not re.search(r"\w", sentence):
        return bool(_WITHHOLDS_ABOVE.search(before.rstrip("*_ ")))
    if _LEADS_TO_TAG.search(sentence):
        return bool(_WITHHOLDS.search(sentence))
    return bool(_WITHHOLDS.search(re.split(r"[,;:，；：—]| - ", sentence)[-1]))


def _unquoted_prose(text: str) -> str:
    from markdown_it import MarkdownIt  # most rounds make no promise

    parts, quoted = [], 0
    parser = MarkdownIt("commonmark", {"html": False}).disable(["link", "image", "emphasis"])
    for token in parser.parse(text):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if not quoted and token.children:
            parts += [*(_as_prose(child.type, child.content) for child in token.children), "\n"]
    return "".join(parts)


def _as_prose(kind: str, content: str) -> str:
    return content if kind == "text" else "\n" if kind.endswith("break") else "`"
