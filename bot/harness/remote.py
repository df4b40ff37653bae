"""The entry point for a job in a pod, which fetches its input and sends its log and results over HTTP."""

import os
import signal
import sys
import threading
from pathlib import Path

from . import job, processes
from .link import Bot, give_up
from .workspace import Workspace

# Must exceed what the bot leaves unread while it waits for the rest of a line or a secret.
_LOG_CHUNK = 512 * 1024


class _LogSender:
    """Streams the log to the bot. It is never printed, or the cluster's logs would keep its secrets."""

    def __init__(self, bot: Bot, path: Path) -> None:
        self._bot, self._path = bot, path
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    def _send(self, offset: int, data: bytes, final: bool) -> int:
        return int(self._bot.call("POST", f"log?offset={offset}&final={final:d}", data)["offset"])

    def _send_all(self) -> None:
        offset, offered = 0, 0
        with self._path.open("rb") as file:
            while True:
                finishing = self._finishing.is_set()
                file.seek(offset)
                data = file.read(_LOG_CHUNK)
                more, end = len(data) == _LOG_CHUNK, offset + len(data)
                if has_output := end > offered or more or (data and finishing):
                    offset, offered = self._send(offset, data, finishing and not more), end
                if finishing and not more:
                    return
                if not more:
                    self._finishing.wait(1 if has_output else 0.1)

    def finish(self, seconds: float | None = None) -> None:
        self._finishing.set()
        self._thread.join(seconds)


def _on_terminate(*_: object) -> None:
    raise KeyboardInterrupt


def main(root: Path) -> None:
    # Process 1 receives only the signals for which it has a handler.
    signal.signal(signal.SIGTERM, _on_terminate)
    processes.adopt_orphans()
    url, token = os.environ.pop("PULLWRIGHT_RUN_URL"), os.environ.pop("PULLWRIGHT_RUN_TOKEN")
    bot = Bot(url, os.environ.get("JOB_COMPLETION_INDEX", "0"), token)
    with (root / "log").open("ab") as log:
        workspace, sender = Workspace(root, log), _LogSender(bot, root / "log")
        try:
            bot.download(workspace.receive)
            ending = job.perform(workspace)
            sender.finish()
            bot.upload(ending.stream)
        except KeyboardInterrupt:
            # No result is sent: a job that was ended from outside has neither passed nor failed.
            sender.finish(5)
            give_up("told to stop", 128 + signal.SIGTERM)
    sys.exit(1 if ending.status or ending.problem else 0)
