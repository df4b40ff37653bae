"""Deliveries stored with fsync and answered, beside a Probot that does nothing."""

import asyncio
import itertools
import sqlite3
import statistics
import time
import uuid
from contextlib import closing, contextmanager
from socket import socket

import msgspec

from benchmarks.server.crowd import Crowd
from benchmarks.server.figure import Figure
from benchmarks.server.process import SECRET, listening, scratch_folder, serve, signed_headers
from benchmarks.server.recording import record
from tests.support.network import free_port
from tests.support.programs import TOOLS

BODY_BYTES, CONNECTIONS, SECONDS, ROUNDS = 24 * 1024, 32, 5, 5
PROBOT = TOOLS / "probot" / "node_modules" / "probot" / "bin" / "probot.js"


def _request(payload, path):
    """Padded with fields of the kind that GitHub sends, so that there is as much to parse."""
    extra, fields = {}, itertools.cycle(payload["repository"].items())
    for index in range((BODY_BYTES - len(msgspec.json.encode(payload))) // 20):
        name, value = next(fields)
        extra[f"{name}{index}"] = value
        if len(body := msgspec.json.encode(payload | {"extra": extra})) >= BODY_BYTES:
            break
    headers = signed_headers(body) | {"Host": "127.0.0.1", "Content-Length": len(body)}
    head = f"POST {path} HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return head.encode() + b"X-GitHub-Delivery: ", b"\r\n\r\n" + body


async def _one_connection(port, requests, end):
    """Plain sockets, so that the load costs little of the machine that it shares with the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answered = 0
    while time.monotonic() < end:
        head, body = next(requests)
        writer.write(head + str(uuid.uuid4()).encode() + body)
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        assert reply.startswith(b"http/1.1 20"), reply
        if b"transfer-encoding: chunked" in reply:
            await reader.readuntil(b"0\r\n\r\n")
        else:
            await reader.readexactly(int(reply.partition(b"content-length:")[2].split()[0]))
        answered += 1
    writer.close()
    return answered


async def _load(port, requests):
    start, turns = time.monotonic(), itertools.cycle(requests)
    counts = await asyncio.gather(
        *(_one_connection(port, turns, start + SECONDS) for _ in range(CONNECTIONS))
    )
    return sum(counts), time.monotonic() - start


@contextmanager
def _silent_github():
    """Takes connections and never answers, so the work that deliveries cause waits in the queue."""
    with socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def _probot(recording, api_url, folder, port):
    (app := folder / "app.mjs").write_text("export default (app) => app.onAny(() => {});\n")
    environment = {
        "APP_ID": str(recording.app["id"]),
        "PRIVATE_KEY": recording.private_key,
        "WEBHOOK_SECRET": SECRET,
        "LOG_LEVEL": "error",
        "NODE_ENV": "production",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--base-url", api_url]
    return listening(["node", PROBOT, "run", *options, app], environment, port, folder / "probot.log")


async def measure():
    """In turns, after a round to warm up. The deliveries name 500 pull requests in 100 repositories."""
    assert PROBOT.exists(), "needs Probot; `make bench` installs it"
    crowd, port = Crowd(recording := await record(), 100), free_port()
    payloads = [crowd.webhook(repo, crowd.open(repo)) for _ in range(5) for repo in crowd.repos]
    ours, theirs = (
        [_request(one, path) for one in payloads] for path in ("/webhook", "/api/github/webhooks")
    )
    with scratch_folder() as folder, _silent_github() as api_url:
        async with (
            serve(recording, api_url, folder, drain_for="0s") as server,
            _probot(recording, api_url, folder, port) as probot,
        ):
            rounds = [(await _load(server.port, ours), await _load(port, theirs)) for _ in range(ROUNDS + 1)]
            probot_megabytes = probot.memory_info().rss / 1e6
        with closing(sqlite3.connect(server.database)) as database:
            [(stored,)] = database.execute("SELECT count(*) FROM deliveries")
    assert stored == sum(count for (count, _), _ in rounds), "a delivery was answered and not stored"
    rates = [[count / seconds for count, seconds in pair] for pair in rounds[1:]]
    mine, other = (statistics.median(column) for column in zip(*rates, strict=True))
    detail = f"{mine:,.0f} and {other:,.0f} a second; Probot held {probot_megabytes:.0f} MB"
    yield Figure("Deliveries stored, as a share of Probot's rate", mine / other, at_least=0.8, detail=detail)
