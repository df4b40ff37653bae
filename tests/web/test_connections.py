"""Requests that never end, against a server with one route that reads its body."""

import asyncio
import gc
import tracemalloc
from contextlib import AsyncExitStack, suppress

import pytest
from aiohttp import web

from bot.web import connections
from bot.web.connections import BoundedSite, allow_long_upload
from tests.support.waiting import until

POST = b"POST / HTTP/1.1\r\nHost: bot\r\n"


def post(length, sent, path=b"/"):
    return POST.replace(b"/", path, 1) + b"Content-Length: %d\r\n\r\n" % length + b"x" * sent


class Client:
    def __init__(self, reader, writer):
        self.reader, self.send, self.hang_up = reader, writer.write, writer.close

    async def status(self):
        """Of the next answer; None if the connection ends without one."""
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            return int((await asyncio.wait_for(self.reader.readuntil(b"\r\n\r\n"), 30)).split()[1])
        return None


@pytest.fixture
async def serve(monkeypatch, caplog):
    async def serve(**limits):
        async def read(request):
            if request.path == "/known":
                allow_long_upload(request)
            reading.append(request.path)
            await request.read()
            if request.path == "/endless":
                await asyncio.Event().wait()
            return web.Response()

        async def connect(data=b""):
            client = Client(*(streams := await asyncio.open_connection(*runner.addresses[0])))
            stack.callback(streams[1].transport.abort)
            before = len(reading)
            client.send(data)
            await until(lambda: len(reading) > before or b"\r\n\r\n" not in data)
            return client

        for name, value in (limits | {"_CHECK_SECONDS": 0.02}).items():
            monkeypatch.setattr(connections, name, value)
        app, reading = web.Application(), []
        app.router.add_post("/{path:.*}", read)
        await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
        stack.push_async_callback(runner.cleanup)
        await BoundedSite(runner, "127.0.0.1", 0).start()
        return connect

    async with AsyncExitStack() as stack:
        yield serve
    assert caplog.get_records("call") == []


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"", None),
        (POST, 408),
        (post(100, 99), 408),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n", 408),
    ],
    ids=["nothing", "headers", "body", "chunks"],
)
async def test_a_request_that_stalls_is_closed(serve, sent, status):
    client = await (await serve(REQUEST_SECONDS=0.2))(sent)
    assert (await client.status(), await client.status()) == (status, None)


async def test_dripping_bytes_buy_no_time(serve):
    connect = await serve(REQUEST_SECONDS=0.2)
    for client in (await connect(POST + b"X-Slow: "), await connect(post(100_000, 0))):
        answer = asyncio.create_task(client.status())
        await until(lambda: answer.done() or client.send(b"x"))  # noqa: B023
        assert answer.result() in (408, None)


async def test_an_idle_connection_and_a_known_senders_upload_outlast_the_limits(serve):
    connect = await serve(REQUEST_SECONDS=0.3, MAX_UNFINISHED_BYTES=1000)
    idle, known = await connect(post(1, 1)), await connect(post(5001, 0, b"/known"))
    known.send(b"x" * 5000)
    assert await (await connect(POST)).status() == 408
    known.send(b"x")
    idle.send(post(1, 1) + POST)
    assert [await client.status() for client in (known, idle, idle)] == [200] * 3
    idle.send(b"X-Slow: ")
    assert await idle.status() == 408


async def test_a_bad_chunk_size_and_endless_headers_are_refused_at_once(serve):
    connect = await serve(REQUEST_SECONDS=600, MAX_HEADER_BYTES=1000)
    chunked = await connect(POST + b"Transfer-Encoding: chunked\r\n\r\n")
    chunked.send(b"zz\r\n")
    assert await chunked.status() == 400
    assert await (await connect(POST + b"X-More: 0123456789\r\n" * 60)).status() == 431


@pytest.mark.parametrize("limit", [{"MAX_UNFINISHED_BYTES": 3500}, {"MAX_CONNECTIONS": 3}])
async def test_at_a_limit_the_longest_stalled_makes_room_for_a_new_request(serve, limit):
    connect = await serve(**limit)
    oldest, *others = [await connect(post(1001, 1000)) for _ in range(3)]
    newest = await connect(post(1001, 1000))
    assert await oldest.status() == 503
    for client in (newest, *others):
        client.send(b"x")
        assert await client.status() == 200


async def test_a_large_delivery_outlasts_smaller_bodies_that_stalled_before_it(serve):
    connect = await serve(MAX_UNFINISHED_BYTES=50_000)
    stalled = await connect(post(2001, 2000))
    large = await connect(post(49_001, 0))
    large.send(b"x" * 49_000)
    assert await stalled.status() == 503
    large.send(b"x")
    assert await large.status() == 200


async def test_answers_that_never_end_leave_room_for_requests_to_arrive(serve):
    connect = await serve(MAX_CONNECTIONS=4)
    for _ in range(4):
        await connect(post(1, 1, b"/endless"))
    delivery = await connect(post(2, 1))
    await connect(post(1, 1, b"/endless"))
    delivery.send(b"x")
    assert await delivery.status() == 200


async def test_a_dropped_body_is_freed_without_the_garbage_collector(serve):
    def held():
        return tracemalloc.get_traced_memory()[0]

    connect, request = await serve(), post(900_001, 900_000)
    gc.disable()
    tracemalloc.start()
    try:
        client = await connect(request)
        await until(lambda: held() > 900_000)
        client.hang_up()
        await until(lambda: held() < 450_000, timeout=10)
    finally:
        tracemalloc.stop()
        gc.enable()
