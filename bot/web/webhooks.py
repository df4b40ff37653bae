"""POST /webhook: verify, store, and only then answer."""

import re
from functools import cache

import structlog
from aiohttp import web

from bot.config.settings.environment import Settings
from bot.github.app import App
from bot.github.webhooks import MAX_BODY_BYTES, BadPayload, is_signed, read_delivery
from bot.service.runtime import metrics
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.service.webhooks.inbox import Inbox
from bot.store.database import Database, StoreError

log = structlog.get_logger()
_HEADER_VALUE = re.compile(r"[!-~]{1,200}")
_counter_for = cache(metrics.WEBHOOKS.labels)


def _answer(status: int, text: str) -> web.Response:
    _counter_for(status).inc()
    return web.Response(status=status, text=text + "\n")


async def _body(request: web.Request) -> bytes | None:
    """Read a delivery's body. None if it is too large. Other routes keep the server's lower limit."""
    if length := request.content_length:
        return await request.content.readexactly(length) if length <= MAX_BODY_BYTES else None
    try:
        return await request.clone(client_max_size=MAX_BODY_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        return None


def routes(
    db: Database, settings: Settings, app: App, clock: Clock, wake_workers: Wakeup
) -> list[web.RouteDef]:
    inbox = Inbox(db, app, wake_workers)

    async def receive(request: web.Request) -> web.Response:
        try:
            body = await _body(request)
        except (ConnectionError, ValueError):
            return _answer(400, "The body was cut short, or its Content-Length cannot be read.")
        if body is None:
            return _answer(413, f"A delivery may have at most {MAX_BODY_BYTES:,} bytes.")
        headers = request.headers
        if not is_signed(body, headers.get("X-Hub-Signature-256", ""), settings.webhook_secret):
            return _answer(401, "X-Hub-Signature-256 is missing, or does not match the body and the secret.")
        id, event = headers.get("X-GitHub-Delivery", ""), headers.get("X-GitHub-Event", "")
        if not (_HEADER_VALUE.fullmatch(id) and _HEADER_VALUE.fullmatch(event)):
            return _answer(
                400, "X-GitHub-Delivery and X-GitHub-Event must each be 1 to 200 ASCII characters."
            )
        is_form = request.content_type == "application/x-www-form-urlencoded"
        try:
            stored = await inbox.accept(read_delivery(id, event, body, is_form, clock()))
        except BadPayload as error:
            return _answer(400, f"Bad delivery: {error}.")
        except StoreError as error:
            log.error("cannot store a delivery", delivery=id, error=str(error))
            return _answer(503, "The delivery could not be stored.")
        return _answer(202, "Stored." if stored else "Ignored, as this installation is not served.")

    return [web.post("/webhook", receive)]
