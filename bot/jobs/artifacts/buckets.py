"""S3 and Google Cloud Storage, through obstore, which is an optional extra. Calls block."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import GCSStore, S3Store

from bot.jobs.artifacts.objects import BadStorage, StoredObject
from bot.jobs.request import Outage

# Whoever calls us asks again, and a page should not wait minutes for its 503.
_RETRIES: Any = {"max_retries": 1, "retry_timeout": timedelta(seconds=10)}


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:400]


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise Outage(f"the bucket failed: {_first_line(error)}") from error


def _entry(meta: Any) -> StoredObject:
    return StoredObject(meta["path"], meta["size"], meta["last_modified"].timestamp(), meta["e_tag"])


class Bucket:
    def __init__(self, scheme: str, name: str, folder: str, options: Mapping[str, Any]) -> None:
        """Open a bucket. The library takes keys from the environment, or else uses the machine's identity."""
        plain: Any = {"allow_http": True} if options.get("endpoint", "").startswith("http://") else None
        kind = S3Store if scheme == "s3" else GCSStore
        try:
            self._store = kind(
                name, prefix=folder or None, client_options=plain, retry_config=_RETRIES, **options
            )
        except (BaseError, ValueError, OSError) as error:
            raise BadStorage(f"the bucket cannot be used: {_first_line(error)}") from None

    def put(self, key: str, content: Path | bytes) -> None:
        with _as_outage():
            self._store.put(key, content, max_concurrency=2)

    def find(self, key: str) -> StoredObject | None:
        with _as_outage(), suppress(FileNotFoundError):
            return _entry({**self._store.head(key), "path": key})
        return None

    def read(self, entry: StoredObject, start: int, end: int) -> bytes:
        wanted: Any = {"range": (start, end)} | ({"if_match": entry.version} if entry.version else {})
        with _as_outage():
            return bytes(self._store.get(entry.key, options=wanted).bytes())

    def copy(self, source: str, target: str) -> None:
        with _as_outage():
            self._store.copy(source, target)

    def under(self, folder: str) -> Iterator[StoredObject]:
        with _as_outage():
            for page in self._store.list(folder):
                yield from map(_entry, page)

    def _delete(self, key: str) -> None:
        with _as_outage(), suppress(FileNotFoundError):
            self._store.delete(key)

    def delete(self, keys: Sequence[str]) -> None:
        # Several at once, since a large upload leaves thousands of parts.
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(self._delete, keys))
