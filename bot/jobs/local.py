"""Runs a job on the server's own CPUs, inside bubblewrap unless the pool says otherwise."""

import asyncio
import secrets
import site
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bot.jobs import outputs, sandbox, verdict
from bot.jobs.assignment import LOCAL_DISK, LOCAL_MEMORY
from bot.jobs.inputs import Job, harness
from bot.jobs.outputs import Ending
from bot.jobs.process_tree import MARK, ProcessTree, disk_used
from bot.jobs.source import Source
from bot.jobs.work import Started, Stopped, Unavailable, unless_stopped
from bot.model.runs import RunResult

_POLL_SECONDS = 0.1
# The harness times the script itself, and then still sends its reports. This is for one that does not.
_GRACE_SECONDS = 60
# The kernel's limit sits above ours, so that a job which forks for ever is seen to be over.
_SPARE_TASKS = 32


class _Process:
    """One start of the harness, with the pipes that feed it and drain it."""

    def __init__(self, job: Job, process: asyncio.subprocess.Process, mark: str | None) -> None:
        self._job, self._process = job, process
        self._tree = ProcessTree(process.pid, mark)
        self._spooled = job.folder.scratch / "output"
        self._problem: str | None = None

    async def _feed(self, chunks: Iterator[bytes]) -> None:
        assert self._process.stdin
        with suppress(ConnectionError):
            while chunk := await asyncio.to_thread(next, chunks, b""):
                self._process.stdin.write(chunk)
                await self._process.stdin.drain()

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
            await asyncio.sleep(_POLL_SECONDS)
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

    async def follow(self, chunks: Iterator[bytes], on_disk: Path | None) -> Ending:
        pipes = [
            asyncio.create_task(each)
            for each in (self._feed(chunks), self._drain_log(), self._drain_output())
        ]
        try:
            await self._watch(pipes, on_disk)
        finally:
            await asyncio.shield(self._end(pipes))
        if self._problem:
            return Ending(1, self._problem)
        return await asyncio.to_thread(outputs.unpack, self._job, 0, self._spooled)


def _remove(folder: tempfile.TemporaryDirectory[str]) -> None:
    with suppress(OSError, RecursionError):
        folder.cleanup()


class LocalRunner:
    def __init__(self, private: Sequence[Path]) -> None:
        self._private = private
        self._sandbox: sandbox.Sandbox | None = None

    def _command(self, job: Job, temporary: Path) -> list[str]:
        pool, kit = job.assignment.pool, temporary / "kit"
        kit.mkdir()
        sandbox.write_kit(kit, harness("piped"))
        if not pool.sandbox:
            return [sys.executable, "-I", str(kit / "harness.pyz"), str(temporary / "work")]
        temporary.chmod(0o755)
        try:
            self._sandbox = self._sandbox or sandbox.find(kit, self._private)
        except sandbox.NoSandbox as error:
            advice = "The operator can install it, or set `sandbox: false` for a pool that runs trusted code."
            raise Unavailable(f"No job runs here without a working bubblewrap sandbox. {advice}") from error
        jail = self._sandbox.command(kit, pool.disk or LOCAL_DISK, job.assignment.network is not None)
        return [*jail, sys.executable, "-I", f"{sandbox.KIT}/harness.pyz", sandbox.ROOT]

    async def _perform(self, job: Job, command: list[str], source: Source, temporary: Path) -> Ending:
        pool = job.assignment.pool
        env = {"PATH": sandbox.search_path(), "LANG": "C.UTF-8"}
        env |= {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
        if pool.sandbox:
            mark, on_disk, rlimits = None, None, {"RLIMIT_NPROC": pool.processes + _SPARE_TASKS}
        else:
            mark, on_disk, rlimits = secrets.token_hex(16), temporary, {}
            env[MARK] = mark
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
        return await _Process(job, process, mark).follow(job.stream(source, rlimits=rlimits), on_disk)

    async def run(self, job: Job, stop: asyncio.Event, started: Started) -> RunResult:
        await asyncio.to_thread(job.folder.create, afresh=True)
        temporary = tempfile.TemporaryDirectory(prefix="pullwright-job-")
        began = None
        try:
            command = await asyncio.to_thread(self._command, job, Path(temporary.name))
            source = await unless_stopped(stop, job.prepare())
            await started()
            began = time.monotonic()
            ending = await unless_stopped(stop, self._perform(job, command, source, Path(temporary.name)))
            result = verdict.judge(job, [ending])
        except Stopped:
            result = RunResult("cancelled", "The run was stopped.")
        finally:
            seconds = None if began is None else time.monotonic() - began
            await asyncio.to_thread(_remove, temporary)
        return await asyncio.to_thread(verdict.conclude, job, result, seconds)
