"""Real `pullwright serve` processes on one database, behind a load balancer that is blind to health."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, suppress

import aiohttp
import psycopg
from aiohttp import web

from bot.service.runtime.leases import Lease
from tests.support.endpoints import answering
from tests.support.network import free_port
from tests.support.waiting import until

_SERVE = "from bot.cli.main import main\nmain()"
# For showing that the chaos test can fail: a replica believes for ever that it holds its leases.
UNFENCED = f"""
from {Lease.__module__} import Lease
Lease.left = property(lambda lease: lease.seconds)
Lease.deadline = property(lambda lease: __import__("time").monotonic() + lease.seconds, lambda *_: None)
Lease._fence = lambda *_: None
"""


class Server:
    """One replica, with a data folder of its own as if on another machine."""

    def __init__(self, folder, environment, prelude=""):
        folder.mkdir(parents=True)
        self.port, self._log = free_port(), folder / "log"
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-c", prelude + _SERVE, "serve", "--port", str(self.port)]
        own = {"PULLWRIGHT_DATA_DIR": str(folder / "data")}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | environment | own, stdout=log, stderr=log
            )

    def log(self):
        lines = self._log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    async def started(self):
        def listening():
            assert self.process.poll() is None, self._log.read_text()
            return any(line["event"] == "listening" for line in self.log())

        await until(listening, "a replica to start", timeout=120)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    async def ended(self):
        await until(lambda: self.process.poll() is not None, "a replica to end")
        return self.process.returncode


class Fleet:
    def __init__(self, folder, environment, port, random, prelude=""):
        self._folder, self.environment, self._port = folder, environment, port
        self._random, self._prelude = random, prelude
        self.everyone = []
        self.accepted = set()
        """The deliveries that a replica answered with 202."""

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self._session = await self._stack.enter_async_context(aiohttp.ClientSession())
        await self._stack.enter_async_context(answering([web.post("/webhook", self._forward)], self._port))
        return self

    async def __aexit__(self, *_):
        for server in self.running:
            server.signal(signal.SIGKILL)
            server.process.wait()
        await self._stack.aclose()

    @property
    def running(self):
        return [server for server in self.everyone if server.process.poll() is None]

    async def add(self):
        folder = self._folder / f"replica-{len(self.everyone)}"
        self.everyone.append(server := Server(folder, self.environment, self._prelude))
        return await server.started()

    async def _forward(self, request):
        """A paused replica gets the delivery late, when it wakes."""
        if not (running := self.running):
            return web.Response(status=502)
        server, body = self._random.choice(running), await request.read()
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                asyncio.timeout(1),
                self._session.post(f"{server.url}/webhook", data=body, headers=headers) as reply,
            ):
                if reply.status == 202:
                    self.accepted.add(headers["X-GitHub-Delivery"])
                return web.Response(status=reply.status)
        return web.Response(status=504)

    async def query(self, text, *values):
        def ask():
            with psycopg.connect(self.environment["PULLWRIGHT_DATABASE_URL"]) as connection:
                return connection.execute(text, values).fetchall()

        return await asyncio.to_thread(ask)

    async def holders(self, kind, repo_id=None):
        """The replicas that hold work of this kind, for any repository or for this one."""
        held = "SELECT name FROM work JOIN replicas ON id = split_part(owner, ':', 1) WHERE kind = %s"
        rows = await self.query(held + " AND repo_id = coalesce(%s, repo_id)", kind, repo_id)
        pids = {int(name.rpartition(":")[2]) for (name,) in rows}
        return [server for server in self.running if server.process.pid in pids]
