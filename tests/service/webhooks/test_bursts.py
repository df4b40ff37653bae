import pytest

from bot.service.webhooks.bursts import Bursts
from bot.store.work_queue import Key

KEY = Key("pull", 1, 1)


def looks_for(times):
    """When the looks begin, if each takes no time."""
    bursts, due, looks = Bursts(), None, []
    for now in times:
        if due is not None and due <= now:
            looks, due = [*looks, due], None
        bursts.forget_old(now)
        timing = bursts.timing(KEY, now)
        due = now + timing.delay if due is None or timing.postpones else min(due, now + timing.delay)
    return [*looks, due]


@pytest.mark.parametrize(("gap", "looks"), [(0.001, 1), (0.01, 2), (0.1, 2), (0.45, 2), (0.6, 20)])
def test_twenty_events_cost_two_looks_unless_they_are_far_apart(gap, looks):
    found = looks_for([index * gap for index in range(20)])
    assert len(found) == looks
    assert found[0] < 0.1
    assert found[-1] > 19 * gap
