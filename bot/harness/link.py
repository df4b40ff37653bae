"""A pod's HTTP calls to the bot. Large transfers go in parts, each of which is safe to repeat."""

import http.client
import io
import json
import os
import sys
import time
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, NoReturn

from . import processes

# nginx refuses a body of over 1 MiB by default. The bot has the same constant.
PART_BYTES = 960 * 1024
_PARTS_AT_ONCE = 4
# An ingress may answer 404 or 403 while the bot behind it is being replaced.
_REFUSED_SECONDS = 600


def give_up(why: str, status: int) -> NoReturn:
    print(f"pullwright: {why}", file=sys.stderr, flush=True)
    processes.end_all(None)
    os._exit(status)


class _InputChanged(Exception):
    """A cache was replaced between two parts of the input, so the parts do not fit together."""


class _Input(io.RawIOBase):
    """The job's input as one stream, fetched a part at a time."""

    def __init__(self, bot: "Bot") -> None:
        self._bot, self._part = bot, io.BytesIO()
        self._next: str | None = "0"
        self._version: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._part.readinto(buffer)) and self._next:
            headers, data = self._bot.call(
                "GET", f"input?offset={self._next}", read=lambda response: (response.headers, response.read())
            )
            if self._next != "0" and headers["Pullwright-Version"] != self._version:
                raise _InputChanged
            self._version, self._next = headers["Pullwright-Version"], headers["Pullwright-Next-Offset"]
            self._part = io.BytesIO(data)
        return size


def _cut(stream: Iterable[bytes]) -> Iterator[bytes]:
    """Split a stream into parts of PART_BYTES. The last may be shorter."""
    held = bytearray()
    for chunk in stream:
        held += chunk
        while len(held) > PART_BYTES:
            yield bytes(held[:PART_BYTES])
            del held[:PART_BYTES]
    yield bytes(held)


class Bot:
    def __init__(self, run_url: str, worker: str, token: str) -> None:
        self._url, self._headers = f"{run_url}/workers/{worker}", {"Authorization": f"Bearer {token}"}

    def call(
        self, method: str, path: str, body: bytes | None = None, read: Callable[[Any], Any] = json.load
    ) -> Any:
        """Call the bot, retrying until it answers, as it may be restarting. The pod's deadline ends that."""
        pause, refused_since = 0.1, None
        while True:
            request = urllib.request.Request(f"{self._url}/{path}", body, self._headers, method=method)
            try:
                with urllib.request.urlopen(request, timeout=120) as response:
                    if response.status == 200:
                        return read(response)
                    why = "the rest of the slice has not started"
            except urllib.error.HTTPError as error:
                if error.code == 401:
                    give_up("the bot no longer wants this run (HTTP 401)", 1)
                is_refusal = error.code < 500 and error.code not in (408, 429)
                refused_since = (refused_since or time.monotonic()) if is_refusal else None
                if refused_since and time.monotonic() - refused_since > _REFUSED_SECONDS:
                    give_up(f"the bot, or a proxy before it, keeps answering HTTP {error.code}", 1)
                why = str(error)
            except (OSError, json.JSONDecodeError, http.client.HTTPException) as error:
                why = str(error)
            print(f"pullwright: waiting: {why}", file=sys.stderr, flush=True)
            time.sleep(pause := min(10, pause * 1.5))

    def download(self, receive: Callable[[IO[bytes]], None]) -> None:
        """Pass the job's input to `receive`, and start again if the input changes during the download."""
        while True:
            try:
                return receive(io.BufferedReader(_Input(self)))
            except (_InputChanged, EOFError):
                print("pullwright: fetching the input again", file=sys.stderr, flush=True)
                time.sleep(0.5)

    def _send_parts(self, parts: Iterable[tuple[int, bytes]]) -> None:
        # No `with`: a pod that is told to stop must not wait for calls that are still being retried.
        threads = ThreadPoolExecutor(_PARTS_AT_ONCE)
        sending: deque[Future[Any]] = deque()
        for number, data in parts:
            sending.append(threads.submit(self.call, "PUT", f"output/parts/{number}", data))
            if len(sending) > _PARTS_AT_ONCE:
                sending.popleft().result()
        for sent in sending:
            sent.result()
        threads.shutdown()

    def upload(self, stream: Callable[[], Iterable[bytes]]) -> None:
        """Send the job's output. `stream` must give the same bytes each time."""
        if (count := sum(1 for _ in _cut(stream()))) == 1:
            self.call("PUT", "output", b"".join(stream()))
            return
        # The bot accepts the output once it has every part. Until then it lists the missing ones.
        while missing := set(self.call("POST", f"output/parts?count={count}", b"")["missing"]):
            self._send_parts(part for part in enumerate(_cut(stream())) if part[0] in missing)
