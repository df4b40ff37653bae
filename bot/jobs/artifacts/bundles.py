"""A folder of artifacts as two objects: a tar file, and an index that says where each file lies in it.

Ten thousand files then cost two uploads, and no name that a job chose becomes a key in the store.
"""

import hashlib
import os
import secrets
import shutil
import tarfile
import tempfile
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from bot.files import sync_folder
from bot.jobs.artifacts.blobs import CHUNK, Blob, in_thread
from bot.jobs.artifacts.folders import RunFolder
from bot.jobs.artifacts.objects import Storage, StoredObject

ENDINGS = (".tar", ".json")
# Each run has one of these, so that a large move holds up few others.
_MOVING = [threading.Lock() for _ in range(64)]


@dataclass(frozen=True)
class _Member:
    name: str
    offset: int
    size: int
    executable: bool
    sha256: str


def _add(tar: tarfile.TarFile, name: str, path: Path) -> _Member:
    status, header = path.stat(), tarfile.TarInfo(name)
    header.size, header.mode, header.mtime = status.st_size, status.st_mode & 0o755, int(status.st_mtime)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        tar.addfile(header, file)
    padded = header.size + -header.size % tarfile.BLOCKSIZE
    return _Member(name, tar.offset - padded, header.size, bool(header.mode & 0o100), sha256)


def new_name(run_key: str) -> str:
    """A bundle name that was never used, so that a replica which has lost its lease can overwrite nothing."""
    return f"runs/{run_key}/artifacts-{secrets.token_hex(6)}"


def upload(storage: Storage, run_key: str, folder: RunFolder) -> list[str]:
    """Store a folder's artifacts as one bundle, and list its name. With none, do nothing. It blocks."""
    if not (files := folder.artifact_files()):
        return []
    name = new_name(run_key)
    with tempfile.NamedTemporaryFile(dir=folder.path) as draft:
        with tarfile.open(fileobj=draft, mode="w") as tar:
            members = [_add(tar, member, path) for member, path in files.items()]
        draft.flush()
        storage.put(f"{name}.tar", Path(draft.name))
    storage.put(f"{name}.json", msgspec.json.encode(members))
    return [name]


def in_folder(data_folder: Storage, folder: RunFolder) -> list[str]:
    """List the bundles in a run's own folder, after moving any loose artifacts there into one. It blocks.

    The loose files are deleted only once their bundle is whole. If a crash leaves some of them, the next call
    bundles those again, which repeats them and loses nothing.
    """
    with _MOVING[hash(folder.key) % len(_MOVING)]:
        if folder.artifacts.exists():
            before = folder.path.stat()
            try:
                upload(data_folder, folder.key, folder)
                sync_folder(folder.path)
                shutil.rmtree(folder.artifacts)
            finally:
                # The folder's time says when the run is pruned.
                os.utime(folder.path, (before.st_atime, before.st_mtime))
        return names_in(folder)


def names_in(folder: RunFolder) -> list[str]:
    """List the bundles that a run's own folder already has. It blocks."""
    return [f"runs/{folder.key}/{index.stem}" for index in sorted(folder.path.glob("artifacts-*.json"))]


class _Reader:
    """Reads ahead, so that many small files in a row take few requests."""

    def __init__(self, storage: Storage, tar: StoredObject) -> None:
        self._storage, self._tar = storage, tar
        self._window = (0, b"")

    async def read(self, offset: int, start: int, end: int) -> bytes:
        start, end, (at, data) = offset + start, offset + end, self._window
        if not at <= start < end <= at + len(data):
            ahead = min(self._tar.size, max(end, start + CHUNK))
            at, data = self._window = start, await in_thread(self._storage.read, self._tar, start, ahead)
        return data[start - at : end - at]


def contents(storage: Storage, name: str) -> dict[str, Blob] | None:
    """A bundle's files by name, or None if the bundle is gone. It blocks."""
    tar, index = (storage.find(name + ending) for ending in ENDINGS)
    if tar is None or index is None:
        return None
    reader = _Reader(storage, tar)
    return {
        each.name: Blob(each.size, partial(reader.read, each.offset), each.executable, each.sha256)
        for each in msgspec.json.decode(storage.read(index, 0, index.size), type=list[_Member])
    }
