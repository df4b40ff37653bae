"""Merges the logs and exit statuses of the scripts that simulate a slice's VMs."""

import os
import select
import sys
import time
from pathlib import Path

from . import notes

# After one VM fails, the others get this long to write their reports. They might wait for it for ever.
_LINGER_SECONDS = 10
_LONGEST_LINE = 1 << 16


class _Log:
    def __init__(self, kit: Path, worker: int) -> None:
        # Opened for writing too, so that it does not read as closed before the script has opened it.
        self._pipe = os.open(kit / f"log-{worker}", os.O_RDWR | os.O_NONBLOCK)
        self._prefix, self._held = b"[worker %d] " % worker, b""

    def fileno(self) -> int:
        return self._pipe

    def copy(self, final: bool = False) -> None:
        if select.select([self], [], [], 0)[0]:
            self._held += os.read(self._pipe, 1 << 20)
        *lines, self._held = self._held.split(b"\n")
        if self._held and (final or len(self._held) > _LONGEST_LINE):
            lines, self._held = [*lines, self._held], b""
        sys.stdout.buffer.write(b"".join(self._prefix + line + b"\n" for line in lines))
        sys.stdout.buffer.flush()


def main(kit: Path) -> None:
    count = notes.settings(kit)["slice"]["processes"]
    logs = [_Log(kit, worker) for worker in range(count)]
    statuses: list[int] = []
    deadline = float("inf")
    while len(statuses) < count and time.monotonic() < deadline:
        for log in select.select(logs, [], [], 0.05)[0]:
            log.copy()
        statuses = [int(word) for word in (kit / "statuses").read_text().split()]
        if any(statuses):
            deadline = min(deadline, time.monotonic() + _LINGER_SECONDS)
    for log in logs:
        log.copy(final=True)
    sys.exit(next(filter(None, statuses), 0))
