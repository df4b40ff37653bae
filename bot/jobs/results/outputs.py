"""What a job sends back. The job's code can forge all of it, so nothing here is taken on trust."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec

from bot.jobs.artifacts import timings
from bot.jobs.artifacts.blobs import CHUNK
from bot.jobs.artifacts.timings import TimedTest
from bot.jobs.inputs.job import MAX_FILES, MAX_REPORT_BYTES, Job
from bot.jobs.results import jax_reports
from bot.jobs.results.jax_reports import JaxReports
from bot.jobs.results.job_outputs import MAX_OUTPUT_BYTES, read_outputs
from bot.jobs.results.junit import BrokenReport, Tally, read_report
from bot.jobs.results.places import Checkout

_LONGEST_HEADER = 16 * 1024


@dataclass
class WorkerEnding:
    """How one VM's part of a job ended. `problem` is a key of `verdict.PROBLEMS`."""

    status: int = 0
    problem: str = ""
    tally: Tally = field(default_factory=Tally)
    findings: JaxReports = field(default_factory=JaxReports)
    outputs: dict[str, str] = field(default_factory=dict)
    failed_by_tests: bool = False
    """Whether the harness puts the status down to the failed tests alone."""

    @property
    def passed(self) -> bool:
        return not (self.status or self.problem or self.tally.failures)


@dataclass(frozen=True)
class _Header:
    kind: Literal["report", "artifact", "cache", "findings", "outputs", "end"]
    name: str = ""
    size: Annotated[int, msgspec.Meta(ge=0)] = 0
    executable: bool = False
    status: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0
    problem: str = ""
    failed_by_tests: bool = False


class _Refused(Exception):
    """Its argument is the problem."""


def most_bytes(job: Job) -> int:
    """The longest stream that a job may send: all of its limits together."""
    caches = sum(cache.max_size for cache in job.assignment.caches.values())
    return job.assignment.pool.max_artifacts + MAX_REPORT_BYTES + caches + 2 * MAX_FILES * 1024


async def spool(job: Job, read: Callable[[int], Awaitable[bytes]], path: Path) -> bool:
    """Copy a job's stream to a file. False if it was too long."""
    room = most_bytes(job)
    with await asyncio.to_thread(path.open, "wb") as file:
        while chunk := await read(CHUNK):
            if (room := room - len(chunk)) < 0:
                return False
            await asyncio.to_thread(file.write, chunk)
    return True


def _body(stream: IO[bytes], size: int) -> Iterator[bytes]:
    # Small pieces, because the XML parser holds up other threads while it works on one.
    for start in range(0, size, 65536):
        wanted = min(65536, size - start)
        if len(chunk := stream.read(wanted)) < wanted:
            raise _Refused("lost")
        yield chunk


def _shard_folder(job: Job) -> str:
    part = job.work.request.part
    return f"shard-{part.shard}" if part and job.assignment.rule.shards > 1 else ""


def _artifact_path(job: Job, worker: int, name: str) -> Path:
    parts = name.split("/")
    if {"", ".", ".."} & set(parts):
        raise _Refused("escape")
    if (
        len(parts) > 32
        or not name.isprintable()
        or job.masker.mask_text(name) != name
        or timings.is_times(name)
    ):
        raise _Refused("artifact-name")
    return job.folder.artifacts.joinpath(_shard_folder(job), f"worker-{worker}" if worker else "", *parts)


def _store(path: Path, body: Iterator[bytes], executable: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb")
    except OSError:
        raise _Refused("artifact-name") from None
    with file:
        file.writelines(body)
    path.chmod(0o755 if executable else 0o644)


def _findings(job: Job, body: Iterator[bytes], size: int, ending: WorkerEnding) -> JaxReports:
    # Only once, as the statistics take time.
    if size > jax_reports.MAX_BYTES or ending.findings != JaxReports():
        raise _Refused("lost")
    if (found := jax_reports.read_jax_reports(job, b"".join(body))) is None:
        raise _Refused("lost")
    return found


def _read_frames(
    job: Job, worker: int, stream: IO[bytes], ending: WorkerEnding, times: list[TimedTest]
) -> None:
    room = {"report": MAX_REPORT_BYTES, "artifact": job.assignment.pool.max_artifacts}
    folders: set[Path] = set()
    checkout = Checkout(job.checkout_name, job.tested_files)
    for _ in range(2 * MAX_FILES + len(job.assignment.caches) + 3):
        try:
            header = msgspec.json.decode(stream.readline(_LONGEST_HEADER), type=_Header)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise _Refused("lost") from None
        end, body = stream.tell() + header.size, _body(stream, header.size)
        if header.kind == "end":
            ending.status, ending.problem = header.status, header.problem or ending.problem
            ending.failed_by_tests = header.failed_by_tests
            return
        if header.kind == "cache":
            cache = job.assignment.caches.get(header.name)
            if cache is None or header.size > cache.max_size or worker:
                raise _Refused("lost")
            _store(job.folder.scratch / "caches" / header.name, body, False)
            continue
        if header.kind == "findings":
            ending.findings = _findings(job, body, header.size, ending)
            continue
        if header.kind == "outputs":
            found = read_outputs(b"".join(body), job.masker) if header.size <= MAX_OUTPUT_BYTES else None
            ending.outputs, ending.problem = found or {}, "outputs" if found is None else ending.problem
            stream.seek(end)
            continue
        room[header.kind] -= header.size
        if room[header.kind] < 0:
            raise _Refused(f"large-{header.kind}")
        if header.kind == "artifact":
            path = _artifact_path(job, worker, header.name)
            # Empty files in deep folders have no size, but they cost disk and make every listing slow.
            folders.update(path.relative_to(job.folder.artifacts).parents)
            if len(folders) > MAX_FILES:
                raise _Refused("large-artifact")
            _store(path, body, header.executable)
            continue
        try:
            read_report(body, ending.tally, checkout, job.masker, header.name, times)
        except BrokenReport as error:
            job.folder.note(f"The report {job.masker.mask_text(header.name)[:300]} is not JUnit XML: {error}")
            ending.problem = "broken-report"
            stream.seek(end)
    raise _Refused("large-artifact")


def unpack(job: Job, worker: int, path: Path, keep_times: bool = True) -> WorkerEnding:
    """Read a spooled stream, keep its artifacts and set its caches aside. It blocks."""
    ending, times = WorkerEnding(), list[TimedTest]()
    try:
        with path.open("rb") as stream:
            _read_frames(job, worker, stream, ending, times)
        if times and keep_times and not worker:
            file = job.folder.artifacts / timings.FOLDER / f"{_shard_folder(job) or 'all'}.json"
            _store(file, iter([timings.encode(times, job.assignment.rule.shards)]), False)
    except _Refused as refusal:
        ending.problem = refusal.args[0]
    finally:
        path.unlink(missing_ok=True)
    return ending
