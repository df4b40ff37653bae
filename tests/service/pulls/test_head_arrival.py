"""No step of our clock dates a head before its push."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.github.webhooks import read_delivery
from bot.model.pulls import Event
from bot.service.pulls.snapshot import head_seen_at
from tests.policy.cases import HEAD, START, snapshot_of


def minute(number):
    return START + timedelta(minutes=number)


def pull_updated(at, *forced):
    timeline = tuple(Event(commit, "force_pushed", minute(when), commit=commit) for when, commit in forced)
    pull = snapshot_of(timeline=timeline).pull
    return replace(pull, updated_at=minute(at))


@pytest.mark.parametrize(
    ("updated_at", "dated"),
    [(minute(30).isoformat(), 30), (minute(10).isoformat(), 20), ("2026-06-01", 20), ("soon", 20), (7, 20)],
)
def test_a_delivery_is_not_dated_before_githubs_own_date_for_it(updated_at, dated):
    body = json.dumps({"pull_request": {"updated_at": updated_at}}).encode()
    assert read_delivery("id", "pull_request", body, False, minute(20)).received_at == minute(dated)


def test_a_look_by_a_slow_clock_is_dated_by_github():
    assert head_seen_at(pull_updated(30), None, [], now=minute(20)) == minute(30)


def test_a_delivery_by_a_fast_clock_does_not_keep_people_waiting_past_the_look():
    assert head_seen_at(pull_updated(30), None, [minute(90)], now=minute(31)) == minute(31)


def test_a_delivery_by_a_fast_clock_does_not_date_the_heads_return():
    first_stay = [minute(15)]
    assert head_seen_at(pull_updated(30, (10, "parent")), None, first_stay, minute(30)) == minute(30)
    assert head_seen_at(pull_updated(30, (10, HEAD)), None, first_stay, minute(30)) == minute(15)
