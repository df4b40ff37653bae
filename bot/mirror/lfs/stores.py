"""Downloads and uploads LFS objects: through a server's batch API, or in a local repository's folder."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import unquote, urlsplit

from bot.files import atomic_write
from bot.git import Remote, processes
from bot.git.repository import environment
from bot.mirror.http import SILENT_SECONDS, HttpFailure, origin_of, send, send_json
from bot.mirror.lfs.pointers import Pointer, default_server

BATCH_SIZE = 100

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_JSON = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
_SSH = re.compile(r"ssh://([^/]+?)(?::(\d+))?/(.+)|([^/:]+):(?!//)(.+)")

Source = Callable[[Pointer], Path]


class MissingObject(Exception):
    """The store lacks an object, or has other bytes under its name."""


class Store(Protocol):
    """One side's LFS objects. A failure of the store itself is an HttpFailure or an OSError."""

    def open(self, pointer: Pointer) -> AbstractContextManager[IO[bytes]]: ...

    def upload(self, pointers: Sequence[Pointer], source: Source, ref: str) -> None:
        """Send those that the store lacks, for a push to `ref`."""


class _Folder:
    """The store of a repository on this machine, where `git-lfs` itself would look."""

    def __init__(self, repository: Path) -> None:
        self._root = (repository / ".git" if (repository / ".git").is_dir() else repository) / "lfs/objects"

    def _path(self, pointer: Pointer) -> Path:
        return self._root / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid

    def open(self, pointer: Pointer) -> IO[bytes]:
        if not self._path(pointer).is_file():
            raise MissingObject
        return self._path(pointer).open("rb")

    def upload(self, pointers: Sequence[Pointer], source: Source, ref: str) -> None:
        for pointer in pointers:
            if not (path := self._path(pointer)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with source(pointer).open("rb") as content, atomic_write(path) as copy:
                    shutil.copyfileobj(content, copy)


class _Server:
    def __init__(self, remote: Remote, url: str | None) -> None:
        self._remote, self._url = remote, url

    def _login_over_ssh(self, address: re.Match[str], operation: str) -> tuple[str, dict[str, str]]:
        host, port, path = address[1] or address[4], address[2], address[3] or address[5]
        command = [*shlex.split(self._remote.ssh_command or "ssh"), *(["-p", port] if port else [])]
        command += ["--", host, shlex.join(["git-lfs-authenticate", path, operation])]
        try:
            done = processes.run(command, b"", environment(), SILENT_SECONDS, writes=False)
        except subprocess.TimeoutExpired:
            raise HttpFailure(f"{host} did not answer git-lfs-authenticate") from None
        if done.returncode:
            raise HttpFailure(f"git-lfs-authenticate failed: {done.stderr.decode(errors='replace').strip()}")
        login = json.loads(done.stdout)
        return login["href"], login.get("header") or {}

    def _endpoint(self, operation: str) -> tuple[str, dict[str, str]]:
        if not self._url and (address := _SSH.fullmatch(self._remote.url)):
            return self._login_over_ssh(address, operation)
        url = self._url or default_server(self._remote.url)
        return url, {"Authorization": self._remote.authorization} if self._remote.token else {}

    def batch(self, operation: str, pointers: Sequence[Pointer], ref: str = "") -> dict[Pointer, Any]:
        """Return the server's answer for each object, with the headers that each action needs."""
        url, login = self._endpoint(operation)
        objects = [pointer._asdict() for pointer in pointers]
        request: dict[str, object] = {"operation": operation, "transfers": ["basic"], "objects": objects}
        if ref:
            request["ref"] = {"name": ref}
        reply = send_json("POST", f"{url.rstrip('/')}/objects/batch", _JSON | login, request)
        answers = {answer["oid"]: answer for answer in reply["objects"]}
        for action in (one for answer in answers.values() for one in (answer.get("actions") or {}).values()):
            # The content is often on another host, which must not be given our token.
            own = login if origin_of(action["href"]) == origin_of(url) else {}
            action["header"] = own | (action.get("header") or {})
        return {pointer: answers[pointer.oid] for pointer in pointers}

    @contextmanager
    def open(self, pointer: Pointer) -> Iterator[IO[bytes]]:
        answer = self.batch("download", [pointer])[pointer]
        if error := answer.get("error"):
            raise MissingObject if error["code"] in (404, 410, 422) else HttpFailure(str(error["message"]))
        action = answer["actions"]["download"]
        with send("GET", action["href"], action["header"]) as reply:
            yield reply
            if reply.length:
                raise HttpFailure("the download was cut short")

    def upload(self, pointers: Sequence[Pointer], source: Source, ref: str) -> None:
        for start in range(0, len(pointers), BATCH_SIZE):
            for pointer, answer in self.batch("upload", pointers[start : start + BATCH_SIZE], ref).items():
                if error := answer.get("error"):
                    raise HttpFailure(f"object {pointer.oid} was refused: {error['message']}")
                self._put(pointer, answer.get("actions") or {}, source)

    @staticmethod
    def _put(pointer: Pointer, actions: Any, source: Source) -> None:
        if upload := actions.get("upload"):
            headers = {"Content-Type": "application/octet-stream", **upload["header"]}
            # Some servers ask for chunks, and a request must not have both.
            headers = {name: value for name, value in headers.items() if name.lower() != "transfer-encoding"}
            headers["Content-Length"] = str(pointer.size)
            with source(pointer).open("rb") as content, send("PUT", upload["href"], headers, content):
                pass
        if verify := actions.get("verify"):
            body = json.dumps(pointer._asdict()).encode()
            with send("POST", verify["href"], _JSON | verify["header"], body):
                pass


def store_of(remote: Remote, url: str | None) -> Store:
    """Return the store at `url`, or else where `git-lfs` would look for the remote's."""
    if not url and remote.url.startswith(("/", "file://")):
        return _Folder(Path(remote.url if remote.url[0] == "/" else unquote(urlsplit(remote.url).path)))
    return _Server(remote, url)


def try_server(remote: Remote, url: str | None) -> None:
    """Ask a server about an object that it need not have. Raises HttpFailure unless it answers properly."""
    try:
        if isinstance(store := store_of(remote, url), _Server):
            store.batch("download", [Pointer("0" * 64, 1)])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise HttpFailure("its answer is not the batch API's") from None


def download(store: Store, pointer: Pointer, target: Path) -> None:
    """Copy an object to a file, which exists afterwards only if its bytes are the ones that were named."""
    digest, left = hashlib.sha256(), pointer.size
    with atomic_write(target) as copy:
        with store.open(pointer) as content:
            while left >= 0 and (chunk := content.read(1024 * 1024)):
                digest.update(chunk)
                left -= copy.write(chunk)
        if left or digest.hexdigest() != pointer.oid:
            raise MissingObject
