"""A pull request whose base is another's branch waits for that one, and then follows it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.stacks import Parent
from bot.policy.decide import decide
from tests.policy.cases import START, rules_of, snapshot_of
from tests.policy.story import ADMIN, Story, with_pull

TIP, DAY = "b" * 40, timedelta(days=1)
OPEN = Parent(3, "open", "main", TIP)
LANDED = replace(OPEN, state="landed", closed_at=START + DAY)
CLOSED = replace(LANDED, state="closed")
EARLIER, MOVED_ON = {"closed_at": START - DAY}, {"head": "c" * 40}


@pytest.mark.parametrize(
    ("parent", "base", "land", "cause", "moves"),
    [
        (None, "feature", {}, None, False),
        (OPEN, "feature", {}, "parent_open", False),
        (LANDED, "feature", {}, "parent_open", True),
        (CLOSED, "feature", {}, "parent_gone", False),
        (replace(LANDED, **EARLIER), "feature", {}, "parent_gone", False),
        (replace(LANDED, **MOVED_ON), "feature", {}, "parent_gone", False),
        (replace(LANDED, **EARLIER, **MOVED_ON), "feature", {}, None, False),
        (replace(CLOSED, **EARLIER, **MOVED_ON), "feature", {}, None, False),
        (OPEN, "develop", {}, None, False),
        (LANDED, "release/1.2", {}, None, False),
        (LANDED, "gpu-port", {"long_lived_branches": ["gpu-*"]}, None, False),
        (LANDED, "feature", {"via": "none", "check": "ready"}, None, False),
    ],
)
def test_what_a_parent_means_for_its_child(parent, base, land, cause, moves):
    plan = decide(
        replace(with_pull(snapshot_of(), base=base), parent=parent),
        rules_of({"land": {"via": "squash"} | land}),
    )
    assert next((gate.cause for gate in plan.gates if gate.name == "parent"), None) == cause
    assert [item.names for item in plan.entries.errands if item.kind == "retarget"] == [
        (base, "main")
    ] * moves


def test_nothing_is_moved_while_landing_is_not_live():
    snapshot = replace(with_pull(snapshot_of(), base="feature"), parent=LANDED, dormant=("landing",))
    assert decide(snapshot, rules_of({"land": {"via": "squash"}})).entries.errands == ()


def test_an_admin_can_land_it_on_the_parents_branch():
    pull = Story("review: {approvals: 1}\nland: {via: merge}")
    pull.change(base="feature")
    pull.stack_on(OPEN)
    pull.approve()
    assert not pull.merged
    pull.say(ADMIN, "/override parent it is a fix for that review")
    assert (pull.merged, pull.pull.base) == (True, "feature")
