"""Tracks child processes, so that the server can end them when it stops or loses a lease.

A thread cannot be cancelled, and Python waits for threads at exit. Ending its child process frees the thread.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import IO

# The time between SIGTERM and SIGKILL, in which git removes its lock files.
GRACE_SECONDS = 2.0
# Kills a process group unless it reads a line. Its input also closes if this process is killed.
_WATCHDOG = 'read -r _ || { kill -s TERM -- "-$0" && sleep "$1" && kill -s KILL -- "-$0"; }'


class ServerStopping(Exception):
    """The server is stopping. This is not a GitError, which would make a good clone look damaged."""


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


class _Children:
    """The running children. Each leads a process group, which includes its ssh or HTTP helper."""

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
            raise ServerStopping

    def end(self) -> None:
        with self._changed:
            self._ending = True
            for process in self._running:
                _signal_group(process, signal.SIGTERM)
            self._changed.wait_for(lambda: not self._running, GRACE_SECONDS)
            for process in self._running:
                _signal_group(process, signal.SIGKILL)


class _Tether:
    """Gives each process a watchdog, which kills its group on `cut` or when this process dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: list[IO[bytes]] = []
        self._is_cut = False

    @contextmanager
    def holding(self, leader: subprocess.Popen[bytes]) -> Iterator[None]:
        command = ["/bin/sh", "-c", _WATCHDOG, str(leader.pid), f"{GRACE_SECONDS:.0f}"]
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        try:
            watchdog = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env,
                start_new_session=True,
            )  # fmt: skip
        except OSError:
            _signal_group(leader, signal.SIGKILL)
            raise
        with watchdog:
            line = watchdog.stdin
            assert line
            with self._lock:
                self._lines.append(line)
                if self._is_cut:
                    line.close()
            try:
                yield
            finally:
                with self._lock, suppress(BrokenPipeError):
                    if leader.returncode is not None and not line.closed:
                        line.write(b"\n")
                    line.close()

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
            for line in self._lines:
                line.close()


_children: _Children | None = None
# Not a parameter: no push that is started under a lease, by any code or thread, may outlive the lease.
_tether: ContextVar[_Tether | None] = ContextVar("tether", default=None)
_started: ContextVar[threading.Event | None] = ContextVar("started", default=None)


@contextmanager
def supervised() -> Iterator[Callable[[], None]]:
    """Track child processes while a server runs. Yields a function that ends them all, and any later ones.

    Outside this block, children stay in the terminal's process group, where Ctrl-C reaches them.
    """
    global _children
    _children = _Children()
    try:
        yield _children.end
    finally:
        _children = None


@contextmanager
def tethered() -> Iterator[None]:
    """End this block's writing processes, such as pushes, when the block is left or this process dies.

    By then another replica may have taken over the work.
    """
    token = _tether.set(tether := _Tether())
    try:
        yield
    finally:
        _tether.reset(token)
        tether.cut()


@contextmanager
def announcing(started: threading.Event) -> Iterator[None]:
    """Set an event as soon as `run` has started a process in this block."""
    token = _started.set(started)
    try:
        yield
    finally:
        _started.reset(token)


@contextmanager
def watched(leader: subprocess.Popen[bytes], *, writes: bool = False) -> Iterator[None]:
    """Track a process group while the caller waits for it. Raises ServerStopping if the server ended it."""
    children, tether = _children, _tether.get() if writes else None
    with (
        tether.holding(leader) if tether else nullcontext(),
        children.watching(leader) if children else nullcontext(),
    ):
        yield


def run(
    command: Sequence[str], stdin: bytes, env: Mapping[str, str], seconds: float, *, writes: bool = False
) -> subprocess.CompletedProcess[bytes]:
    """Run a tracked child process. Raises TimeoutExpired or ServerStopping."""
    apart, pipe = bool(_children or (writes and _tether.get())), subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=apart
        ) as process,
        watched(process, writes=writes),
    ):
        if started := _started.get():
            started.set()
        try:
            output, errors = process.communicate(stdin, seconds)
        except BaseException:
            if apart:
                _signal_group(process, signal.SIGKILL)
            process.kill()
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
