"""A job in a pod: it fetches its input from the bot and sends back its log and results, over HTTP."""

import http.client
import json
import os
import signal
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, NoReturn

from . import job, processes
from .workspace import Workspace

# More than the bot ever leaves unread while it waits for the rest of a line or a secret.
_LOG_CHUNK = 512 * 1024


def _give_up(why: str, status: int) -> NoReturn:
    print(f"pullwright: {why}", file=sys.stderr, flush=True)
    processes.end_all(None)
    os._exit(status)


class _Bot:
    def __init__(self) -> None:
        worker = os.environ.get("JOB_COMPLETION_INDEX", "0")
        self._url = f"{os.environ.pop('PULLWRIGHT_RUN_URL')}/workers/{worker}"
        self._headers = {"Authorization": f"Bearer {os.environ.pop('PULLWRIGHT_RUN_TOKEN')}"}

    def call(
        self,
        method: str,
        path: str,
        body: Callable[[], bytes | Iterable[bytes] | None] = lambda: None,
        read: Callable[[IO[bytes]], Any] = json.load,
    ) -> Any:
        """Tries until the bot answers, since it may be restarting. The pod's deadline bounds that."""
        pause = 0.1
        while True:
            request = urllib.request.Request(f"{self._url}/{path}", body(), self._headers, method=method)
            try:
                with urllib.request.urlopen(request, timeout=120) as response:
                    if response.status == 200:
                        return read(response)
                    why = "the rest of the slice has not started"
            except urllib.error.HTTPError as error:
                if error.code < 500 and error.code not in (408, 429):
                    _give_up(f"the bot no longer wants this run (HTTP {error.code})", 1)
                why = str(error)
            except (OSError, EOFError, http.client.HTTPException) as error:
                if getattr(error, "filename", None):
                    raise  # The fault is in a file here, not on the way to the bot.
                why = str(error)
            print(f"pullwright: waiting: {why}", file=sys.stderr, flush=True)
            time.sleep(pause := min(10, pause * 1.5))


class _LogSender:
    """The log is never printed: the cluster's own logs would keep it with its secrets unmasked."""

    def __init__(self, bot: _Bot, path: Path) -> None:
        self._bot, self._path = bot, path
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    def _send(self, offset: int, data: bytes, final: bool) -> int:
        return int(self._bot.call("POST", f"log?offset={offset}&final={final:d}", lambda: data)["offset"])

    def _send_all(self) -> None:
        offset, offered = 0, 0
        with self._path.open("rb") as file:
            while True:
                finishing = self._finishing.is_set()
                file.seek(offset)
                data = file.read(_LOG_CHUNK)
                more, end = len(data) == _LOG_CHUNK, offset + len(data)
                if news := end > offered or more or (data and finishing):
                    offset, offered = self._send(offset, data, finishing and not more), end
                if finishing and not more:
                    return
                if not more:
                    self._finishing.wait(1 if news else 0.1)

    def finish(self, seconds: float | None = None) -> None:
        self._finishing.set()
        self._thread.join(seconds)


def _on_terminate(*_: object) -> None:
    raise KeyboardInterrupt


def main(root: Path) -> None:
    # As process 1 we get no signal that we do not ask for.
    signal.signal(signal.SIGTERM, _on_terminate)
    processes.adopt_orphans()
    bot = _Bot()
    with (root / "log").open("ab") as log:
        workspace, sender = Workspace(root, log), _LogSender(bot, root / "log")
        try:
            bot.call("GET", "input", read=workspace.receive)
            ending = job.perform(workspace)
            sender.finish()
            bot.call("PUT", "output", ending.stream)
        except KeyboardInterrupt:
            # No result is sent: a job that was ended from outside has neither passed nor failed.
            sender.finish(5)
            _give_up("told to stop", 128 + signal.SIGTERM)
    sys.exit(1 if ending.status or ending.problem else 0)
