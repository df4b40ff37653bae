"""What `make test` does to save time. `make test ALL=1`, and so CI, does none of it."""

import os

CHOSEN = bool(os.environ.get("PULLWRIGHT_TEST_QUICK"))
_MEMORY = "/dev/shm"
_ROOM_BYTES = 2 * 2**30


def keep_files_in_memory():
    """Git and SQLite make many small files, and wait for the disk."""
    if os.access(_MEMORY, os.W_OK):
        folder = os.statvfs(_MEMORY)
        if folder.f_bavail * folder.f_frsize > _ROOM_BYTES and not folder.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY)


def share_compiled_statements():
    """SQLAlchemy would compile each statement anew for each test's engine."""
    from sqlalchemy import Engine, event
    from sqlalchemy.util import LRUCache

    class AcrossEngines(LRUCache):
        """A key starts with the engine's own dialect, and all of one name compile alike."""

        def get(self, key, default=None):
            return super().get((key[0].name, *key[1:]), default)

        def __setitem__(self, key, compiled):
            super().__setitem__((key[0].name, *key[1:]), compiled)

    cache = AcrossEngines(2000)
    event.listen(Engine, "engine_connect", lambda one: one.execution_options(compiled_cache=cache))
