import asyncio
import gzip
import hashlib
import hmac
import io
import json
import secrets
from urllib.parse import urlencode

import aiohttp
import pytest
from prometheus_client import REGISTRY
from sqlalchemy import text

from bot.github.webhooks import MAX_BODY_BYTES, is_signed
from bot.store import deliveries
from tests.support import schemas
from tests.support.waiting import until


@pytest.fixture
async def post(stage):
    await stage.set_up(server={"accounts": "*"})

    async def post(body, event="ping", chunked=False, **changes):
        signature = hmac.new(stage.app.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": secrets.token_hex(8),
            "X-Hub-Signature-256": f"sha256={signature}",
        } | {name.replace("_", "-"): value for name, value in changes.items()}
        sent = {name: value for name, value in headers.items() if value is not None}
        async with session.post(
            f"{stage.url}/webhook", data=io.BytesIO(body), headers=sent, chunked=chunked or None
        ) as reply:
            return reply.status

    async with aiohttp.ClientSession() as session:
        yield post


async def stored(stage):
    return await stage.service.db.run(deliveries.newest, 1000)


def test_githubs_documented_example_verifies_and_nothing_does_without_a_secret():
    example = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed(b"Hello, World!", example, "It's a Secret to Everybody")
    assert not is_signed(b"{}", "sha256=" + hmac.new(b"", b"{}", hashlib.sha256).hexdigest(), "")


async def test_bad_requests_get_their_status_and_are_not_stored(stage, post):
    sha1 = "sha1=" + hmac.new(stage.app.webhook_secret.encode(), b"{}", hashlib.sha1).hexdigest()
    for signature in (None, "", "sha256=" + "0" * 64, "sha256=é", sha1):
        assert await post(b"{}", X_Hub_Signature_256=signature, X_Hub_Signature=sha1) == 401
    assert await post(b"{", X_Hub_Signature_256=None) == 401
    for body in (b"", b"{", b"[]", b"null", b'{"a": "\xff"}', b"[" * 100_000):
        assert await post(body) == 400
    assert await post(gzip.compress(b"{}"), Content_Encoding="gzip") == 400
    assert await post(b"{}", X_GitHub_Event=None) == 400
    assert await post(b"{}", X_GitHub_Delivery=None) == 400
    assert await stored(stage) == []


@pytest.mark.parametrize("length", ["100", "0" * 5000 + "2"], ids=["cut short", "endless"])
async def test_a_body_that_cannot_be_read_is_a_bad_request_and_no_crash(stage, post, caplog, length):
    def refused():
        return REGISTRY.get_sample_value("pullwright_webhooks_total", {"status": "400"}) or 0

    before = refused()
    reader, writer = await asyncio.open_connection("127.0.0.1", stage.port)
    writer.write(f"POST /webhook HTTP/1.1\r\nHost: bot\r\nContent-Length: {length}\r\n".encode())
    writer.write(b"Expect: 100-continue\r\n\r\n{}")
    assert b" 100 " in await reader.readline()
    writer.close()
    await until(lambda: refused() > before or caplog.records)
    assert caplog.records == []


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_is_accepted_up_to_25_mb(post, chunked):
    assert await post(b"{}".ljust(MAX_BODY_BYTES), chunked=chunked) == 202
    assert await post(b"{}".ljust(MAX_BODY_BYTES + 1), chunked=chunked) == 413


async def test_unknown_events_odd_fields_and_forms_are_stored_once_each(stage, post):
    odd = {
        "action": 5,
        "installation": {"id": 10**30},
        "repository": [],
        "pull_request": {"number": "1"},
        "new": {},
    }
    for event in ("pull_request", "not_invented_yet"):
        for _ in range(2):
            assert await post(json.dumps(odd).encode(), event, X_GitHub_Delivery=event) == 202
    form = urlencode({"payload": '{"action": "a b"}'}).encode()
    assert await post(form, X_GitHub_Delivery="form", Content_Type="application/x-www-form-urlencoded") == 202
    assert [(one.id, one.action) for one in await stored(stage)] == [
        ("form", "a b"),
        ("not_invented_yet", None),
        ("pull_request", None),
    ]


async def test_every_recorded_payload_is_accepted_and_the_bot_goes_on(stage, post):
    examples = list(schemas.webhook_examples())
    assert len(examples) > 300
    assert {await post(json.dumps(payload).encode(), event) for event, payload in examples} == {202}
    assert len(await stored(stage)) == len(examples)
    assert await stage.labels(await stage.open()) == {"size:S"}


async def test_with_no_secret_nothing_is_accepted(stage, post):
    object.__setattr__(stage.service.settings, "webhook_secret", "")
    stage.app.webhook_secret = ""
    assert await post(b"{}") == 401


async def test_a_delivery_that_cannot_be_stored_is_not_answered_202(stage, post):
    async def rename(old, new):
        await stage.service.db.run(
            lambda connection: connection.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))
        )

    await rename("deliveries", "away")
    assert await post(b"{}") == 503
    await rename("away", "deliveries")
    assert await post(b"{}") == 202


async def test_health_metrics_and_the_agreement_are_served(stage, post):
    await post(b"{}")
    expected = {
        "healthz": "ok",
        "readyz": "ok",
        "metrics": 'pullwright_webhooks_total{status="202"}',
        "cla/acme": "licence",
    }
    for path, words in expected.items():
        async with aiohttp.request("GET", f"{stage.url}/{path}", raise_for_status=True) as reply:
            assert words in await reply.text()
