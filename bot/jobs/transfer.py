"""The bot's side of what a run's pods fetch and send. `bot/web/run_transfer.py` is its door."""

import asyncio
import hmac
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from bot.jobs import outputs
from bot.jobs.files import digest
from bot.jobs.inputs import Job
from bot.jobs.outputs import Ending
from bot.jobs.source import Source

STATE = "attempt"
LONGEST_LOG_CHUNK = 512 * 1024
_LONGEST_LINE = 64 * 1024


class Busy(Exception):
    """Ask again soon."""


@dataclass
class Attempt:
    """One submission of a run. It is stored, so that a restarted bot can carry on with it."""

    name: str
    token: str = field(repr=False)
    source: Source
    preemptions: int
    submitted_at: float
    created: bool = False
    started_at: float | None = None
    log_offsets: dict[int, int] = field(default_factory=dict)
    endings: dict[int, Ending] = field(default_factory=dict)
    """By worker, in the order in which they came."""

    @classmethod
    def new(cls, run_id: str, source: Source, preemptions: int) -> "Attempt":
        name = f"pullwright-{digest(run_id)[:12]}-{secrets.token_hex(3)}"
        return cls(name, secrets.token_urlsafe(32), source, preemptions, time.time())

    def has_token(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.token.encode())


class Transfer:
    def __init__(self, job: Job, attempt: Attempt, linger: float) -> None:
        self.job, self.attempt = job, attempt
        self.workers = job.assignment.accelerator.vms
        self.changed = asyncio.Event()
        self.log_is_full = False
        self._linger = linger
        self._open = True
        self._arrived: set[int] = set()
        self._sending: set[int] = set()
        self._all_arrived, self._all_ended = asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()

    def accepts(self, token: str) -> bool:
        return self._open and self.attempt.has_token(token)

    async def save(self) -> None:
        async with self._writing:
            await self._save()

    async def _save(self) -> None:
        if self._open:
            await asyncio.to_thread(self.job.folder.save, STATE, self.attempt)

    async def close(self) -> None:
        """From here on the token is dead, and nothing more is written for this attempt."""
        async with self._writing:
            self._open = False
        self._all_arrived.set()
        self._all_ended.set()

    async def input(self, worker: int) -> Iterator[bytes] | None:
        """None while other VMs are missing. No VM starts, and no time counts, until the slice is whole."""
        self._arrived.add(worker)
        if self.attempt.started_at is None and len(self._arrived) == self.workers:
            self.attempt.started_at = time.time()
            await self.save()
            self._all_arrived.set()
            self.changed.set()
        if self.attempt.started_at is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_arrived.wait(), 20)
        return (
            self.job.stream(self.attempt.source, worker) if self.attempt.started_at and self._open else None
        )

    def _write_log(self, worker: int, data: bytes, final: bool) -> int:
        job, cut = self.job, len(data)
        if not final:
            line_end = data.rfind(b"\n") + 1
            whole_lines = self.workers > 1 and len(data) - line_end < _LONGEST_LINE
            cut = job.masker.safe_length(data, line_end if whole_lines else cut)
        text = job.masker.mask(data[:cut])
        if self.workers > 1 and text:
            text = re.sub(rb"(?m)^", b"[worker %d] " % worker, text.removesuffix(b"\n")) + b"\n"
        self.log_is_full |= job.folder.log_size() + len(text) > job.assignment.pool.max_log
        if not self.log_is_full:
            job.folder.append_log(text)
        return cut

    async def log(self, worker: int, offset: int, data: bytes, final: bool) -> int:
        """Returns where the next piece should start: what may be half a secret is left to be sent again."""
        async with self._writing:
            taken = self.attempt.log_offsets.get(worker, 0)
            if self._open and offset <= taken < offset + len(data):
                taken += await asyncio.to_thread(self._write_log, worker, data[taken - offset :], final)
                self.attempt.log_offsets[worker] = taken
                await self._save()
        if self.log_is_full:
            self.changed.set()
        return taken

    async def output(self, worker: int, read: Callable[[int], Awaitable[bytes]]) -> None:
        """Only a worker's first whole answer counts."""
        if worker in self._sending or self.attempt.started_at is None:
            raise Busy
        path = self.job.folder.scratch / f"{self.attempt.name}-{worker}"
        self._sending.add(worker)
        try:
            fits = await outputs.spool(self.job, read, path)
            async with self._writing:
                if not self._open or worker in self.attempt.endings:
                    return
                ending = Ending(1, "large-artifact")
                if fits:
                    ending = await asyncio.to_thread(outputs.unpack, self.job, worker, path)
                self.attempt.endings[worker] = ending
                await self._save()
        finally:
            self._sending.discard(worker)
            await asyncio.to_thread(path.unlink, missing_ok=True)
        self.changed.set()
        if len(self.attempt.endings) == self.workers:
            self._all_ended.set()
        elif not ending.passed:
            # When this pod exits Kubernetes ends its peers, which may be about to send their reports.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_ended.wait(), self._linger)
