"""The state that a runner saves so that a restarted bot, or another replica, can carry on with a run.

A server keeps it in its database, where a replica that has lost its lease can write nothing. So whatever
must not happen twice is saved first.
"""

import asyncio
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Literal, TypeVar

import msgspec

from bot.jobs.artifacts.folders import JobFiles, run_key
from bot.jobs.request import Outage

State = TypeVar("State")
Name = Literal["attempt", "ticket", "result", "starts", "cluster", "bundles", "log", "times"]
Edit = Callable[[str | None], str | None]
_EDITING = threading.Lock()


def _decoded(text: str | None, kind: type[State]) -> State | None:
    with suppress(msgspec.DecodeError):
        return None if text is None else msgspec.json.decode(text, type=kind)
    return None


class Journal(ABC):
    """Every call may raise Outage."""

    @abstractmethod
    async def _read(self, name: Name, key: str) -> str | None: ...

    @abstractmethod
    async def _edit(self, name: Name, key: str, change: Edit, log: bytes) -> str | None:
        """As one step, store what `change` returns and add `log` to the run's live log. None does neither."""

    @abstractmethod
    async def _read_all(self, name: Name) -> dict[str, str]: ...

    @abstractmethod
    async def _delete(self, name: Name, key: str) -> None: ...

    @abstractmethod
    async def build_number(self, repo_id: int, key: str) -> int:
        """The run's number within its repository. It is the same on every VM and after a restart."""

    @abstractmethod
    async def expire(self, live_keys: Collection[str], files_before: float) -> None:
        """Forget ended runs' working state, and the file lists of those that ended before `files_before`."""

    def deadline(self) -> float:
        """Until when, by `time.monotonic`, no other replica can be in charge of the runs."""
        return math.inf

    def ensure_held(self) -> None:
        """Raise Outage if the lease has run out. Call it just before starting anything elsewhere."""
        if time.monotonic() >= self.deadline():
            raise Outage("this replica's lease has run out")

    async def load(self, name: Name, run_id: str, kind: type[State]) -> State | None:
        return _decoded(await self._read(name, run_key(run_id)), kind)

    async def every(self, name: Name, kind: type[State]) -> dict[str, State]:
        found = {key: _decoded(text, kind) for key, text in (await self._read_all(name)).items()}
        return {key: state for key, state in found.items() if state is not None}

    async def save(self, name: Name, run_id: str, state: object) -> None:
        text = msgspec.json.encode(state).decode()
        await self._edit(name, run_key(run_id), lambda _: text, b"")

    async def change(
        self, name: Name, run_id: str, kind: type[State], change: Callable[[State], bool], log: bytes = b""
    ) -> State | None:
        """Change a stored state atomically. `change` alters it in place, and returns whether it did."""

        def edit(text: str | None) -> str | None:
            state = _decoded(text, kind)
            return msgspec.json.encode(state).decode() if state is not None and change(state) else None

        return _decoded(await self._edit(name, run_key(run_id), edit, log), kind)

    async def forget(self, name: Name, run_id: str) -> None:
        await self._delete(name, run_key(run_id))


class SharedJournal(Journal):
    """A journal that all replicas see. It also holds logs while they grow, which an object cannot."""

    @abstractmethod
    async def log_size(self, key: str) -> int: ...

    @abstractmethod
    async def read_log(self, key: str, start: int, end: int) -> bytes: ...

    @abstractmethod
    async def append_log(self, key: str, at: int, data: bytes) -> None:
        """Append to a live log, but only if it is `at` bytes long."""

    @abstractmethod
    async def drop_log(self, key: str) -> None: ...

    @abstractmethod
    async def live_logs(self) -> list[str]: ...


class DiskJournal(Journal):
    """The journal as files in each run's folder, for `pullwright jobs run`, which has no database."""

    def __init__(self, files: JobFiles) -> None:
        self._files = files

    def _text(self, name: Name, key: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self._files.run(key).path / f"{name}.json").read_text("utf-8", "replace")
        return None

    async def _read(self, name: Name, key: str) -> str | None:
        return await asyncio.to_thread(self._text, name, key)

    async def _edit(self, name: Name, key: str, change: Edit, log: bytes) -> str | None:
        def step() -> str | None:
            with _EDITING:
                if (text := change(before := self._text(name, key))) is None:
                    return before
                folder = self._files.run(key)
                folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                if log:
                    folder.append_log(log)
                folder.save(name, msgspec.Raw(text))
                return text

        return await asyncio.to_thread(step)

    async def _read_all(self, name: Name) -> dict[str, str]:
        keys = [folder.path.name for folder in await asyncio.to_thread(self._files.runs_with, name)]
        return {key: text for key in keys if (text := await self._read(name, key))}

    async def _delete(self, name: Name, key: str) -> None:
        await asyncio.to_thread(self._files.run(key).forget, name)

    async def build_number(self, repo_id: int, key: str) -> int:
        return await asyncio.to_thread(self._files.build_number, repo_id, key)

    async def expire(self, live_keys: Collection[str], files_before: float) -> None:
        """Its files go with their folders."""
