"""Where a pull request of the bot's came from, and what follows from that."""

from dataclasses import replace

import msgspec
import pytest

from bot.model.records import BotPull
from bot.policy.decide import decide
from tests.policy.cases import AUTHOR, BOT, HEAD, START, rules_of, snapshot_of

OTHER = "c" * 40
WITHOUT_PURPOSE = {
    "number": 5,
    "branch": "test_5",
    "base": "main",
    "head": HEAD,
    "state": "open",
    "at": START,
}


@pytest.mark.parametrize(
    ("pull", "stored", "origin", "gate"),
    [
        ({}, {}, "export", "passed"),
        ({}, {"purpose": "export", "pull": 7}, "export", "passed"),
        ({}, {"head": OTHER}, "unchecked", None),
        ({}, {"head": OTHER, "foreign": HEAD}, "foreign", "failed"),
        ({}, {"head": OTHER, "finished": True}, "foreign", "failed"),
        ({}, {"pull": 8}, "foreign", "failed"),
        ({}, None, "foreign", "failed"),
        ({"head_owner": "fork"}, {}, "foreign", "failed"),
        ({"author": AUTHOR}, {}, "contributor", None),
    ],
)
def test_only_the_recorded_head_of_the_bots_own_pull_request_has_its_purpose(pull, stored, origin, gate):
    snapshot = snapshot_of(head_branch="test_5", head_owner="acme")
    record = None if stored is None else msgspec.convert(WITHOUT_PURPOSE | stored, BotPull)
    snapshot = replace(
        snapshot,
        pull=replace(snapshot.pull, **{"author": BOT} | pull),
        records=replace(snapshot.records, export=record),
    )
    plan = decide(snapshot, rules_of({"land": {"via": "merge"}}))
    assert snapshot.origin == origin
    assert {one.name: one.state for one in plan.gates}.get("export") == gate
    assert origin == "contributor" or not plan.ready
