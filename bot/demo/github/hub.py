"""Bundles the parts of one server for its handlers."""

from typing import Any

from bot.demo.github.access import Credentials
from bot.demo.github.faults import Faults
from bot.demo.github.records import Account, Pull
from bot.demo.github.shapes import Shapes
from bot.demo.github.webhooks import Outbox
from bot.demo.github.world import World


class Hub:
    def __init__(self, world: World) -> None:
        self.world = world
        self.shapes = Shapes(world)
        self.credentials = Credentials(world)
        self.outbox = Outbox(world, self.shapes)
        self.faults = Faults(world, self.outbox, self.credentials)

    def announce_pull(self, pull: Pull, action: str, sender: Account, **extra: Any) -> None:
        pull.updated_at = self.world.now()
        payload = {"action": action, "number": pull.number, "pull_request": self.shapes.pull(pull), **extra}
        self.outbox.announce("pull_request", pull.repo, sender, payload)
