"""An object store, named by a URL. Calls block."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from bot.files import atomic_write
from bot.jobs.request import Outage

_OPTIONS = {"s3": {"endpoint", "region"}, "gs": set(), "file": set()}


class BadStorage(Exception):
    """The URL cannot be used. The message does not quote it, in case it holds a password."""


@dataclass(frozen=True)
class StoredObject:
    key: str
    size: int
    modified: float
    version: str | None
    """Differs once the object has been replaced."""


class Storage(Protocol):
    """Keys are paths of plain names. Every call raises Outage if the store fails."""

    def put(self, key: str, content: Path | bytes) -> None:
        """Store an object. Readers see all of it or none of it."""

    def find(self, key: str) -> StoredObject | None: ...

    def read(self, entry: StoredObject, start: int, end: int) -> bytes: ...

    def copy(self, source: str, target: str) -> None: ...

    def under(self, folder: str) -> Iterator[StoredObject]: ...

    def delete(self, keys: Sequence[str]) -> None:
        """Delete objects. A key that is not there is no error."""


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Outage(f"the storage folder failed: {error}") from error


class FolderStorage:
    """A folder as an object store: the data folder, or one that all replicas mount."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def _entry(self, key: str, status: os.stat_result) -> StoredObject:
        return StoredObject(key, status.st_size, status.st_mtime, str(status.st_ino))

    def put(self, key: str, content: Path | bytes) -> None:
        target = self.root / key
        with _as_outage():
            # Not the root itself: if that is missing, so is the volume.
            self.root.stat()
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(target) as file:
                if isinstance(content, bytes):
                    file.write(content)
                else:
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, file)

    def find(self, key: str) -> StoredObject | None:
        with _as_outage():
            with suppress(FileNotFoundError):
                return self._entry(key, (self.root / key).stat())
            self.root.stat()
        return None

    def read(self, entry: StoredObject, start: int, end: int) -> bytes:
        with _as_outage(), (self.root / entry.key).open("rb") as file:
            if entry.version not in (None, str(os.fstat(file.fileno()).st_ino)):
                raise Outage(f"{entry.key} was replaced while it was being read")
            file.seek(start)
            return file.read(end - start)

    def copy(self, source: str, target: str) -> None:
        try:
            self.root.stat()
            (self.root / target).parent.mkdir(parents=True, exist_ok=True)
            # An object is never changed in place, so two may share their bytes.
            os.link(self.root / source, self.root / target)
        except OSError:
            self.put(target, self.root / source)

    def under(self, folder: str) -> Iterator[StoredObject]:
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names):
                if entry := self.find(path.relative_to(self.root).as_posix()):
                    yield entry

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            with _as_outage():
                (self.root / key).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(key).parents[:-2]:
                    (self.root / folder).rmdir()


def open_storage(url: str) -> Storage:
    """Open the store that a URL names, without contacting it. Raises BadStorage."""
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
    except ValueError:
        raise BadStorage("PULLWRIGHT_STORAGE_URL is not a URL") from None
    if parts.scheme not in _OPTIONS:
        raise BadStorage("PULLWRIGHT_STORAGE_URL must start with s3://, gs:// or file://")
    if "@" in parts.netloc:
        raise BadStorage("PULLWRIGHT_STORAGE_URL takes no keys; give them in the AWS_ or GOOGLE_ variables")
    if parts.fragment or set(options) - _OPTIONS[parts.scheme]:
        raise BadStorage("PULLWRIGHT_STORAGE_URL takes only the options `endpoint` and `region`, for s3://")
    if parts.scheme == "file":
        if parts.netloc not in ("", "localhost") or not parts.path.startswith("/") or "%00" in parts.path:
            raise BadStorage(
                "PULLWRIGHT_STORAGE_URL needs a whole path after file://, as in file:///srv/runs"
            )
        return FolderStorage(Path(unquote(parts.path)))
    if not parts.netloc:
        raise BadStorage(f"PULLWRIGHT_STORAGE_URL needs a bucket, as in {parts.scheme}://BUCKET/FOLDER")
    if not options.get("endpoint", "https://").startswith(("https://", "http://")):
        raise BadStorage("the `endpoint` in PULLWRIGHT_STORAGE_URL must start with https:// or http://")
    try:
        from bot.jobs.artifacts.buckets import Bucket
    except ImportError:
        raise BadStorage("a bucket needs its client: install Pullwright with the `storage` extra") from None
    return Bucket(parts.scheme, parts.netloc, unquote(parts.path).strip("/"), options)
