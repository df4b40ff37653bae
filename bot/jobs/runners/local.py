"""Runs a job on the server's own CPUs, inside bubblewrap unless the pool says otherwise."""

import asyncio
import math
import secrets
import site
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job, harness
from bot.jobs.inputs.placement import LOCAL_DISK, LOCAL_MEMORY
from bot.jobs.inputs.stream import feed, needed_files
from bot.jobs.request import (
    STOPPED,
    InfrastructureDown,
    Outage,
    Runner,
    RunStopped,
    Started,
    Work,
    unless_stopped,
)
from bot.jobs.results import outputs, verdict
from bot.jobs.results.outputs import WorkerEnding
from bot.jobs.runners import sandbox
from bot.jobs.runners.process_tree import MARK, ProcessTree, disk_used
from bot.model.runs import RunResult

_POLL_SECONDS = 0.1
# The harness times the script itself, and then still sends its reports. This is for one that does not.
_GRACE_SECONDS = 60
_SHARE_SECONDS = 1
_DEADLINE_INTERVAL = 0.25


class _Process:
    """One start of the harness, with the pipes that feed it and drain it."""

    def __init__(
        self, job: Job, process: asyncio.subprocess.Process, mark: str | None, lease: Callable[[], float]
    ) -> None:
        self._job, self._process, self._lease = job, process, lease
        self._tree = ProcessTree(process.pid, mark)
        self._spooled = job.folder.scratch / f"output-{secrets.token_hex(4)}"
        self._problem: str | None = None
        self._allowed_until = math.inf
        self._has_lapsed = False

    async def _feed(self, chunks: AsyncIterator[bytes], count_start: Started) -> None:
        """Send the job's input, then keep sending the lease's deadline, past which the harness kills it."""
        stdin = self._process.stdin
        assert stdin
        with suppress(ConnectionError):
            async for chunk in chunks:
                stdin.write(chunk)
                await stdin.drain()
            await count_start()
            while True:
                before, self._allowed_until = self._allowed_until, self._lease()
                stdin.write(b"%f\n" % self._allowed_until)
                self._has_lapsed |= time.monotonic() >= before - _DEADLINE_INTERVAL
                await stdin.drain()
                await asyncio.sleep(_DEADLINE_INTERVAL)

    def _write_log(self, data: bytes, final: bool) -> bytes:
        cut = len(data) if final else self._job.masker.safe_length(data, len(data))
        self._job.folder.append_log(self._job.masker.mask(data[:cut]))
        return data[cut:]

    async def _drain_log(self) -> None:
        assert self._process.stderr
        held, room = b"", self._job.assignment.pool.max_log
        while chunk := await self._process.stderr.read(1 << 18):
            if (room := room - len(chunk)) < 0:
                self._problem = self._problem or "log"
            else:
                held = await asyncio.to_thread(self._write_log, held + chunk, False)
        # If the log was cut, what is held may be most of a secret.
        await asyncio.to_thread(self._write_log, held if room >= 0 else b"", True)

    async def _drain_output(self) -> None:
        assert self._process.stdout
        if not await outputs.spool(self._job, self._process.stdout.read, self._spooled):
            self._problem = self._problem or "large-artifact"
            while await self._process.stdout.read(1 << 18):
                pass

    async def _watch(self, pipes: list[asyncio.Task[None]], on_disk: Path | None) -> None:
        pool, rule = self._job.assignment.pool, self._job.assignment.rule
        deadline = time.monotonic() + rule.timeout.total_seconds() + _GRACE_SECONDS
        memory, next_walk = rule.memory or pool.memory or LOCAL_MEMORY, 0.0
        while self._process.returncode is None and not self._problem:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._process.wait()
            for pipe in pipes:
                if pipe.done():
                    pipe.result()
            excess = await asyncio.to_thread(self._tree.excess, memory, pool.processes)
            if on_disk and (began := time.monotonic()) > next_walk:
                if await asyncio.to_thread(disk_used, on_disk) > (pool.disk or LOCAL_DISK):
                    excess = "disk"
                next_walk = began + 10 * (time.monotonic() - began)
            self._problem = self._problem or excess or ("timeout" if time.monotonic() > deadline else None)

    async def _end(self, pipes: list[asyncio.Task[None]]) -> None:
        assert self._process.stdin
        pipes[0].cancel()
        await asyncio.to_thread(self._tree.end)
        self._process.stdin.close()
        await asyncio.wait(pipes, timeout=10)
        for pipe in pipes:
            pipe.cancel()
        await asyncio.gather(*pipes, return_exceptions=True)

    async def follow(
        self, chunks: AsyncIterator[bytes], count_start: Started, on_disk: Path | None
    ) -> WorkerEnding:
        pipes = [
            asyncio.create_task(each)
            for each in (self._feed(chunks, count_start), self._drain_log(), self._drain_output())
        ]
        try:
            await self._watch(pipes, on_disk)
        finally:
            await asyncio.shield(self._end(pipes))
        ending = WorkerEnding(1, self._problem or "")
        if not self._problem:
            ending = await asyncio.to_thread(outputs.unpack, self._job, 0, self._spooled)
        lapsed = self._has_lapsed or time.monotonic() >= self._allowed_until
        if lapsed and (self._problem or ending.problem == "lost"):
            raise Outage("the job was ended because this replica's lease ran out")
        return ending


