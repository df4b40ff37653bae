from datetime import timedelta

import pytest

from bot.model.announcements import Announcement, StoredAnnouncement
from bot.model.pulls import ReportedCheck
from bot.policy import lag
from tests.policy.cases import HEAD, START, snapshot_of

SECOND = timedelta(seconds=1)
COMMENT = Announcement("7", "entry", "IC_1")


def field(name, value, at=START):
    return Announcement("7", "field", name, value, at)


def waited_for(told, **pull):
    """The longest of the limits for which a look that never shows these is repeated."""
    limits = (lag.DOUBT_WAIT, lag.SHORT_WAIT, lag.LONGEST_WAIT, 10 * lag.LONGEST_WAIT)
    snapshot = snapshot_of(**pull)
    return max(
        (n for n in limits if lag.of_snapshot(snapshot, [StoredAnnouncement(one, n - 0.1) for one in told])),
        default=0,
    )


@pytest.mark.parametrize(
    ("told", "seconds"),
    [
        ([COMMENT], 300),
        ([Announcement("7", "deletion", "IC_1"), COMMENT], 0),
        ([Announcement("7", "entry", "IC_1", own=True)], 30),
        ([Announcement("7", "diff_entry", "PRR_1", at=START)], 30),
        ([field("draft", "yes")], 300),
        # Undone, by a change whose webhook came first, came in the same second, or was lost.
        ([field("draft", "no"), field("draft", "yes", START - SECOND)], 0),
        ([field("draft", "no"), field("draft", "yes")], 2),
        ([field("draft", "yes", START - SECOND)], 2),
        ([field("draft", "no", START + SECOND)], 300),
        ([Announcement(HEAD, "check", "5 other", "")], 0),
        ([Announcement(HEAD, "check", "5 other", "success")], 30),
        ([Announcement(HEAD, "check", "5 build", "failure")], 0),
        ([Announcement(HEAD, "check", "15 build", "")], 30),
        (
            [
                Announcement(HEAD, "check", "10 build", "success", START),
                Announcement(HEAD, "check", "10 build"),
            ],
            0,
        ),
    ],
)
def test_a_change_that_never_shows_is_waited_for_within_a_bound(told, seconds):
    assert waited_for(told, checks=(ReportedCheck("build", "completed", "success", id=10),)) == seconds


@pytest.mark.parametrize(
    ("told", "read_age", "lags"),
    [
        (COMMENT, 1, False),
        (COMMENT, 60, True),
        (Announcement(HEAD, "check", "5 other", "success"), 400, False),
    ],
)
def test_a_wait_for_a_persons_act_does_not_run_out_while_a_read_grows_old(told, read_age, lags):
    snapshot = snapshot_of()
    assert (
        bool(lag.of_snapshot(snapshot, lag.as_of_read(snapshot, [StoredAnnouncement(told, 320)], read_age)))
        == lags
    )


def test_a_change_that_never_shows_costs_few_looks():
    age, looks = 0.05, 1
    while found := lag.of_snapshot(snapshot_of(), [StoredAnnouncement(COMMENT, age)]):
        age, looks = age + found.again_in, looks + 1
    assert looks == 17
