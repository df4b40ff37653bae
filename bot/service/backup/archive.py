"""The backup's format: lines of JSON, gzipped.

A header, then for each table an object with its columns and an array for each row, and last the SHA-256 of
all the lines before it. Bytes are in Base64.
"""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from datetime import datetime
from io import BufferedReader, RawIOBase
from typing import IO, Annotated, Any, TypeVar, cast

import msgspec

from bot.service.backup.layouts import TableLayout, layouts, revisions
from bot.service.backup.rows import Contents, Row

Value = TypeVar("Value")
VERSION = 1
MAX_LINE = 64 << 20
_FORMAT = "pullwright-backup"
_OPENING = b'{"format":"pullwright-backup",'
_LOOKALIKES = {
    b"SQLite format 3": "it is an SQLite database; back that up with `pullwright db backup`",
    b"PGDMP": "it is pg_dump's; restore it with pg_restore, and back that up with `pullwright db backup`",
}


class BadBackup(Exception):
    """A backup cannot be written or read. The message is worded to follow the file's name."""


class _Version(msgspec.Struct):
    format: str
    version: int


class _Header(_Version):
    revision: str
    taken_at: Annotated[datetime, msgspec.Meta(tz=True)]


class _Table(msgspec.Struct):
    table: str
    columns: list[str]


class _End(msgspec.Struct):
    sha256: str


def write(file: IO[bytes], contents: Contents, taken_at: datetime) -> tuple[dict[str, int], str]:
    """Write a backup. Returns the number of rows in each table, and the checksum."""
    checksum, counts = hashlib.sha256(), {}
    with gzip.GzipFile("", "wb", 3, file) as packed:

        def put(value: object) -> None:
            if len(line := msgspec.json.encode(value) + b"\n") > MAX_LINE:
                raise BadBackup(f"cannot hold a row of more than {MAX_LINE >> 20} MiB")
            checksum.update(line)
            packed.write(line)

        put(_Header(_FORMAT, VERSION, contents.revision, taken_at))
        for layout, rows in contents.tables:
            put(_Table(layout.name, list(layout.columns)))
            counts[layout.name] = 0
            for row in rows:
                put(row)
                counts[layout.name] += 1
        put(end := _End(checksum.hexdigest()))
    return counts, end.sha256


class BackupReader:
    """Reads a backup as a stream. The checksum is verified only once every table has been read."""

    def __init__(self, source: IO[bytes]) -> None:
        file = BufferedReader(cast(RawIOBase, source))
        self._file = gzip.GzipFile(fileobj=file) if file.peek(1)[:1] == b"\x1f" else file
        self._checksum, self._number, self._line = hashlib.sha256(), 0, b""
        self._line = self._read(1000)
        if not self._line.startswith(_OPENING):
            hints = [hint for start, hint in _LOOKALIKES.items() if self._line.startswith(start)]
            raise BadBackup(": ".join(["is not a Pullwright backup", *hints]) if self._line else "is empty")
        if (version := self._decode(_Version).version) != VERSION:
            raise BadBackup(f"is in format {version}, and this Pullwright reads format {VERSION}; upgrade it")
        header = self._decode(_Header)
        if header.revision not in revisions():
            raise BadBackup(f"comes from a newer Pullwright (revision {header.revision!r}); upgrade to that")
        self.taken_at = header.taken_at
        self.contents = Contents(header.revision, self._tables(header.revision))

    def _read(self, limit: int) -> bytes:
        self._number += 1
        try:
            return self._file.readline(limit)
        except EOFError:
            raise BadBackup("is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise BadBackup(f"is damaged: {error}") from None

    def _advance(self) -> None:
        self._checksum.update(self._line)
        self._line = self._read(MAX_LINE)
        if not self._line.endswith(b"\n"):
            too_long = f"is damaged: line {self._number} is longer than {MAX_LINE >> 20} MiB"
            raise BadBackup(too_long if len(self._line) == MAX_LINE else "is cut short")

    def _decode(self, kind: type[Value]) -> Value:
        try:
            return msgspec.json.decode(self._line, type=kind)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            if not self._line.endswith(b"\n"):
                raise BadBackup("is cut short") from None
            raise BadBackup(f"is damaged at line {self._number}: {error}") from None

    def _rows(self, layout: TableLayout) -> Iterator[Row]:
        kind: Any = tuple.__class_getitem__(tuple(one | None for one in layout.columns.values()))
        while self._line.startswith(b"["):
            yield self._decode(kind)
            self._advance()

    def _tables(self, revision: str) -> Iterator[tuple[TableLayout, Iterator[Row]]]:
        """Yield each table and its rows, with tables and columns in the order that the file has."""
        expected = {layout.name: layout.columns for layout in layouts(revision)}
        self._advance()
        while expected:
            found = self._decode(_Table)
            columns = expected.pop(found.table, None)
            if columns is None or sorted(columns) != sorted(found.columns):
                raise BadBackup(f"is damaged at line {self._number}: revision {revision} has no such table")
            self._advance()
            layout = TableLayout(found.table, {name: columns[name] for name in found.columns})
            yield layout, self._rows(layout)
        self._check_end()

    def check_rest(self) -> None:
        """Skip the remaining rows, and verify the checksum."""
        while not self._line.startswith(b'{"sha256"'):
            self._advance()
        self._check_end()

    def _check_end(self) -> None:
        if self._decode(_End).sha256 != self._checksum.hexdigest():
            raise BadBackup("is damaged: its checksum does not match")
        if self._read(1):
            raise BadBackup("is damaged: something follows its end")
