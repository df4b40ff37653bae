"""Runs the migrations once for each process, and not for each test's SQLite file."""

import functools
import tempfile
from contextlib import suppress
from pathlib import Path

from bot.store.database import Database

_open = Database.open


@functools.cache
def _migrated():
    with tempfile.TemporaryDirectory() as folder:
        _open(f"sqlite:///{folder}/empty.db").close()
        return Path(folder, "empty.db").read_bytes()


def start_from_a_copy():
    """From now on, a new file in a folder that exists starts as a copy of what the migrations made."""

    def open_copy(url, *args, **options):
        path = Path(url.removeprefix("sqlite:///"))
        if path.is_absolute() and not path.exists():
            content = _migrated()
            with suppress(OSError), path.open("xb") as file:
                file.write(content)
        return _open(url, *args, **options)

    Database.open = staticmethod(open_copy)
