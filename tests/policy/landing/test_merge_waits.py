from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.pulls import Event, Repo, ReportedCheck
from bot.model.queue.records import Ticket
from bot.model.records import DecisionRecord, Landing
from bot.policy.decide import decide
from bot.policy.landing.merge_waits import hold_batch_for, next_try_in, put_off
from tests.policy.cases import HEAD, START, rules_of, snapshot_of

CHECK = 'Required status check "build" is expected.'
COUNT = "2 of 2 required status checks are expected."
REVIEW = "At least 2 approving reviews are required by reviewers with write access."
RUNNING = ReportedCheck("slow", "in_progress")


def passed(name):
    return {"checks": (RUNNING, ReportedCheck(name, "completed", "success"))}


@pytest.mark.parametrize(
    ("message", "before", "refusals", "after", "change", "seconds"),
    [
        (CHECK, "blocked", 1, "blocked", {}, 60),
        (CHECK, "blocked", 3, "blocked", passed("other"), 240),
        (CHECK, "blocked", 99, "blocked", {}, 3600),
        (CHECK, "blocked", 1, "unknown", {}, 60),
        (CHECK, "blocked", 9, "clean", {}, 0),
        (CHECK, "blocked", 9, "dirty", {}, 0),
        (CHECK, "blocked", 9, "blocked", passed("build"), 0),
        (COUNT, "blocked", 1, "blocked", passed("build"), 60),
        (COUNT, "blocked", 9, "blocked", {"checks": passed("build")["checks"][1:]}, 0),
        (
            REVIEW,
            "blocked",
            9,
            "blocked",
            {"timeline": (Event("r", "review", START, verdict="approved"),)},
            0,
        ),
        ("Pull Request is not mergeable", "unknown", 9, "clean", {}, 0),
        ("Merge already in progress", "clean", 1, "clean", {}, 0),
        ("Merge already in progress", "clean", 4, "clean", {}, 7),
    ],
)
def test_a_merge_is_tried_again_when_something_has_changed_or_after_ever_longer(
    message, before, refusals, after, change, seconds
):
    pull = snapshot_of(checks=(RUNNING,)).pull
    landing = put_off(
        Landing(HEAD, "main", "started", START, refusals=refusals - 1), pull, message, before, START
    )
    assert next_try_in(landing, replace(pull, **change), after, START) == seconds


@pytest.mark.parametrize(
    ("default_branch", "commit", "seconds_ago", "ruling", "errands"),
    [
        ("trunk", HEAD, 60, "", ["comment", "close"]),
        ("trunk", HEAD, 5, "", []),
        ("main", HEAD, 60, "", []),
        ("trunk", "c" * 40, 60, "", ["comment"]),
        ("trunk", HEAD, 60, "reverted:1", []),
        ("trunk", HEAD, 60, f"landed-but-open:{HEAD}", []),
    ],
)
def test_a_pull_request_that_landed_whole_on_another_branch_and_stayed_open_is_closed_once(
    default_branch, commit, seconds_ago, ruling, errands
):
    snapshot = snapshot_of()
    landed = Landing(commit, "main", "landed", snapshot.now - timedelta(seconds=seconds_ago))
    records = replace(
        snapshot.records, landings=(landed,), rulings=(DecisionRecord(ruling, "", snapshot.now),)
    )
    snapshot = replace(snapshot, repo=Repo(1, "acme/library", default_branch=default_branch), records=records)
    plan = decide(snapshot, rules_of({"land": {"via": "mirror"}}))
    assert [errand.kind for errand in plan.entries.errands] == errands
    if seconds_ago == 5:
        assert plan.wake_at == snapshot.now + timedelta(seconds=10)


@pytest.mark.parametrize(
    ("refusals", "state", "seconds"), [(2, "blocked", 120), (3, "blocked", 86400), (4, "clean", 7)]
)
def test_a_queued_merge_that_github_still_blocks_is_soon_tried_only_daily(refusals, state, seconds):
    pull, landing = snapshot_of().pull, Landing(HEAD, "main", "started", START, ticket=Ticket())
    waiting = replace(put_off(landing, pull, CHECK, state, START), refusals=refusals)
    assert next_try_in(waiting, pull, state, START) == seconds


@pytest.mark.parametrize(
    ("message", "state", "ticket", "refusals", "seconds"),
    [
        ("Pull Request is not mergeable", "unknown", Ticket(), 0, 0.5),
        ("Pull Request is not mergeable", "clean", Ticket(), 5, 16),
        ("Merge already in progress", "clean", Ticket(), 1, 1),
        ("Pull Request is not mergeable", "unknown", Ticket(), 6, 0),
        ("Pull Request is not mergeable", "blocked", Ticket(), 0, 0),
        ("Pull Request is not mergeable", "unknown", None, 0, 0),
        (CHECK, "blocked", Ticket(), 0, 0),
    ],
)
def test_a_batch_waits_a_little_for_a_refusal_that_ends_by_itself(message, state, ticket, refusals, seconds):
    landing = Landing(HEAD, "main", "started", START, refusals=refusals, ticket=ticket)
    assert hold_batch_for(landing, message, state) == seconds
