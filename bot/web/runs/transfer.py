"""The routes through which a run's pods fetch their input and send back their log and results."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from bot.jobs.artifacts.upload_parts import PART_BYTES
from bot.jobs.dispatch import Runners
from bot.jobs.inputs.job import harness
from bot.jobs.kubernetes.pod_session import LONGEST_LOG_CHUNK, Busy, PodSession
from bot.jobs.request import Outage
from bot.web.connections import allow_long_upload

log = structlog.get_logger()
# App Engine and Cloud Run allow a response 32 MB.
INPUT_PART_BYTES = 16 << 20
_Handler = Callable[[web.Request, PodSession], Awaitable[web.StreamResponse]]


def _worker(request: web.Request, transfer: PodSession) -> int:
    if (worker := int(request.match_info["worker"])) >= transfer.workers:
        raise web.HTTPNotFound(text="This run has no such worker.")
    return worker


def _number(request: web.Request, name: str) -> int:
    text = request.query.get(name, "")
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise web.HTTPBadRequest(text=f"`{name}` must be a whole number.")
    return int(text)


async def _harness(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    return web.Response(body=await asyncio.to_thread(harness, "remote"), content_type="application/zip")


async def _input(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    """Send the part of a pod's input that starts at `offset`, or without an offset all of it."""
    in_parts = "offset" in request.query
    start = _number(request, "offset") if in_parts else 0
    if (feed := await transfer.input(_worker(request, transfer), start)) is None:
        return web.Response(status=202, text="The rest of the slice has not started.")
    end = min(feed.size, start + INPUT_PART_BYTES) if in_parts else feed.size
    response = web.StreamResponse(headers={"Cache-Control": "no-store", "Pullwright-Version": feed.version})
    if end < feed.size:
        response.headers["Pullwright-Next-Offset"] = str(end)
    response.content_length = max(0, end - start) + (0 if start else len(feed.plan))
    await response.prepare(request)
    try:
        async for chunk in feed.chunks(start, end):
            await response.write(chunk)
    except Outage as error:
        # The pod finds this part cut short, and asks for it again.
        log.warning("a pod's input was cut short", error=str(error))
        response.force_close()
        await transfer.note_outage()
    return response


async def _log(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    offset, final = _number(request, "offset"), request.query.get("final") == "1"
    data = await request.clone(client_max_size=LONGEST_LOG_CHUNK + 1).read()
    return web.json_response({"offset": await transfer.log(_worker(request, transfer), offset, data, final)})


async def _output(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    async def read(size: int) -> bytes:
        # Lifted only once the upload is accepted, so each worker has at most one long upload at a time.
        allow_long_upload(request)
        return await request.content.read(size)

    await transfer.output(_worker(request, transfer), read)
    return web.json_response({})


async def _part(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    if (number := int(request.match_info["part"])) >= transfer.most_parts:
        raise web.HTTPBadRequest(text=f"This run's output may have at most {transfer.most_parts:,} parts.")

    async def read() -> bytes:
        # Each worker has only a few parts under way. A slice's many pods may share one slow link.
        allow_long_upload(request)
        return await request.clone(client_max_size=PART_BYTES + 1).read()

    await transfer.add_part(_worker(request, transfer), number, read)
    return web.json_response({})


async def _join(request: web.Request, transfer: PodSession) -> web.StreamResponse:
    missing = await transfer.join_parts(_worker(request, transfer), _number(request, "count"))
    return web.json_response({"missing": missing})


def routes(runners: Runners) -> list[web.RouteDef]:
    """Make the routes under /transfer/. No middleware may read their bodies."""

    def guarded(handler: _Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            transfer = None
            try:
                transfer = await runners.pod_session(request.match_info["run"], token)
                if transfer is None:
                    raise web.HTTPUnauthorized(text="This token is for no live run.")
                return await handler(request, transfer)
            except (Busy, Outage, OSError) as error:
                if not isinstance(error, Busy | ConnectionError):
                    log.warning("cannot serve a pod", error=str(error))
                if transfer and isinstance(error, Outage):
                    await transfer.note_outage()
                raise web.HTTPServiceUnavailable(text="Ask again soon.") from None

        return handle

    worker = "/transfer/{run}/workers/{worker:[0-9]{1,5}}"
    return [
        web.get("/transfer/{run}/harness", guarded(_harness), allow_head=False),
        web.get(f"{worker}/input", guarded(_input), allow_head=False),
        web.post(f"{worker}/log", guarded(_log)),
        web.put(f"{worker}/output", guarded(_output)),
        web.put(f"{worker}/output/parts/{{part:[0-9]{{1,9}}}}", guarded(_part)),
        web.post(f"{worker}/output/parts", guarded(_join)),
    ]
