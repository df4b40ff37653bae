"""The entry point for a job on the bot's own machine: input on stdin, log on stderr, results on stdout."""

import errno
import math
import os
import resource
import select
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import job, processes
from .workspace import Workspace


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


class _LeaseWatchdog:
    """Kills the job when the bot's lease ends, so that it never runs beside another replica's copy.

    After the input, each line on stdin is the lease's new end, by the machine's monotonic clock. A bot that
    is killed closes stdin, and one that freezes sends no later time.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._until, self._half_line = root, -math.inf, b""
        self._decided = threading.Lock()
        # The buffer may have read past the input. Empty it here, since a thread must not lock it at exit.
        self._read_deadlines(sys.stdin.buffer.read1(1 << 20))  # type: ignore[union-attr]
        while self._half_line:
            self._read_deadlines(os.read(0, 1 << 16))
        if time.monotonic() >= self._until:
            self._end()
        threading.Thread(target=self._watch, daemon=True).start()

    def _read_deadlines(self, data: bytes) -> None:
        if not data:
            self._decided.acquire(blocking=False)
            self._end()
        *lines, self._half_line = (self._half_line + data).split(b"\n")
        self._until = max([self._until, *map(float, lines)])

    def _end(self) -> None:
        processes.end_all(None)
        shutil.rmtree(self._root, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGKILL)

    def _watch(self) -> None:
        while True:
            if select.select([0], [], [], min(60, max(0, self._until - time.monotonic())))[0]:
                self._read_deadlines(os.read(0, 1 << 16))
            elif time.monotonic() >= self._until:
                if self._decided.acquire(blocking=False):
                    self._end()
                self._until = math.inf

    def stop(self) -> None:
        """Stop watching, so the result can wait for the bot. Never returns if the job is being killed."""
        self._decided.acquire()


def main(root: Path) -> None:
    processes.adopt_orphans()
    workspace = Workspace(root, sys.stderr.buffer)
    try:
        workspace.receive(sys.stdin.buffer)
    except OSError as error:
        workspace.say(f"The job's input could not be stored: {error}")
        ending = job.Ending(1, "disk" if error.errno == errno.ENOSPC else "checkout")
    else:
        watchdog = _LeaseWatchdog(root)
        _limit(resource.RLIMIT_CORE, 0)
        for name, most in workspace.plan["rlimits"].items():
            _limit(getattr(resource, name), most)
        # If the machine runs out of memory before the bot notices, the kernel should pick the job.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        workspace.offer_this_python()
        ending = job.perform(workspace)
        watchdog.stop()
    sys.stdout.buffer.writelines(ending.stream())
    sys.stdout.buffer.flush()
