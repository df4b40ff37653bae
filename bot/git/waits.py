"""Records which git hosts a piece of work is waiting for, so that its supervisor can tell when one hangs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class HostWait:
    url: str
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


class HostWaits:
    """The waits of one task, and of the tasks and threads that it starts."""

    def __init__(self) -> None:
        self.current: set[HostWait] = set()

    def longer_than(self, seconds: float) -> list[HostWait]:
        """The waits that have lasted this long and still go on, the longest first."""
        found = [wait for wait in self.current.copy() if wait.seconds > seconds]
        return sorted(found, key=lambda wait: wait.began)

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _recorder.set(self)
        try:
            yield
        finally:
            _recorder.reset(token)


# Not a parameter: a worker measures every git command of its work, whichever code and thread runs it.
_recorder: ContextVar[HostWaits | None] = ContextVar("git_waits", default=None)


@contextmanager
def waiting_for(url: str) -> Iterator[None]:
    """Mark this block as a wait for the repository at `url`."""
    waits, wait = _recorder.get() or HostWaits(), HostWait(url)
    waits.current.add(wait)
    try:
        yield
    finally:
        waits.current.discard(wait)
