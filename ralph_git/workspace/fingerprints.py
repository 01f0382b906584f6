"""Cutting a file into pieces that survive an edit, a formatter, or a database's dump."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

SAMPLED = 64  # pieces from the start of a text, or of a table

_SQLITE = b"SQLite format 3\0"
_MAX_TABLES = 100
_IMPORT = re.compile(rb"(?m)^[ \t]*((import|from|use|using|package|#include|require) |#!).*")
_PUNCTUATION = b" \t,:;=()[]{}"


def parts(file: Path, limit: int) -> list[list[bytes]]:
    """Return the pieces of a file's first bytes, or of the first rows of each table in it."""
    with suppress(OSError, sqlite3.Error), file.open("rb") as stream:
        data = stream.read(limit)
        if data.startswith(_SQLITE):
            return [_pieces(text) for text in _tables(file)]
        return [_pieces(data)]
    return []


def _pieces(data: bytes) -> list[bytes]:
    """List the different lines, split at quotes."""
    between = re.split(rb"""[\r\n\0"']+""", _IMPORT.sub(b"", data))
    pieces = (piece.strip(_PUNCTUATION) for piece in between)
    return list(dict.fromkeys(piece for piece in pieces if len(piece) > 3))


def _tables(file: Path) -> Iterator[bytes]:
    # As immutable, it is neither locked nor given a journal.
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        database.text_factory = bytes
        query = "select name from sqlite_master where type = 'table' and rootpage > 0 limit ?"
        for (name,) in database.execute(query, [_MAX_TABLES]).fetchall():
            quoted = name.decode(errors="replace").replace('"', '""')
            rows = database.execute(f'select * from "{quoted}" limit {SAMPLED}')
            yield b"\n".join(v[:1000] for v in chain.from_iterable(rows) if isinstance(v, bytes))
