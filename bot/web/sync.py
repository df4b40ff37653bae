"""The routes through which the internal system tells the bot of pushes and test results."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from bot.config.server.schema import ServerConfig
from bot.service.runtime.wakeup import Wakeup
from bot.service.sync.hooks import BadReport, InternalCaller, NotKnown, authenticate
from bot.store.database import Database, StoreError

log = structlog.get_logger()
MAX_BODY_BYTES = 1024 * 1024
# Reading a mirror file takes time, so a quicker refusal would show that there is no such mirror.
REFUSAL_SECONDS = 0.25


def _answer(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text + "\n")


async def _push(caller: InternalCaller, _body: bytes) -> str:
    await caller.pushed()
    return "The mirror is due."


async def _report(caller: InternalCaller, body: bytes) -> str:
    return "Stored." if await caller.report(body) else "Stored without its text, which matches `forbid`."


def routes(db: Database, config: ServerConfig, wake_workers: Wakeup) -> list[web.RouteDef]:
    def guarded(
        action: Callable[[InternalCaller, bytes], Awaitable[str]],
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            too_large = f"A request may have at most {MAX_BODY_BYTES:,} bytes."
            if (request.content_length or 0) > MAX_BODY_BYTES:
                return _answer(413, too_large)
            try:
                body = await request.clone(client_max_size=MAX_BODY_BYTES + 1).read()
            except web.HTTPRequestEntityTooLarge:
                return _answer(413, too_large)
            refuse_at, headers = time.monotonic() + REFUSAL_SECONDS, request.headers
            scheme, _, bearer = headers.get("Authorization", "").partition(" ")
            token = bearer.strip() if scheme.lower() == "bearer" else headers.get("X-Gitlab-Token", "")
            name = "{owner}/{repo}".format_map(request.match_info)
            caller = await authenticate(
                db, config, wake_workers, name, body, token, headers.get("X-Hub-Signature-256", "")
            )
            if caller is None:
                await asyncio.sleep(refuse_at - time.monotonic())
                return _answer(401, "No mirror of this name accepts this secret.")
            try:
                return _answer(202, await action(caller, body))
            except BadReport as error:
                return _answer(400, f"Bad report: {error}.")
            except NotKnown as error:
                return _answer(409, str(error))
            except StoreError as error:
                log.error("cannot store a mirror's hook", error=str(error))
                return _answer(503, "The request could not be stored.")

        return handle

    return [
        web.post("/mirrors/{owner}/{repo}/push", guarded(_push)),
        web.post("/mirrors/{owner}/{repo}/report", guarded(_report)),
    ]
