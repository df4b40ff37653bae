"""The bot's side of what a run's pods fetch and send. Its routes are in `bot/web/runs/transfer.py`.

With shared storage any replica may answer a pod. All that they must agree on is in the stored `PodAttempt`.
"""

import asyncio
import hmac
import re
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

import msgspec

from bot.git import Remote
from bot.jobs.artifacts.folders import digest
from bot.jobs.artifacts.journal import Name
from bot.jobs.artifacts.store import ArtifactStore, WorkerUploads
from bot.jobs.artifacts.upload_parts import PART_BYTES, Parts
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.stream import Feed, feed
from bot.jobs.request import Outage, Unrunnable, Work
from bot.jobs.results import outputs
from bot.jobs.results.outputs import WorkerEnding
from bot.jobs.source import Source
from bot.model.runs import RunRequest

STATE: Name = "attempt"
LONGEST_LOG_CHUNK = 512 * 1024
_LONGEST_LINE = 64 * 1024
_SECONDS_TO_HOLD = 20
# Twice what a pod sends at once, as a part that it has given up on may still be under way.
_MAX_PARTS_AT_ONCE = 8
_MAX_WAIT_NOTES = 20
_OUTAGE_NOTE_SECONDS = 30
_UNMASKABLE = (
    b"[pullwright] A secret was changed during the run, so output that cannot be masked is left out.\n"
)


class Busy(Exception):
    """This replica cannot serve the request yet, so the pod should ask again soon."""


@dataclass(frozen=True)
class StoredWork:
    """What a replica needs to know of a run that it did not start. It holds no credential."""

    request: RunRequest
    repo_id: int
    full_name: str
    web_url: str
    pull: int | None
    rehearsal: bool
    number: int

    @classmethod
    def of(cls, job: Job) -> "StoredWork":
        work, rehearsal = job.work, job.work.is_rehearsal
        return cls(work.request, work.repo_id, work.full_name, work.web_url, work.pull, rehearsal, job.number)

    @property
    def work(self) -> Work:
        return Work(
            self.request, self.repo_id, self.full_name, self.web_url, self.pull, Remote(""), self.rehearsal
        )


@dataclass
class PodAttempt:
    """One submission of a run. It is stored before its Job is made, so no other is made by mistake."""

    name: str
    token: str = field(repr=False)
    source: Source
    preemptions: int
    submitted_at: float
    created: bool = False
    started_at: float | None = None
    log_offsets: dict[int, int] = field(default_factory=dict)
    endings: dict[int, WorkerEnding] = field(default_factory=dict)
    """By worker, in the order in which they came."""
    subject: StoredWork | None = None
    replaces: str | None = None
    """The Job of the attempt before, which goes first."""
    arrived: set[int] = field(default_factory=set)
    handed: dict[int, WorkerUploads] = field(default_factory=dict)
    logged: int = 0
    log_is_full: bool = False
    secrets_mark: str | None = None
    """Tells whether a replica knows the secrets that the pods were given. Too short to test guesses by."""
    has_gap: bool = False
    outage_at: float | None = None
    """When a pod was last turned away because our own storage was down."""

    @classmethod
    def new(cls, run_id: str, source: Source, preemptions: int) -> "PodAttempt":
        name = f"pullwright-{digest(run_id)[:12]}-{secrets.token_hex(3)}"
        return cls(name, secrets.token_urlsafe(32), source, preemptions, time.time())

    def has_token(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.token.encode())


def _unquoted(ending: WorkerEnding) -> WorkerEnding:
    """Remove all that the job wrote from an ending, for when its secrets cannot be masked."""
    timed = tuple(replace(each, error="") for each in ending.findings.benchmarks)
    findings = replace(ending.findings, fault="", benchmarks=timed)
    return replace(ending, tally=replace(ending.tally, failed_tests=[]), findings=findings)


