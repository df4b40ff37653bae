"""Sends signed webhooks, one at a time and in order unless told otherwise. Like GitHub, it never retries."""

import asyncio
import hmac
import json
import random
import uuid
from dataclasses import dataclass, field, replace

import aiohttp

from bot.demo.github.access import grants
from bot.demo.github.errors import Json
from bot.demo.github.records import Account, App, Repo
from bot.demo.github.shapes import Shapes, node_id
from bot.demo.github.world import World

DEADLINE_SECONDS = 10
MAX_PAYLOAD_BYTES = 25 * 1024 * 1024

# The permission that an App needs to receive each event.
EVENTS = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "member": "members",
    "membership": "members",
    "merge_group": "merge_queues",
    "organization": "members",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "push": "contents",
    "repository": "metadata",
    "status": "statuses",
    "team": "members",
}


@dataclass(eq=False)
class Delivery:
    """One attempt. `status` is None while it is unsent, and 0 if it was dropped or nobody answered."""

    id: int
    app: App = field(repr=False)
    event: str
    payload: Json = field(repr=False)
    guid: str
    created_at: int
    status: int | None = None
    redelivery: bool = False

    @property
    def action(self) -> str | None:
        return self.payload.get("action")


@dataclass
class Tampering:
    event: str | None
    action: str | None
    times: int | None
    copies: int


class Outbox:
    def __init__(self, world: World, shapes: Shapes) -> None:
        self._world = world
        self._shapes = shapes
        self._queue: asyncio.Queue[Delivery] = asyncio.Queue()
        self._held: list[Delivery] | None = None
        self.deliveries: list[Delivery] = []
        self.tamperings: list[Tampering] = []
        self.unreliability: tuple[float, random.Random] | None = None
        self._late: set[asyncio.Task[None]] = set()

    def announce(
        self, event: str, repo: Repo, sender: Account, payload: Json, only: App | None = None
    ) -> None:
        """Send an event to each App that is installed on `repo`, subscribes to it and has the permission."""
        for installation in self._world.installations_on(repo):
            app, permissions = installation.app, installation.permissions
            subscribed = event in app.events or (
                event.startswith("check_") and grants(permissions, "checks=write")
            )
            if subscribed and grants(permissions, f"{EVENTS[event]}=read") and only in (None, app):
                envelope = {
                    "repository": self._shapes.repo(repo),
                    "sender": self._shapes.user(sender),
                    "installation": {"id": installation.id, "node_id": node_id("MDIz", installation.id)},
                }
                if repo.owner.type == "Organization":
                    envelope["organization"] = self._shapes.organization(repo.owner)
                self.send(app, event, envelope | payload)

    def announce_in_org(self, event: str, org: Account, payload: Json) -> None:
        """Like `announce`, for an organisation's event. The organisation is its sender."""
        for installation in self._world.installations:
            hears = event in installation.app.events and grants(
                installation.permissions, f"{EVENTS[event]}=read"
            )
            if hears and installation.account is org and installation.suspended_at is None:
                envelope = {
                    "organization": self._shapes.organization(org),
                    "sender": self._shapes.user(org),
                    "installation": {"id": installation.id, "node_id": node_id("MDIz", installation.id)},
                }
                self.send(installation.app, event, envelope | payload)

    def send(self, app: App, event: str, payload: Json) -> None:
        delivery = Delivery(self._world.new_id(), app, event, payload, str(uuid.uuid4()), self._world.now())
        copies, (share, dice) = self._copies(delivery), self.unreliability or (0, None)
        if dice and app.webhook_url and dice.random() < share and (copies := dice.randrange(3)) == 1:
            self._late.add(late := asyncio.create_task(self._post_late(delivery, dice.random())))
            late.add_done_callback(self._late.discard)
            return
        if not copies:
            delivery.status = 0
        self._post(delivery)
        for _ in range(copies - 1):
            self.redeliver(delivery)

    def redeliver(self, delivery: Delivery) -> None:
        world = self._world
        self._post(replace(delivery, id=world.new_id(), created_at=world.now(), status=None, redelivery=True))

    def _copies(self, delivery: Delivery) -> int:
        for rule in self.tamperings if delivery.app.webhook_url else []:
            if (
                rule.times != 0
                and rule.event in (None, delivery.event)
                and rule.action in (None, delivery.action)
            ):
                rule.times = rule.times and rule.times - 1
                return rule.copies
        return 1

    def _post(self, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        if delivery.status is None and delivery.app.webhook_url:
            if self._held is None:
                self._queue.put_nowait(delivery)
            else:
                self._held.append(delivery)

    async def _post_late(self, delivery: Delivery, seconds: float) -> None:
        await asyncio.sleep(seconds)
        delivery.id, delivery.created_at = self._world.new_id(), self._world.now()
        self._post(delivery)

    def hold(self) -> None:
        self._held = self._held or []

    def release(self, reverse: bool) -> None:
        held, self._held = self._held or [], None
        for delivery in reversed(held) if reverse else held:
            self._queue.put_nowait(delivery)

    async def drain(self) -> None:
        while self._late:
            await asyncio.wait(self._late)
        await self._queue.join()

    async def run(self, session: aiohttp.ClientSession) -> None:
        while True:
            delivery = await self._queue.get()
            delivery.status = await self._deliver(session, delivery)
            self._queue.task_done()

    async def _deliver(self, session: aiohttp.ClientSession, delivery: Delivery) -> int:
        app, body = delivery.app, json.dumps(delivery.payload, separators=(",", ":")).encode()
        if not app.webhook_url or len(body) > MAX_PAYLOAD_BYTES:
            return 0
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/local",
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Hook-ID": str(app.id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-GitHub-Hook-Installation-Target-ID": str(app.id),
        }
        if app.webhook_secret:
            for header, digest in (("X-Hub-Signature", "sha1"), ("X-Hub-Signature-256", "sha256")):
                headers[header] = f"{digest}={hmac.digest(app.webhook_secret.encode(), body, digest).hex()}"
        if self._world.enterprise:
            headers |= {"X-GitHub-Enterprise-Host": "127.0.0.1", "X-GitHub-Enterprise-Version": "3.19.0"}
        try:
            async with (
                asyncio.timeout(DEADLINE_SECONDS),
                session.post(app.webhook_url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                await reply.read()
                return reply.status
        except (aiohttp.ClientError, TimeoutError):
            return 0
