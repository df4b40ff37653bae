"""The `Runner` protocol, what a runner is given, and the errors that it may raise."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from bot.git import Remote
from bot.model.runs import RunRequest, RunResult
from bot.model.subjects import Subject, subject_of

Started = Callable[[], Awaitable[None]]
LiveKeys = Callable[[], Awaitable[set[str]]]
"""Reads the current keys of all the runs that are not done, and of their rehearsals."""
Value = TypeVar("Value")
STOPPED = RunResult("cancelled", "The run was stopped.")


@dataclass(frozen=True)
class Work:
    """A run as the runners see it: the request, and the repository to fetch from."""

    request: RunRequest
    repo_id: int
    full_name: str
    web_url: str
    pull: int | None
    remote: Remote
    """Where the commits are fetched from, by id. Its token never reaches the job."""
    is_rehearsal: bool = False
    on_hold: Callable[[str], Awaitable[None]] | None = field(default=None, compare=False)
    """Is told again and again why a cluster holds the job back, or "" when it does not."""
    quarantine: frozenset[str] = frozenset()
    """The tests whose failures do not count."""

    @property
    def subject(self) -> Subject:
        return subject_of(self.request.trigger, self.pull, bool(self.request.bisect))


class Runner(Protocol):
    """One kind of place where jobs run: this machine, a cluster or an outside system."""

    async def run(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run the job to its end, and record its result in the artifact store.

        Call `started` when the job has its machines, and cancel the job when `stop` is set. After a restart
        or an Outage this is called again with the same work, and picks up a job that is still under way.
        Raises Unrunnable, InfrastructureDown, RunStopped or Outage.
        """


@dataclass(frozen=True)
class Timeouts:
    """How long to wait for clusters and outside systems, in seconds."""

    outside_poll: float = 15
    poll: float = 5
    startup: float = 900
    """For pods to appear, and for pods that have nodes to pull their image and call in."""
    settle: float = 180
    """After one pod fails, for the others to end. A lost node is reported some time after its peers crash."""
    linger: float = 15
    """For the other VMs' reports, before a failed pod is allowed to exit."""
    overrun: float = 600
    """Past the timeout, which the pod enforces itself, for the checkout and the upload."""


class Unrunnable(Exception):
    """The job cannot be run as it stands. The message is safe to show in public."""

    def __init__(
        self, message: str, mended_by: Literal["author", "maintainer", "operator"] = "operator"
    ) -> None:
        super().__init__(message)
        self.result = RunResult("failure", message, mended_by=mended_by)


class InfrastructureDown(Exception):
    """Something of the operator's has failed. The message is safe to show in public; its cause is not."""


class Outage(Exception):
    """The storage or the database does not answer. Nothing is lost, and it is worth trying again."""


class RunStopped(Exception):
    """The run was asked to stop."""


def once(started: Started) -> Started:
    """Wrap a callback so that only its first call has any effect."""
    calls = [started]

    async def first_call_only() -> None:
        if calls:
            await calls.pop()()

    return first_call_only


async def unless_stopped(stop: asyncio.Event, awaitable: Awaitable[Value]) -> Value:
    """Await something. If `stop` is set first, cancel it, let it clean up, and raise RunStopped."""
    task, stopping = asyncio.ensure_future(awaitable), asyncio.ensure_future(stop.wait())
    try:
        if not stop.is_set():
            await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        stopping.cancel()
        await asyncio.gather(task, stopping, return_exceptions=True)
    if task.cancelled():
        raise RunStopped
    return task.result()
