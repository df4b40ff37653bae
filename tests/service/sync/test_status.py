"""What is kept of a mirror's fault."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.model.mirror_status import Fault
from bot.service.sync.errors import SyncStep
from bot.service.sync.status import _fault

NOW = datetime(2026, 1, 1, tzinfo=UTC)
EARLIER = NOW - timedelta(hours=1)


@pytest.mark.parametrize(
    ("before", "now", "since"),
    [
        ("unreachable", "rejected", EARLIER),
        ("drift", "drift", EARLIER),
        ("unreachable", "leak", NOW),
        ("drift", "unreachable", NOW),
    ],
)
def test_one_failed_fetch_during_drift_is_not_an_hours_outage(before, now, since):
    assert _fault(SyncStep("Why.", kind=now), Fault(before, "", "", EARLIER), NOW).since == since


def test_a_token_that_a_hook_printed_is_neither_stored_nor_sent():
    step = SyncStep(
        "Why.", kind="hook", detail="exited with 22: cannot reach https://bot:hunter22@review.example/"
    )
    assert _fault(step, None, NOW).detail == "exited with 22: cannot reach https://***@review.example/"
