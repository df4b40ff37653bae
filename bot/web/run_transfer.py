"""The routes through which a run's pods fetch their input and send back their log and results."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.jobs.inputs import harness
from bot.jobs.transfer import LONGEST_LOG_CHUNK, Busy, Transfer
from bot.jobs.work import Outage

log = structlog.get_logger()
_Handler = Callable[[web.Request, Transfer], Awaitable[web.StreamResponse]]


def _worker(request: web.Request, transfer: Transfer) -> int:
    if (worker := int(request.match_info["worker"])) >= transfer.workers:
        raise web.HTTPNotFound(text="This run has no such worker.")
    return worker


async def _harness(request: web.Request, transfer: Transfer) -> web.StreamResponse:
    return web.Response(body=await asyncio.to_thread(harness, "remote"), content_type="application/zip")


async def _input(request: web.Request, transfer: Transfer) -> web.StreamResponse:
    chunks = await transfer.input(_worker(request, transfer))
    if chunks is None:
        return web.Response(status=202, text="The rest of the slice has not started.")
    response = web.StreamResponse(headers={"Cache-Control": "no-store"})
    await response.prepare(request)
    try:
        async for chunk in chunks:
            await response.write(chunk)
    except Outage as error:
        # The pod finds its input cut short, and asks again.
        log.warning("a pod's input was cut short", error=str(error))
    return response


async def _log(request: web.Request, transfer: Transfer) -> web.StreamResponse:
    offset = request.query.get("offset", "")
    if not (offset.isascii() and offset.isdigit() and len(offset) < 16):
        raise web.HTTPBadRequest(text="`offset` must be a number of bytes.")
    data = await request.clone(client_max_size=LONGEST_LOG_CHUNK + 1).read()
    final = request.query.get("final") == "1"
    return web.json_response(
        {"offset": await transfer.log(_worker(request, transfer), int(offset), data, final)}
    )


async def _output(request: web.Request, transfer: Transfer) -> web.StreamResponse:
    await transfer.output(_worker(request, transfer), request.content.read)
    return web.json_response({})


def routes(runners: Runners) -> list[web.RouteDef]:
    """For `app.add_routes`. All are under /transfer/, and no middleware may read their bodies."""

    def guarded(handler: _Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            try:
                transfer = await runners.transfer(request.match_info["run"], token)
                if transfer is None:
                    raise web.HTTPUnauthorized(text="This token is for no live run.")
                return await handler(request, transfer)
            except (Busy, Outage, OSError) as error:
                if not isinstance(error, Busy | ConnectionError):
                    log.warning("cannot serve a pod", error=str(error))
                raise web.HTTPServiceUnavailable(text="Ask again soon.") from None

        return handle

    worker = "/transfer/{run}/workers/{worker:[0-9]{1,5}}"
    return [
        web.get("/transfer/{run}/harness", guarded(_harness), allow_head=False),
        web.get(f"{worker}/input", guarded(_input), allow_head=False),
        web.post(f"{worker}/log", guarded(_log)),
        web.put(f"{worker}/output", guarded(_output)),
    ]