class PodSession:
    """Answers the requests of one attempt's pods: for their input, and with their logs and output."""

    def __init__(self, job: Job, attempt: PodAttempt, linger: float, store: ArtifactStore) -> None:
        self.job, self.attempt = job, attempt
        self.workers = job.assignment.accelerator.vms
        self.changed = asyncio.Event()
        self.store, self._id, self._linger = store, job.work.request.id, linger
        known = msgspec.json.encode(job.secrets, order="sorted")
        self._mark = hmac.digest(attempt.token.encode(), known, "sha256").hex()[:4]
        self._open = True
        self._sending: set[int] = set()
        self._parts_under_way = Counter[int]()
        self._wait_notes: set[str] = set()
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    @property
    def log_is_full(self) -> bool:
        return self.attempt.log_is_full

    @property
    def _can_mask(self) -> bool:
        return self.attempt.secrets_mark in (None, self._mark)

    def accepts(self, token: str) -> bool:
        return self._open and self.attempt.has_token(token)

    def learn(self, stored: PodAttempt | None) -> None:
        if stored is None or stored.name != self.attempt.name:
            self._open = False
        else:
            self.attempt = stored

    def _announce(self) -> None:
        self.changed.set()
        self._changed.set()
        self._changed = asyncio.Event()

    async def refresh(self) -> None:
        """Reload the attempt, to see what pods have sent to other replicas."""
        if self.store.is_shared:
            async with self._writing:
                self.learn(await self.store.journal.load(STATE, self._id, PodAttempt))

    async def _change(self, change: Callable[[PodAttempt], bool], log: bytes = b"") -> None:
        def if_current(stored: PodAttempt) -> bool:
            return stored.name == self.attempt.name and change(stored)

        if self._open:
            self.learn(await self.store.logs.append(self._id, log, PodAttempt, if_current))

    async def mark_created(self) -> None:
        def change(stored: PodAttempt) -> bool:
            stored.created = True
            return True

        async with self._writing:
            await self._change(change)

    async def note_wait(self, why: str) -> None:
        """Say in the log why the job has not started. Each reason is given once."""
        if why in self._wait_notes or len(self._wait_notes) >= _MAX_WAIT_NOTES:
            return
        async with self._writing:
            await self._change(lambda stored: stored.started_at is None, f"[pullwright] {why}\n".encode())
        self._wait_notes.add(why)

    async def note_outage(self) -> None:
        """Record that a pod could not be served, so that the time it loses is not held against the job."""

        def change(stored: PodAttempt) -> bool:
            stored.outage_at = now
            return True

        if (now := time.time()) - (self.attempt.outage_at or 0) > _OUTAGE_NOTE_SECONDS:
            with suppress(Outage, OSError):
                async with self._writing:
                    await self._change(change)

    async def close(self) -> None:
        """End the session. This replica writes nothing more for the attempt."""
        async with self._writing:
            self._open = False
        self._announce()

    async def _wait(self, has_happened: Callable[[PodAttempt], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._open and not has_happened(self.attempt) and (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), min(1, left))
            await self.refresh()

    async def input(self, worker: int, offset: int = 0) -> Feed | None:
        """A VM's input, or None until all VMs have called in. No VM starts, and no time counts, till then."""

        def arrive(stored: PodAttempt) -> bool:
            stored.arrived.add(worker)
            if stored.started_at is None and len(stored.arrived) == self.workers:
                stored.started_at = time.time()
            # If the VMs are given different secrets, no replica knows them all.
            stored.secrets_mark = self._mark if stored.secrets_mark in (None, self._mark) else "mixed"
            return True

        if offset == 0:
            async with self._writing:
                await self._change(arrive)
            self._announce()
        await self._wait(lambda attempt: attempt.started_at, _SECONDS_TO_HOLD)
        if not (self.attempt.started_at and self._open):
            return None
        if (pack := await self.store.pack(self.attempt.source)) is None:
            raise Busy
        try:
            return await feed(self.job, self.store, self.attempt.source, pack, worker)
        except Unrunnable:
            raise Busy from None

    def _masked(self, worker: int, data: bytes, final: bool) -> tuple[int, bytes]:
        """How much of the data can be taken now, and the text for it."""
        if not self._can_mask:
            return len(data), b"" if self.attempt.has_gap else _UNMASKABLE
        masker, cut = self.job.masker, len(data)
        if not final:
            line_end = data.rfind(b"\n") + 1
            whole_lines = self.workers > 1 and len(data) - line_end < _LONGEST_LINE
            cut = masker.safe_length(data, line_end if whole_lines else cut)
        text = masker.mask(data[:cut])
        if self.workers > 1 and text:
            text = re.sub(rb"(?m)^", b"[worker %d] " % worker, text.removesuffix(b"\n")) + b"\n"
        return cut, text

    async def _add_to_log(self, worker: int, taken: int, data: bytes, final: bool) -> None:
        cut, text = await asyncio.to_thread(self._masked, worker, data, final)
        most = self.job.assignment.pool.max_log
        full = self.log_is_full or self.attempt.logged + len(text) > most
        text = b"" if full else text

        def advance(stored: PodAttempt) -> bool:
            if stored.log_offsets.get(worker, 0) != taken:
                return False
            stored.log_offsets[worker] = taken + cut
            stored.logged += len(text)
            stored.log_is_full |= full
            stored.has_gap |= not self._can_mask
            return True

        await self._change(advance, text)
        if not self._open or self.attempt.log_offsets.get(worker, 0) != taken + cut:
            raise Busy  # The pod sends its last piece only once, unless it is told to ask again.

    async def log(self, worker: int, offset: int, data: bytes, final: bool) -> int:
        """Append a piece of a VM's log, and return the next offset. Half a secret must be sent again."""
        async with self._writing:
            taken = self.attempt.log_offsets.get(worker, 0)
            if offset <= taken < offset + len(data):
                await self._add_to_log(worker, taken, data[taken - offset :], final)
        if self.log_is_full:
            self.changed.set()
        return self.attempt.log_offsets.get(worker, 0)

    async def _receive(self, worker: int, read: Callable[[int], Awaitable[bytes]] | None, job: Job) -> None:
        path = job.folder.scratch / f"{self.attempt.name}-{worker}"
        try:
            await asyncio.to_thread(job.folder.create, afresh=False)
            fits = read is not None and await outputs.spool(job, read, path)
            async with self._writing:
                if not self._open or worker in self.attempt.endings:
                    return
                ending = WorkerEnding(1, "large-artifact")
                if fits:
                    ending = await asyncio.to_thread(outputs.unpack, job, worker, path, self._can_mask)
        finally:
            await asyncio.to_thread(path.unlink, missing_ok=True)
        uploads = await self.store.upload(self._id, job.folder)
        notes = await asyncio.to_thread(job.folder.read_log)

        def end(stored: PodAttempt) -> bool:
            if is_first := worker not in stored.endings:
                stored.endings[worker] = ending if self._can_mask else _unquoted(ending)
                stored.handed[worker] = uploads
            return is_first

        async with self._writing:
            await self._change(end, notes if self._can_mask else b"")

    @property
    def most_parts(self) -> int:
        return outputs.most_bytes(self.job) // PART_BYTES + 1

    def _parts(self, worker: int) -> Parts:
        return self.store.parts(self._id, f"{self.attempt.name}-{worker}")

    async def add_part(self, worker: int, number: int, read: Callable[[], Awaitable[bytes]]) -> None:
        """Keep one part of a worker's output, in place of any earlier copy of it."""
        if self.attempt.started_at is None or self._parts_under_way[worker] >= _MAX_PARTS_AT_ONCE:
            raise Busy
        self._parts_under_way[worker] += 1
        try:
            if (data := await read()) and worker not in self.attempt.endings:
                await self._parts(worker).put(number, data)
        finally:
            self._parts_under_way[worker] -= 1

    async def join_parts(self, worker: int, count: int) -> list[int]:
        """Take `count` parts as the worker's output. If some are missing, it only gives their numbers."""
        parts, entries = self._parts(worker), []
        # An output that is over the job's limits fails as one, without being sent first.
        is_too_long = count > self.most_parts
        if worker not in self.attempt.endings and not is_too_long:
            stored = await parts.stored()
            if missing := [number for number in range(count) if number not in stored]:
                return missing
            entries = [stored[number] for number in range(count)]
        async with aclosing(parts.read(entries)) as chunks:
            await self.output(worker, None if is_too_long else lambda _size: anext(chunks, b""))
        return []

    async def output(self, worker: int, read: Callable[[int], Awaitable[bytes]] | None) -> None:
        """Take a worker's output, or with None one that is too long. Only its first whole answer counts."""
        if worker in self._sending or self.attempt.started_at is None:
            raise Busy
        self._sending.add(worker)
        staging_dir = self.store.files.staging_dir()
        try:
            await self._receive(worker, read, replace(self.job, staging_dir=staging_dir))
        finally:
            self._sending.discard(worker)
            await asyncio.to_thread(staging_dir.remove)
        self._announce()
        if (ending := self.attempt.endings.get(worker)) is None:
            raise Busy
        if not ending.passed:
            # When this pod exits Kubernetes ends its peers, which may be about to send their reports.
            await self._wait(lambda attempt: len(attempt.endings) == self.workers, self._linger)
