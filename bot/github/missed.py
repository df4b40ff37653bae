"""Reads GitHub's own record of the webhooks that it tried to send."""

import re
from datetime import datetime
from urllib.parse import quote

import msgspec
from yarl import URL

from bot.github.client import Client
from bot.github.errors import Refused, Unavailable
from bot.github.limits import can_wait
from bot.github.replies import Reply
from bot.github.webhooks import BadPayload, read_delivery
from bot.model.deliveries import Delivery, DeliveryAttempt

_PATH = "app/hook/deliveries"
_NEXT = re.compile(r'<([^>]*)>;\s*rel="next"')


class _Listed(msgspec.Struct):
    id: int
    guid: str
    delivered_at: datetime
    status_code: int
    event: str
    action: str | None = None
    repository_id: int | None = None


class _Request(msgspec.Struct):
    payload: msgspec.Raw = msgspec.Raw(b"null")


class _Detail(msgspec.Struct):
    request: _Request


async def _read(as_app: Client, path: str) -> Reply:
    """Read from GitHub's record, leaving a reserve of the rate limit.

    Minting tokens uses the same budget, and must never find it spent.
    """
    with can_wait():
        return await as_app.read_once(path)


async def attempts(as_app: Client, cursor: str | None) -> tuple[list[DeliveryAttempt], str | None]:
    """Return one page of attempts, newest first, and the next page's cursor.

    `status=failure` is not asked for: it picks the codes 400 to 599, and an outage has the code 0.
    """
    reply = await _read(as_app, f"{_PATH}?per_page=100" + (f"&cursor={quote(cursor)}" if cursor else ""))
    try:
        listed = msgspec.json.decode(reply.body, type=list[_Listed])
    except msgspec.DecodeError as error:
        raise Unavailable(f"GitHub's list of deliveries could not be read: {error}") from None
    link = _NEXT.search(reply.headers.get("link", ""))
    return [
        DeliveryAttempt(
            one.id, one.guid, one.delivered_at, 200 <= one.status_code < 300, one.event, one.action,
            one.repository_id,
        )
        for one in listed
    ], URL(link[1]).query.get("cursor") if link else None  # fmt: skip


async def delivery(as_app: Client, attempt: DeliveryAttempt, received_at: datetime) -> Delivery | None:
    """Fetch the delivery that an attempt carried, or return None if GitHub no longer has it.

    It is trusted because it comes from the API, so no signature is checked.
    """
    try:
        reply = await _read(as_app, f"{_PATH}/{attempt.id}")
        payload = msgspec.json.decode(reply.body, type=_Detail).request.payload
        return read_delivery(attempt.guid, attempt.event, bytes(payload), False, received_at)
    except BadPayload:
        return None
    except Refused as refusal:
        if refusal.status in (404, 410):
            return None
        raise Unavailable(str(refusal)) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unavailable(f"GitHub's record of a delivery could not be read: {error}") from None
