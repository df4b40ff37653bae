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


def _members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each file in an archive. Any other file has none."""
    # Imported here, because starting Python is most of a short export.
    import importlib
    import zipfile

    head = file.read(8)
    file.seek(0)
    if head.startswith(_ZIP):
        archive = zipfile.ZipFile(file)
        for member in archive.infolist():
            with suppress(RuntimeError, zipfile.BadZipFile):  # Encrypted, or packed in an unknown way.
                yield member.filename, archive.open(member)
    for start, module in _STREAMS.items():
        if head.startswith(start):
            yield "", importlib.import_module(module).open(file)


def streamed(file: IO[bytes], depth: int = MAX_DEPTH) -> Iterator[bytes]:
    """Yield the names and contents in an archive of any size, in chunks, as far as it can be read."""
    with suppress(Exception):
        for name, stream in _members(file) if depth else ():
            yield encode(f"\n{name}\n")
            with suppress(Exception):
                while chunk := stream.read(_CHUNK_BYTES):
                    yield chunk
                stream.seek(0)
                yield from streamed(stream, depth - 1)


def unpacked(content: bytes, limit: int = MAX_OBJECT_BYTES, depth: int = MAX_DEPTH) -> bytes:
    """Return the names and contents in a zip, gzip, bzip2 or xz file, up to about `limit` bytes.

    For any other file the result is empty.
    """
    if not depth or not content.startswith((_ZIP, *_STREAMS)):
        return b""
    found = bytearray()
    # Each library has its own errors for a damaged file. What could be read is still searched.
    with suppress(Exception):
        for name, stream in _members(io.BytesIO(content)):
            found += encode(f"{name}\n")
            start = len(found)
            with suppress(Exception):
                while len(found) < limit and (chunk := stream.read(_CHUNK_BYTES)):
                    found += chunk
            found += b"\n" + unpacked(bytes(found[start:]), limit - len(found), depth - 1)
    return bytes(found)
