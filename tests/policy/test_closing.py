"""How the checks end that are unfinished when a pull request is over."""

from dataclasses import replace

import pytest

from bot.model.pulls import ReportedCheck
from bot.model.records import Landing
from bot.policy.decide import decide
from tests.policy.cases import HEAD, START, rules_of, snapshot_of

RULES = {"cla": {"agreement": "acme"}, "jobs": {"unit": {"run": "true", "required": False}}}
NAMES = ("all-gates", "cla/pullwright", "unit")


@pytest.mark.parametrize(
    ("state", "landing", "gates"),
    [
        ("merged", "started", "success"),
        ("merged", "landed", "success"),
        ("merged", "wanted", "cancelled"),
        ("merged", None, "cancelled"),
        ("closed", "started", "cancelled"),
    ],
)
def test_a_withdrawn_gate_passes_again_only_if_the_bot_landed_the_commit(state, landing, gates):
    waiting = tuple(ReportedCheck(name, "queued", ours=True, external_id="7:x") for name in NAMES)
    snapshot = snapshot_of(state=state, checks=waiting)
    landings = (Landing(HEAD, "main", landing, START),) if landing else ()
    snapshot = replace(snapshot, records=replace(snapshot.records, landings=landings))
    plan = decide(snapshot, rules_of(RULES | {"land": {"via": "merge", "check": "all-gates"}}))
    assert [check.conclusion for check in plan.checks if check.name in NAMES] == [gates, gates, "cancelled"]
