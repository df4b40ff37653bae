"""Limits the connections, bytes and time that unfinished requests can take up.

A request is authenticated only once its body is whole, so a stranger's cannot be told from GitHub's while it
arrives. At a limit the oldest request is therefore dropped, never the newest: a real delivery
is over in moments, and always finds room. This sits below the routes, so it covers every one of them.
"""

import asyncio
import math
import resource
import time
from typing import Any

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError
from aiohttp.streams import EMPTY_PAYLOAD

# For a request's headers, and again for its body. GitHub itself gives up after ten.
REQUEST_SECONDS = 20.0
# The longest silence in an upload from a known sender.
SILENT_SECONDS = 120.0
MAX_HEADER_BYTES = 64 << 10
# For all unfinished bodies together. It is room for five of the largest deliveries.
MAX_UNFINISHED_BYTES = 128 << 20
MAX_CONNECTIONS = 2000
_CHECK_SECONDS = 1.0


class _Connection(web.RequestHandler):
    """aiohttp's connection, which also keeps track of how much of a request has arrived."""

    def __init__(self, site: "BoundedSite", server: web.Server) -> None:
        # A signature covers the bytes as sent, and inflating them would get round the size limits.
        super().__init__(server, loop=asyncio.get_running_loop(), access_log=None, auto_decompress=False)  # type: ignore[arg-type]
        self._site = site
        self._body: StreamReader = EMPTY_PAYLOAD
        self._header_bytes = 0
        self.body_bytes = 0
        self.is_long_upload = False
        self.began = time.monotonic()
        """When its latest request began."""
        self.deadline = self.began + REQUEST_SECONDS
        """Infinite between requests, since a load balancer keeps its connections open."""

    @property
    def is_answering(self) -> bool:
        return self._request_in_progress and (self._body.is_eof() or self.is_long_upload)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._site.admit(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._site.forget(self)
        if self._task_handler and not self._body.is_eof():
            # The error's traceback holds the half-read body in a cycle, which is collected only much later.
            error = exc = exc or ConnectionResetError("Connection lost")
            self._task_handler.add_done_callback(lambda _: error.with_traceback(None))
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        requests, in_body = self._request_count, not self._body.is_eof()
        super().data_received(data)
        if self._request_count != requests:
            if in_body and not self._body.is_eof():
                # The parser has met an error, which aiohttp would answer only after the body that never ends.
                self.drop("400 Bad Request")
                return
            self._begin_request()
        elif not in_body:
            self._count_headers(len(data))
            return
        if self._body.is_eof():
            self.deadline = math.inf
            self._site.count(self, -self.body_bytes)
        elif self.is_long_upload:
            self.deadline = time.monotonic() + SILENT_SECONDS
        else:
            self._site.count(self, len(data))

    def _begin_request(self) -> None:
        self._body, self._header_bytes, self.is_long_upload = self._messages[-1][1], 0, False
        self.began = time.monotonic()
        self.deadline = self.began + REQUEST_SECONDS

    def _count_headers(self, size: int) -> None:
        self._header_bytes += size
        if self._header_bytes > MAX_HEADER_BYTES:
            self.drop("431 Request Header Fields Too Large")
        elif size:
            self.deadline = min(self.deadline, time.monotonic() + REQUEST_SECONDS)

    def allow_long_upload(self) -> None:
        self._site.count(self, -self.body_bytes)
        if not self._body.is_eof():
            self.is_long_upload, self.deadline = True, time.monotonic() + SILENT_SECONDS

    def drop(self, status: str) -> None:
        """Close at once, with this status if a request is still owed an answer."""
        self._site.forget(self)
        if transport := self.transport:
            if self._header_bytes or (self._current_request is not None and not self.is_answering):
                transport.write(
                    f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
                )
            transport.abort()

    def log_exception(self, *args: Any, **keys: Any) -> None:
        """Log an error, unless a client hung up or sent nonsense: those must not fill the log."""
        error = keys.get("exc_info")
        hung_up = isinstance(error, ConnectionError) and self.transport is None
        if not (hung_up or isinstance(error, HttpProcessingError | web.RequestPayloadError)):
            super().log_exception(*args, **keys)


class BoundedSite(web.BaseSite):
    """A `web.TCPSite` that enforces this module's limits."""

    def __init__(self, runner: web.AppRunner, host: str, port: int) -> None:
        super().__init__(runner, backlog=1024)
        self._address = host, port
        self._connections: set[_Connection] = set()
        self._unfinished_bytes = 0
        self._checking: asyncio.TimerHandle | None = None
        # Half of the process's files are kept for the database, git and calls to GitHub.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most_connections = min(MAX_CONNECTIONS, files // 2) if files > 0 else MAX_CONNECTIONS

    @property
    def name(self) -> str:
        return "http://{}:{}".format(*self._address)

    async def start(self) -> None:
        await super().start()
        server = self._runner.server
        assert server
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self, server), *self._address, backlog=self._backlog
        )

    def admit(self, new: _Connection) -> None:
        if len(self._connections) >= self._most_connections:
            self._least_needed().drop("503 Service Unavailable")
        self._connections.add(new)
        self._checking = self._checking or asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check)

    def _least_needed(self) -> _Connection:
        """Choose a connection to drop: the oldest idle or stalled one, or if those are few, the oldest.

        When few are idle they are most likely newcomers. Dropping those would let clients that never read
        their answers leave one place for everyone else to share.
        """
        unanswered = [one for one in self._connections if not one.is_answering]
        are_many = 2 * len(unanswered) >= len(self._connections)
        return min(unanswered if are_many else self._connections, key=lambda one: one.began)

    def forget(self, connection: _Connection) -> None:
        self.count(connection, -connection.body_bytes)
        self._connections.discard(connection)

    def count(self, connection: _Connection, size: int) -> None:
        """Add to the bytes of a connection's unfinished body, and make room if they are too many."""
        if connection not in self._connections:
            return
        connection.body_bytes += size
        self._unfinished_bytes += size
        while size > 0 and self._unfinished_bytes > MAX_UNFINISHED_BYTES:
            self._oldest_large_body().drop("503 Service Unavailable")

    def _oldest_large_body(self) -> _Connection:
        """Choose an upload to drop. Choosing by size would drop a large delivery before many stalled ones."""
        # Bodies this small fill at most half of the room, even with one on every connection.
        small = MAX_UNFINISHED_BYTES // (2 * self._most_connections)
        return min((one for one in self._connections if one.body_bytes > small), key=lambda one: one.began)

    def _check(self) -> None:
        """Drop connections that are past their deadline.

        One timer serves all, since one each would slow intake.
        """
        now, loop = time.monotonic(), asyncio.get_running_loop()
        for connection in [one for one in self._connections if one.deadline < now]:
            connection.drop("408 Request Timeout")
        self._checking = loop.call_later(_CHECK_SECONDS, self._check) if self._connections else None


def allow_long_upload(request: web.Request) -> None:
    """Lift the limits on a body whose sender is known, where the route itself bounds how much it holds."""
    if isinstance(request.protocol, _Connection):
        request.protocol.allow_long_upload()