def _remove(folder: tempfile.TemporaryDirectory[str]) -> None:
    with suppress(OSError, RecursionError):
        folder.cleanup()


class LocalRunner(Runner):
    def __init__(self, config: ServerConfig, private: Sequence[Path], store: ArtifactStore) -> None:
        self._config, self._private, self._store = config, private, store
        self._sandbox: sandbox.Sandbox | None = None

    def _command(self, job: Job, temporary: Path) -> list[str]:
        pool, kit = job.assignment.pool, temporary / "kit"
        kit.mkdir()
        sandbox.write_kit(kit, harness("piped", compiled=True))
        if not pool.sandbox:
            return [sys.executable, "-I", str(kit / "harness.pyz"), str(temporary / "work")]
        temporary.chmod(0o755)
        try:
            self._sandbox = self._sandbox or sandbox.find(kit, self._private)
        except sandbox.NoSandbox as error:
            advice = "The operator can install it, or set `sandbox: false` for a pool that runs trusted code."
            raise InfrastructureDown(
                f"No job runs here without a working bubblewrap sandbox. {advice}"
            ) from error
        jail = self._sandbox.command(kit, pool.disk or LOCAL_DISK, job.assignment.network is not None)
        return [*jail, sys.executable, "-I", f"{sandbox.KIT}/harness.pyz", sandbox.ROOT]

    async def _share_log(self, run_id: str) -> None:
        while self._store.is_shared:
            with suppress(Outage):
                await self._store.logs.publish(run_id)
            await asyncio.sleep(_SHARE_SECONDS)

    async def _perform(
        self,
        job: Job,
        command: list[str],
        chunks: AsyncIterator[bytes],
        count_start: Started,
        temporary: Path,
    ) -> WorkerEnding:
        env = {"PATH": sandbox.search_path(), "LANG": "C.UTF-8"}
        env |= {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
        mark, on_disk = (None, None) if job.assignment.pool.sandbox else (secrets.token_hex(16), temporary)
        env |= {MARK: mark} if mark else {}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=env,
            cwd="/",
            start_new_session=True,
            limit=1 << 18,
        )
        followed = _Process(job, process, mark, self._store.journal.deadline)
        return await followed.follow(chunks, count_start, on_disk)

    async def _attempt(
        self, job: Job, stop: asyncio.Event, started: Started, count_start: Started
    ) -> RunResult:
        await needed_files(job, self._store)
        await self._store.begin(job.work.request.id)
        temporary = tempfile.TemporaryDirectory(prefix="pullwright-job-")
        sharing, began = asyncio.create_task(self._share_log(job.work.request.id)), None
        try:
            command = await asyncio.to_thread(self._command, job, Path(temporary.name))
            source = await unless_stopped(stop, job.prepare())
            pack = await asyncio.to_thread(Blob.on_disk, Path(source.pack))
            assert pack
            chunks = (await feed(job, self._store, source, pack)).chunks()
            await started()
            began = time.monotonic()
            performing = self._perform(job, command, chunks, count_start, Path(temporary.name))
            result = verdict.judge(job, [await unless_stopped(stop, performing)])
        except RunStopped:
            result = STOPPED
        finally:
            seconds = None if began is None else time.monotonic() - began
            sharing.cancel()
            await asyncio.gather(sharing, asyncio.to_thread(_remove, temporary), return_exceptions=True)
        return await asyncio.to_thread(verdict.conclude, job, result, seconds)

    async def run(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run the job. It dies with its server and is then started again, so the starts are limited."""
        store, run_id = self._store, work.request.id
        job = await Job.load(self._config, work, store)
        # If the run began in a cluster's pool that has since left the server file, revoke its pods' token.
        await store.journal.forget("attempt", run_id)
        earlier = await store.journal.load("starts", run_id, int) or 0
        if earlier > job.assignment.pool.preemption_retries:
            said = "The job was interrupted too often to finish."
            return RunResult("failure", said, infrastructure=True, interruptions=earlier)
        count_start = partial(store.journal.save, "starts", run_id, earlier + 1)
        result = replace(await self._attempt(job, stop, started, count_start), interruptions=earlier)
        if result.conclusion == "cancelled":
            await store.logs.publish(run_id)
            return result
        await store.record(run_id, result)
        if result.conclusion == "success" and not job.assignment.rehearsing:
            await store.save_caches(job.work)
        return result
