"""The programs that this process has started, so that a server can end them as it stops.

A thread cannot be cancelled, and Python waits for its threads. Ending the program is what frees one.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

# Asked to end, git removes its lock files first.
GRACE_SECONDS = 2.0


class Stopped(Exception):
    """The server is stopping. This is no GitError, lest a sound repository be taken for a damaged one."""


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


class _Children:
    """Each leads a process group, which takes in the ssh or the HTTP helper that it starts."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._ending = False

    @contextmanager
    def watching(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        with self._changed:
            self._running.add(process)
            if self._ending:
                _signal_group(process, signal.SIGKILL)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(process)
                self._changed.notify_all()
        if self._ending:
            raise Stopped

    def end(self) -> None:
        with self._changed:
            self._ending = True
            for process in self._running:
                _signal_group(process, signal.SIGTERM)
            self._changed.wait_for(lambda: not self._running, GRACE_SECONDS)
            for process in self._running:
                _signal_group(process, signal.SIGKILL)


_children: _Children | None = None


@contextmanager
def supervised() -> Iterator[Callable[[], None]]:
    """For a server's whole life. Gives a function that ends every program, and any that starts after it.

    Outside, programs stay in the terminal's process group, where Ctrl-C reaches them.
    """
    global _children
    _children = _Children()
    try:
        yield _children.end
    finally:
        _children = None


@contextmanager
def watched(leader: subprocess.Popen[bytes]) -> Iterator[None]:
    """Wait inside for a program that leads a process group. Raises Stopped if the server has ended it."""
    children = _children
    with children.watching(leader) if children else nullcontext():
        yield


def run(
    command: Sequence[str], stdin: bytes, env: Mapping[str, str], seconds: float
) -> subprocess.CompletedProcess[bytes]:
    """Raises TimeoutExpired, or Stopped."""
    apart, pipe = _children is not None, subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=apart
        ) as process,
        watched(process),
    ):
        try:
            output, errors = process.communicate(stdin, seconds)
        except BaseException:
            if apart:
                _signal_group(process, signal.SIGKILL)
            process.kill()
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
