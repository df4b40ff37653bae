"""A job on the bot's own machine: input on stdin, the log on stderr, results on stdout."""

import errno
import os
import resource
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from . import job, processes
from .workspace import Workspace


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


def _end_with_the_bot(root: Path) -> None:
    """The bot holds stdin open while it wants the job, so this works even if the bot is killed."""
    while os.read(0, 4096):
        pass
    processes.end_all(None)
    shutil.rmtree(root, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGKILL)


def main(root: Path) -> None:
    processes.adopt_orphans()
    workspace = Workspace(root, sys.stderr.buffer)
    try:
        workspace.receive(sys.stdin.buffer)
    except OSError as error:
        workspace.say(f"The job's input could not be stored: {error}")
        ending = job.Ending(1, "disk" if error.errno == errno.ENOSPC else "checkout")
    else:
        threading.Thread(target=_end_with_the_bot, args=[root], daemon=True).start()
        _limit(resource.RLIMIT_CORE, 0)
        for name, most in workspace.plan["rlimits"].items():
            _limit(getattr(resource, name), most)
        # If the machine runs out of memory before the bot notices, the kernel should pick the job.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        workspace.offer_this_python()
        ending = job.perform(workspace)
    sys.stdout.buffer.writelines(ending.stream())
    sys.stdout.buffer.flush()
