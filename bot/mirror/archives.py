"""Unpacks compressed files, so that a search for forbidden text can see into them."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from bot.git.objects import MAX_OBJECT_BYTES, encode

MAX_DEPTH = 3

_STREAMS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_ZIP = b"PK\3\4"
_CHUNK_BYTES = 64 * 1024


def _members(content: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    # Imported here, because starting Python is most of a short export.
    import importlib
    import zipfile

    if content.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for member in archive.infolist():
            with suppress(RuntimeError, zipfile.BadZipFile):  # Encrypted, or packed in an unknown way.
                yield member.filename, archive.open(member)
    for start, module in _STREAMS.items():
        if content.startswith(start):
            yield "", importlib.import_module(module).open(io.BytesIO(content))


def unpacked(content: bytes, limit: int = MAX_OBJECT_BYTES, depth: int = MAX_DEPTH) -> bytes:
    """Return the names and contents in a zip, gzip, bzip2 or xz file, up to about `limit` bytes.

    For any other file the result is empty.
    """
    if not depth or not content.startswith((_ZIP, *_STREAMS)):
        return b""
    found = bytearray()
    # Each library has its own errors for a damaged file. What could be read is still searched.
    with suppress(Exception):
        for name, stream in _members(content):
            found += encode(f"{name}\n")
            start = len(found)
            with suppress(Exception):
                while len(found) < limit and (chunk := stream.read(_CHUNK_BYTES)):
                    found += chunk
            found += b"\n" + unpacked(bytes(found[start:]), limit - len(found), depth - 1)
    return bytes(found)
