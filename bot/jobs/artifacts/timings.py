"""How long each test took. It is too much for a run's result, so it is kept among the run's artifacts."""

import asyncio
from collections.abc import Iterable, Mapping

import msgspec

from bot.jobs.artifacts.blobs import Blob

FOLDER = ".pullwright-times"
"""No job may name an artifact so, and its files are never listed as artifacts."""
MAX_TIMED = 100_000


class TimedTest(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: str
    """The class and the test, joined by a dot."""
    seconds: float
    failed: bool = False
    file: str = ""
    """As the report gave it, which most do not."""


_DECODER = msgspec.json.Decoder(list[TimedTest])


def is_times(name: str) -> bool:
    return name.partition("/")[0] == FOLDER


def _slowest_first(tests: Iterable[TimedTest]) -> list[TimedTest]:
    return sorted(tests, key=lambda test: -test.seconds)


def encode(tests: Iterable[TimedTest], shards: int) -> bytes:
    """Encode the slowest tests of one shard, which gets its share of the limit."""
    return msgspec.json.encode(_slowest_first(tests)[: MAX_TIMED // shards])


async def read(files: Mapping[str, Blob]) -> list[TimedTest]:
    """Read the times among a run's files, slowest first."""
    found: list[TimedTest] = []
    for name, blob in files.items():
        if is_times(name):
            found += await asyncio.to_thread(_DECODER.decode, await blob.part(0))
    return _slowest_first(found)
