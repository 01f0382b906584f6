"""Reading and writing files, and making any text safe and short enough to show."""

import codecs
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ralph_git.errors import RalphError

MAX_FILE_BYTES = 10_000_000

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CLOSING = re.compile(
    r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*+|\s++)"
    r"(?=(?:[\w.-]++/[\w.-]++)?[#!]\d|GH-\d|https?://\S{1,200}/(?:issues|pull)/\d)",
    re.IGNORECASE,
)
_NOTHING = re.compile(
    r"(none|n/?a|nothing|no|null|false|empty|not (blocked|applicable|needed)|no blockers?|无|没有|)"
    r"( (yet|needed|so far|at (this|the) (time|moment)|(for )?(now|this round)|to report))?",
    re.IGNORECASE,
)


def read_text(path: Path) -> str:
    """Read a UTF-8 file of up to 10 MB, without its BOM and with plain line endings."""
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_FILE_BYTES + 1), path.name)
    except OSError as error:
        raise RalphError(f"cannot read {path}: {error.strerror}.", "Check the path.") from None


def decode(data: bytes, name: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise RalphError(f"{name} is over 10 MB.", "Move the bulk to a file that it refers to.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RalphError(f"{name}, line {line}: not UTF-8.", "Save the file as UTF-8.") from None
    if "\0" in text:
        raise RalphError(f"{name} has NUL bytes, as UTF-16 does.", "Save the file as UTF-8.")
    return re.sub(r"\r\n?", "\n", text)


def encode_like(original: bytes, text: str) -> bytes:
    """Encode text with the BOM and the line endings of the file that it was decoded from."""
    text = text.replace("\n", "\r\n") if b"\r\n" in original else text
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8", "replace")


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                raise RalphError(
                    f'{name}: "{one_line(key)}" appears twice in one object.', "Keep one."
                )
            seen[key] = value
        return seen

    try:
        return json.loads(text, object_pairs_hook=reject_duplicate_keys)
    except json.JSONDecodeError as error:
        raise RalphError(
            f"{name}, line {first_line + error.lineno - 1}, column {error.colno}: "
            f"not valid JSON ({error.msg}).",
            "Fix it there. JSON has double quotes, no comments and no comma before } or ].",
        ) from None
    except (RecursionError, ValueError):
        raise RalphError(f"{name} nests too deeply or has a huge number.", "Simplify it.") from None


def parse_yaml(text: str, name: str) -> Any:
    """Parse YAML with every value as a string, so that the id 1.10 is not read as 1.1."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            mapping, seen = super().construct_mapping(node, deep), set()
            for key, _ in node.value:
                if key.value in seen:
                    problem = f'"{one_line(key.value)}" appears twice in one object'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
            return mapping

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {mark.line + 1}" if mark else ""
        raise RalphError(f"{name}{place}: not valid YAML ({problem}).", "Fix it there.") from None


def sanitize(text: str) -> str:
    """Remove what a terminal would act on, and replace what UTF-8 cannot encode."""
    if text.isprintable():  # much quicker, which counts for the ids of 50,000 tests
        return text
    text = re.sub(r"\r\n?", "\n", text.encode(errors="replace").decode())
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(sanitize(text[: limit * 20]).split()), limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else (text[: max(limit - 1, 0)] + "…")[:limit]


def head_and_tail(text: str, limit: int) -> str:
    """Cut out the middle: tools print their first error at the top and a summary at the bottom."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[… cut …]\n{text[-(limit * 2 // 3) :]}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def join_names(names: Iterable[str], limit: int = 8) -> str:
    """Join names with commas, ending in "and N more" past the limit."""
    every = [one_line(name) for name in names]
    more = f" and {len(every) - limit} more" if len(every) > limit else ""
    return ", ".join(every[:limit]) + more


def says_nothing(text: str) -> bool:
    """Return whether the text is a placeholder such as "none" or "n/a"."""
    bare = text.strip(" \n.。…*_`-–—()[]")
    return bool(_NOTHING.fullmatch(bare) or re.match(r"(?i)(none|n/a) ?[-–—.;(]\s*\w", bare))


def other_promises(text: str, promise: str) -> list[str]:
    """Return the words that a text puts into the tag, if the run's own is not among them."""
    words = [word.strip() for word in re.findall(r"<promise>([^<>\n]{1,80})</promise>", text)]
    return [] if promise in words else list(dict.fromkeys(filter(None, words)))


def without_closing_keywords(text: str) -> str:
    """Turn "fixes #7" into "fixes issue #7", with which GitHub closes nothing."""
    return _CLOSING.sub(r"\1 issue ", text)


def without_mentions(text: str) -> str:
    """Put a zero-width space into each "@name", with which GitHub notifies nobody."""
    return re.sub(r"(?<![A-Za-z0-9])@(?=\w)", "@\u200b", text)


def relative_to(path: str, directory: str) -> str:
    """Rewrite a path from the top of the work tree as one from a directory in it."""
    return posixpath.relpath(f"/{path}", f"/{directory}")


def stem_of(path: str) -> str:
    """Return a file's name without any of its suffixes."""
    return posixpath.basename(path).partition(".")[0]


def parent_directories(path: str) -> list[str]:
    return [path[:position] for position, char in enumerate(path) if char == "/"]


def is_listed(path: str, listing: Collection[str]) -> bool:
    """Return whether a listing has the path, or a directory above it with a slash at the end."""
    if not listing:  # the usual case, and this is asked for each untracked file
        return False
    return path in listing or any(f"{up}/" in listing for up in parent_directories(f"{path}/"))


def write_atomically(path: Path, data: bytes) -> None:
    temporary = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    temporary.write_bytes(data)
    temporary.replace(path)


def write_private(file: Path, data: bytes) -> None:
    """Write atomically, and for no more readers than before."""
    mode = file.stat().st_mode if file.exists() else 0o600
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, data)
    file.chmod(mode)
