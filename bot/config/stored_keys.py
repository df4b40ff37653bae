"""The file in which set-up keeps the App's keys. Its lines are `NAME=value`, as in any env file."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

FILE_NAME = "app.env"
# Several times what the keys take.
_ROOM = 16 * 1024


def read(data_dir: Path) -> dict[str, str]:
    """Empty if there is no such file. Raises OSError, or ValueError that names a bad line."""
    try:
        text = (data_dir / FILE_NAME).read_text("utf-8-sig", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    values = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if equals and name.isidentifier() and "\0" not in value:
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
            values[name] = value[1:-1] if quoted else value
        elif line and not line.startswith("#"):
            raise ValueError(f"line {number} is not NAME=value")
    return values


@contextmanager
def _draft(data_dir: Path, content: bytes) -> Iterator[Path]:
    """A file that is wholly on disk, and that only its owner could ever read."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(prefix=f".{FILE_NAME}.", dir=data_dir)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def rehearse(data_dir: Path) -> None:
    """Raises the OSError that `write` would, so that keys are asked for only when they can be kept."""
    with _draft(data_dir, bytes(_ROOM)) as first, _draft(data_dir, b"") as second:
        first.replace(second)


def write(data_dir: Path, values: Mapping[str, str]) -> None:
    """Replaces the file in one step."""
    lines = [
        name + "=" + value.strip().replace("\r", "").replace("\n", "\\n") for name, value in values.items()
    ]
    with _draft(data_dir, "\n".join([*lines, ""]).encode()) as draft:
        draft.replace(data_dir / FILE_NAME)
    folder = os.open(data_dir, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
