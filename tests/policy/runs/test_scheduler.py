"""The line: chips, turns, large slices and budgets."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.config.server.schema import Budget
from bot.model.scheduling import Booking, Capacity, PoolRequest, Usage, Wait, band
from bot.policy.runs.budgets import BudgetTracker, period
from bot.policy.runs.scheduler import MAX_PASSED_OVER, QUIET, schedule, worth_showing

NOW = datetime(2026, 1, 7, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def ticket(id, chips=8, author=1, minutes=60, waited=0, running=None, **more):
    admitted_at = None if running is None else NOW - running * MINUTE
    made = PoolRequest(id, "tpu", chips, minutes * MINUTE, 1, "acme/a", author, NOW - waited * MINUTE)
    return replace(made, admitted_at=admitted_at, **more)


def used(chip_hours, author=1, **more):
    return replace(
        Usage("tpu", 1, "acme/a", author, chip_hours, chip_hours, NOW - 2 * MAX_PASSED_OVER), **more
    )


def budget(**keys):
    return Budget.model_validate({"repos": "acme/*", "each": "author", "chip_hours": 20, "per": "day"} | keys)


def decided(*tickets, chips=16, slots=99, usage=(), budgets=(), now=NOW):
    purse = BudgetTracker(budgets, {"day": usage, "week": usage}, now)
    return schedule(tickets, dict.fromkeys(("tpu", "other"), Capacity(slots, chips)), usage, purse, now)


def reasons(decision):
    return {id: wait.reason for id, wait in decision.waits.items()}


def test_chips_and_slots_both_limit_a_pool_and_pools_are_apart():
    decision = decided(ticket("a"), ticket("b"), ticket("c"), ticket("cpu", 0), ticket("d", pool="other"))
    assert (decision.start, decision.waits) == (["a", "b", "cpu", "d"], {"c": Wait("chips", 1)})
    assert decided(ticket("a", running=1), ticket("b", 0), slots=1).waits == {"b": Wait("slots", 1)}


def test_a_flood_from_one_author_takes_turns_with_later_runs_of_others():
    flood = [ticket(f"flood-{n}", waited=500 - n) for n in range(3)]
    others = [ticket("second", author=2, waited=2), ticket("landed", author=None, waited=1)]
    decision = decided(ticket("held", 16, running=1), *flood, *others)
    assert list(decision.waits) == ["second", "landed", "flood-0", "flood-1", "flood-2"]
    assert [wait.position for wait in decision.waits.values()] == [1, 2, 3, 4, 5]


def test_a_search_for_a_culprit_waits_behind_all_others_however_long_it_has_waited():
    bisect = ticket("bisect", author=None, waited=900, goes_last=True)
    assert decided(bisect, ticket("a"), ticket("b"), usage=[used(500)]).start == ["a", "b"]
    assert decided(bisect, ticket("a")).start == ["a", "bisect"]
    assert decided(replace(bisect, prioritised_at=NOW), ticket("a"), ticket("b")).start == ["bisect", "a"]


def test_turns_go_by_chips_and_not_by_runs():
    small = [ticket(f"small-{n}", 4, author=2, waited=1) for n in range(5)]
    decision = decided(ticket("a", 16, waited=3), ticket("b", 16, waited=2), *small, chips=999)
    assert decision.start == ["a", "small-0", "small-1", "small-2", "small-3", "b", "small-4"]


@pytest.mark.parametrize(("waited", "first"), [(59, "light"), (60, "heavy")])
def test_a_heavy_user_yields_but_not_for_ever(waited, first):
    tickets = ticket("heavy", 16, waited=waited), ticket("light", 16, author=2)
    assert decided(*tickets, usage=[used(500)]).start == [first]


def test_chips_are_kept_for_a_large_slice_and_lent_only_to_runs_that_cannot_delay_it():
    held, large = ticket("held", running=30), ticket("large", 16, author=2, waited=9)
    assert reasons(decided(held, large, ticket("long", author=3, minutes=31)))["long"] == "behind"
    assert decided(held, large, ticket("short", author=3, minutes=30)).start == ["short"]
    long = [ticket(f"long-{n}", 4, author=3) for n in range(2)]
    assert decided(held, large, *long, chips=20).start == ["long-0"]


@pytest.mark.parametrize("seed", range(5))
def test_a_whole_pool_slice_starts_despite_an_endless_stream_of_new_authors(seed):
    dice, tickets = random.Random(seed), {"large": ticket("large", 32, waited=-30)}
    for minute in range(300):
        now = NOW + minute * MINUTE
        new = ticket(str(minute), dice.choice((4, 8)), 100 + minute, dice.randint(10, 45), waited=-minute)
        tickets = {
            id: one
            for id, one in (tickets | {new.id: new}).items()
            if not one.admitted_at or one.admitted_at + one.timeout > now
        }
        present = [one for one in tickets.values() if one.since <= now]
        started = decided(*present, chips=32, usage=[used(500)], now=now).start
        tickets |= {id: replace(tickets[id], admitted_at=now) for id in started}
        assert sum(one.chips for one in tickets.values() if one.admitted_at) <= 32
        if "large" in started:
            return
    pytest.fail("the large slice starved")


@pytest.mark.parametrize("own_chips", [4, 0])
def test_an_authors_own_later_runs_do_not_starve_their_large_slice(own_chips):
    tickets, usage = {"large": ticket("large", 32, waited=-30)}, [used(500)]
    for minute in range(0, 600, 5):
        now = NOW + minute * MINUTE
        arrivals = [ticket(f"own-{minute}", own_chips, minutes=10, waited=-minute)]
        if minute % 20 == 0:
            arrivals.append(ticket(f"other-{minute}", author=100 + minute, minutes=45, waited=-minute))
        tickets |= {one.id: one for one in arrivals}
        for one in list(tickets.values()):
            if one.admitted_at and one.admitted_at + one.timeout <= now:
                del tickets[one.id]
                ended = used(1, one.author_id, last_admitted=one.admitted_at)
                usage.append(ended if one.chips else replace(ended, chip_hours=0))
        present = [one for one in tickets.values() if one.since <= now]
        started = decided(*present, chips=32, usage=usage, now=now).start
        tickets |= {id: replace(tickets[id], admitted_at=now) for id in started}
        assert own_chips or f"own-{minute}" in started
        if "large" in started:
            assert minute <= 30 + 120 + 60 + 45
            return
    pytest.fail("the large slice starved")


def test_a_prioritised_run_goes_first_and_past_the_budget():
    urgent = ticket("urgent", 16, prioritised_at=NOW)
    decision = decided(ticket("old", author=2, waited=300), urgent, usage=[used(99)], budgets=[budget()])
    assert decision.start == ["urgent"]


@pytest.mark.parametrize(
    ("keys", "usage", "expected"),
    [
        ({}, used(12), None),
        ({}, used(12.1), "budget_spent"),
        ({}, used(13, repo_id=2, repo="ACME/b"), "budget_spent"),
        ({}, used(13, repo_id=2, repo="other/b"), None),
        ({}, used(13, author=2), None),
        ({"exempt": [1]}, used(13), None),
        ({"pools": "other"}, used(13, pool="other"), None),
        ({"pools": "tpu"}, used(13, pool="other"), None),
        ({"each": "repository"}, used(13, author=None), "budget_spent"),
        ({"each": "repository"}, used(13, repo_id=2, repo="acme/b"), None),
    ],
)
def test_a_budget_counts_only_its_own(keys, usage, expected):
    assert reasons(decided(ticket("a"), usage=[usage], budgets=[budget(**keys)])).get("a") == expected


def test_runs_that_start_together_cannot_overspend_and_a_held_back_run_blocks_nobody():
    tickets = ticket("a", running=0), ticket("b"), ticket("c", pool="other"), ticket("d", author=2)
    decision = decided(*tickets, chips=24, budgets=[budget(when_spent="refuse")])
    assert (decision.start, reasons(decision), decision.refusals) == (["d", "b"], {"c": "budget_in_use"}, {})


def test_a_budget_refuses_what_it_could_never_pay_for_or_when_told_to_but_no_run_without_chips():
    assert decided(ticket("a", minutes=151), budgets=[budget()]).refusals["a"].reason == "over_budget"
    budgets = [budget(per="week"), budget(when_spent="refuse")]
    decision = decided(ticket("a"), ticket("cpu", 0), usage=[used(50)], budgets=budgets)
    assert (decision.start, decision.refusals["a"].reason) == (["cpu"], "budget_spent")


def test_a_wait_names_the_budget_that_renews_last():
    wait = decided(ticket("a"), usage=[used(19)], budgets=[budget(), budget(per="week")]).waits["a"]
    assert wait.allowance.renews_at == datetime(2026, 1, 12, tzinfo=UTC)


def test_periods_follow_the_calendar():
    now = datetime(2026, 12, 31, 23, 59, tzinfo=UTC)
    found = {per: [f"{at:%F %H}" for at in period(per, now)] for per in ("day", "week", "month")}
    assert found == {
        "day": ["2026-12-31 00", "2027-01-01 00"],
        "week": ["2026-12-28 00", "2027-01-04 00"],
        "month": ["2026-12-01 00", "2027-01-01 00"],
    }


def test_a_run_that_moves_up_from_100_changes_its_check_eight_times():
    booking, shown = Booking(), []
    for step, position in enumerate(range(100, 0, -1)):
        if worth_showing(booking, wait := Wait("chips", position), now := NOW + step * QUIET):
            booking = Booking(shown=wait, shown_at=now)
            shown.append(band(position))
    assert shown == [(81, 160), (41, 80), (21, 40), (11, 20), (6, 10), (3, 5), (2, 2), (1, 1)]


def test_a_check_is_left_alone_for_a_while_and_longer_in_a_large_matrix():
    booking, moved = Booking(shown=Wait("chips", 50), shown_at=NOW), Wait("chips", 2)
    assert not worth_showing(booking, Wait("behind", 50), NOW + 99 * QUIET)
    assert not worth_showing(booking, moved, NOW + QUIET / 2)
    assert [worth_showing(booking, moved, NOW + n * QUIET, siblings=20) for n in (19, 20)] == [False, True]
