"""Measures and ends the processes of one local job, from outside it. Calls block."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "PULLWRIGHT_PROCESS_MARK"


class ProcessTree:
    def __init__(self, pid: int, mark: str | None) -> None:
        """`mark` is in the environment of an unsandboxed job, and finds it even if it kills its harness."""
        self._pid, self._mark = pid, mark
        self._root: psutil.Process | None = None
        with suppress(psutil.Error):
            self._root = psutil.Process(pid)

    def _members(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return self._root.children(recursive=True) if self._root else []
        return []

    def excess(self, memory: int, tasks: int) -> str | None:
        """Which limit the job is over. Address space is not counted, because JAX reserves so much."""
        members, resident, threads = self._members(), 0, 0
        for member in members:
            with suppress(psutil.Error):
                threads += member.num_threads()
                resident += member.memory_info().rss
        if threads > tasks:
            return "processes"
        memory -= _in_memory_files(members)
        # Forked workers share pages. The exact figure is slow to get, so it only confirms.
        return "memory" if resident > memory and sum(map(_own_memory, members)) > memory else None

    def _has_mark(self, process: psutil.Process) -> bool:
        if psutil.LINUX:
            # Parsing the environment of every process would cost several times as much.
            variables = Path(f"/proc/{process.pid}/environ").read_bytes()
            return f"\0{MARK}={self._mark}\0".encode() in b"\0" + variables
        return process.environ().get(MARK) == self._mark

    def _marked(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter() if self._mark else ():
            with suppress(psutil.Error, OSError):
                found += [process] if self._has_mark(process) else []
        return found

    def end(self) -> None:
        """Kill every process. The root goes last, since orphans become its children while it lives."""
        deadline = time.monotonic() + 20
        if self._root and self._mark:
            with suppress(psutil.Error):
                self._root.suspend()
        while time.monotonic() < deadline:
            members = [each for each in (*self._members(), *self._marked()) if self._is_left(each)]
            if not members:
                break
            for member in members:
                with suppress(psutil.Error, OSError):
                    # A whole group at once outruns a loop of forks.
                    if os.getpgid(member.pid) not in (self._pid, os.getpgrp()) and member.is_running():
                        os.killpg(os.getpgid(member.pid), signal.SIGKILL)
                    member.kill()
            time.sleep(0.005)
        if self._root:
            with suppress(psutil.Error):
                self._root.kill()

    def _is_left(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.pid != self._pid and process.status() != psutil.STATUS_ZOMBIE
        return False


def _own_memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied, AttributeError):
            return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0


def _in_memory_files(processes: list[psutil.Process]) -> int:
    """The bytes in files made by memfd_create, which belong to no folder and need be mapped by nobody."""
    sizes = {}
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    if str(Path(entry.path).readlink()).startswith("/memfd:"):
                        status = entry.stat()
                        sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def disk_used(folder: Path) -> int:
    used, folders = 0, [str(folder)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                used += max(512, entry.stat(follow_symlinks=False).st_blocks * 512)
                folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return used
