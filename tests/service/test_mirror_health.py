"""How long a mirror's fault counts as having lasted."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.model.mirror_status import Fault
from bot.service.mirror_health import _fault
from bot.service.troubles import Step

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
    assert _fault(Step("Why.", kind=now), Fault(before, "", "", EARLIER), NOW).since == since
