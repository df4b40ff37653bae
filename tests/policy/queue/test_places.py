"""What a member is told of its place, and how seldom its status comment is edited for it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.model.queue.decision import QueuePosition
from bot.model.queue.places import PlaceInLine
from bot.model.queue.records import QueueRecord
from bot.model.records import Landing
from bot.policy.queue.places import MAX_EDITS, places, to_show
from bot.text.queue.places import in_words

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def after(minutes):
    return NOON + timedelta(minutes=minutes)


SHOWN = PlaceInLine(7, NOON, NOON, 30, 40, lands_at=after(120), edits=1)


@pytest.mark.parametrize(
    ("shown", "present", "edits"),
    [
        ({}, {"place": 11, "length": 90}, None),
        ({}, {"place": 10}, 2),
        ({}, {"place": 90}, 2),
        ({"place": 3}, {"place": 1}, None),
        ({}, {"lands_at": after(180)}, None),
        ({}, {"lands_at": after(181)}, 2),
        ({}, {"lands_at": after(59)}, 2),
        ({"lands_at": after(4)}, {"lands_at": after(19)}, None),
        ({"lands_at": None}, {}, 2),
        ({}, {"lands_at": None}, None),
        ({}, {"state": "testing"}, 2),
        ({"state": "testing"}, {"state": "splitting"}, None),
        ({}, {"state": "landing", "place": 1}, None),
        ({"edits": MAX_EDITS - 1}, {"place": 1}, None),
        ({"edits": MAX_EDITS - 1}, {"state": "testing"}, MAX_EDITS),
        ({"edits": MAX_EDITS}, {"state": "testing"}, None),
        ({"edits": MAX_EDITS}, {"reason": "Paused"}, MAX_EDITS),
        ({"edits": MAX_EDITS}, {"joined_at": after(5)}, 1),
    ],
)
def test_only_a_large_change_is_worth_an_edit(shown, present, edits):
    shown, present = replace(SHOWN, **shown), replace(SHOWN, at=after(5), edits=0, **present)
    assert to_show([shown], [present]) == (shown if edits is None else replace(present, edits=edits),)


def test_the_line_closes_up_behind_a_leaver_and_a_newcomer_is_last():
    decided = tuple(QueuePosition(number, number, "testing", lands_at=after(9)) for number in (1, 2, 3))
    member = Landing("c", "main", "wanted", NOON)
    members = {9: member, 3: replace(member, reason="Paused"), 2: member}
    line = places(QueueRecord("main", NOON, positions=decided), members, NOON)
    assert list(map(in_words, line)) == [
        "place 1 of 3, being tested, expected to land around 12:10 UTC",
        "place 2 of 3, behind `#2`, being tested",
        "place 3 of 3, behind `#2` and `#3`, waiting for its turn",
    ]


@pytest.mark.parametrize(
    ("minutes", "words"),
    [
        (-6, "taking longer than past runs"),
        (-1, "around 12:00 UTC"),
        (61, "around 13:05 UTC"),
        (719, "around 2026-03-03 00:00 UTC"),
    ],
)
def test_an_estimate_is_rounded_up_and_never_in_the_past(minutes, words):
    said = in_words(replace(SHOWN, ahead=(4, 5, 6), lands_at=after(minutes)))
    assert said.endswith(words) and "behind `#4`, `#5`, `#6` and 26 more" in said
