from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from bot.model.deliveries import Delivery
from bot.store import deliveries
from tests.store.test_store import db, url  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("postgres")
START = datetime(2027, 1, 1, tzinfo=UTC)
EVENTS = [("checks_requested", "old"), ("destroyed", "old"), ("checks_requested", "new")]


def test_the_standing_merge_group_is_found_in_any_order_of_delivery_and_is_no_sight_of_a_head(db):
    for pull, order in enumerate(permutations(EVENTS), 1):
        told = [
            Delivery(f"{pull}-{n}", "merge_group", START + timedelta(seconds=n), action, 1, 1, "", pull, sha)
            for n, (action, sha) in enumerate(order)
        ]
        db.call(deliveries.add, told)
        assert db.call(deliveries.last_merge_group, 1, pull).commit == "new"
    assert db.call(deliveries.about_commit, 1, "new") == []
