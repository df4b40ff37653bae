"""The format of the stream between the bot and a job: for each file, a line of JSON and then its bytes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

CHUNK = 1 << 20


def read_header(stream: IO[bytes]) -> dict[str, Any]:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError("the job's input ended early")
    header: dict[str, Any] = json.loads(line)
    return header


def chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, CHUNK))
        if not chunk:
            raise EOFError("a file ended early")
        size -= len(chunk)
        yield chunk


def header(kind: str, **fields: object) -> bytes:
    return json.dumps({"kind": kind, **fields}).encode() + b"\n"


def of_file(kind: str, name: str, path: Path) -> Iterator[bytes]:
    status, name = path.stat(), name.encode(errors="replace").decode()
    yield header(kind, name=name, size=status.st_size, executable=bool(status.st_mode & 0o100))
    with path.open("rb") as file:
        yield from chunks(file, status.st_size)
