"""Under random acts, pushes and bad replies, nothing lands past a stop and no check is green without reason.

For many more seeds: PULLWRIGHT_TEST_SEEDS=100-200 pytest tests/e2e/test_random_acts.py
"""

import os
import random
import re

import pytest
from sqlalchemy import select

from bot.policy import lag
from bot.service.runtime import workers
from bot.store import tables
from tests.support.random_acts import Crowd, rules
from tests.support.waiting import until

FIRST, _, LAST = os.environ.get("PULLWRIGHT_TEST_SEEDS", "1-2").partition("-")
ROUNDS = 14 if "PULLWRIGHT_TEST_SEEDS" in os.environ else 8
LAG_SECONDS = 0.15


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    """The bot's real waits, shortened in step with the lag."""
    monkeypatch.setattr(workers, "back_off", lambda failures: 0.02)
    for name, seconds in {"_FIRST_GAP": 0.05, "DOUBT_WAIT": 0.6, "SHORT_WAIT": 1, "LONGEST_WAIT": 1}.items():
        monkeypatch.setattr(lag, name, seconds)


def make_trouble(faults, dice):
    """Turn on some of GitHub's bad behaviours, and give their names."""
    seed = dice.randrange(2**32)

    def new_token():
        faults.expire_tokens()
        faults.token_lag, faults.token_lag_status = LAG_SECONDS, (401, 403)[seed % 2]

    troubles = {
        "new token": new_token,
        "slow mergeability": lambda: setattr(faults, "mergeable_lag", LAG_SECONDS),
        "errors": lambda: faults.flaky(0.25, seed),
        "lost nodes": lambda: faults.lose_nodes(0.3, seed),
        "lag": lambda: setattr(faults, "read_lag", LAG_SECONDS),
        "lost webhooks": lambda: faults.drop_webhooks(times=dice.randint(1, 3)),
        "repeated webhooks": faults.repeat_webhooks,
        "timeouts": lambda: setattr(faults, "max_page_size", 25),
        "no diff": lambda: setattr(faults, "max_diff_files", 0),
        "hidden roles": lambda: setattr(faults, "hides_collaborators", True),
        "refused check": lambda: faults.fail(None, "/check-runs", 502, after_effect=seed % 2 == 0),
        "lost merge reply": lambda: faults.hang_up("PUT", "/merge$", after_effect=True),
    }
    chosen = dice.sample(sorted(troubles), dice.randint(0, 3))
    for name in chosen:
        troubles[name]()
    return chosen


def end_trouble(faults):
    faults.clear()
    faults.max_page_size = faults.max_diff_files = None
    faults.hides_collaborators = False


async def come_to_rest(stage):
    """Unlike `settle`, this also waits for the looks that the bot has put off for a moment."""

    def pending(connection):
        return connection.execute(select(tables.work).where(tables.work.c.kind.in_(["pull", "land"]))).all()

    async def at_rest():
        await stage.settle()
        return not await stage.service.db.run(pending)

    await until(at_rest, "the bot to come to rest")


def green_checks(stage, commit):
    suites = stage.repo.suites.get(commit, [])
    return {run.name for suite in suites for run in suite.latest if run.conclusion == "success"}


def assert_each_yes_was_allowed(stage, since, allowed):
    """`allowed` has each pull request and head that was cleared at a moment which the bot may have seen."""
    # A call whose token was refused has no recorded body.
    for call in (call for call in stage.writes(since) if call.request):
        if merge := re.fullmatch(r".*/pulls/(\d+)/merge", call.path):
            assert (int(merge[1]), call.request["sha"]) in allowed, f"it tried to land #{merge[1]}"
        elif "/check-runs" in call.path and call.request.get("conclusion") == "success":
            number = int(call.request["external_id"].partition(":")[0])
            assert number in {one for one, _ in allowed}, f"it passed the check of #{number}"


def assert_each_green_check_is_backed(stage, crowd):
    for number in crowd.open_numbers():
        backed = {crowd.check} if crowd.is_cleared(number) else set()
        assert green_checks(stage, crowd.pulls[number].head) <= backed, f"#{number} has a green check"


async def play_round(stage, crowd, dice):
    """A few acts in quick succession, while GitHub misbehaves."""
    faults, since = stage.github.faults, len(stage.github.calls)
    troubles, unwatched = make_trouble(faults, dice), dice.random() < 0.5
    crowd.story.append(f"--- {troubles}, {'unwatched' if unwatched else 'watched'}")
    if unwatched:
        faults.hold_webhooks()
    allowed = crowd.cleared()
    while len(crowd.open_numbers()) < 2:
        await crowd.open()
    number = dice.choice(crowd.open_numbers())
    for _ in range(dice.randint(1, 3)):
        stage.clock.ahead += dice.choice((0, 1, 3))
        await crowd.act(number)
        allowed |= crowd.cleared()
        if dice.random() < 0.2 or number not in crowd.open_numbers():
            number = dice.choice(crowd.open_numbers() or [number])
    # Where the bot hears of the last act first, it has no excuse for acting on an earlier state.
    if unwatched and not {"lag", "lost webhooks"} <= set(troubles):
        allowed = crowd.cleared()
    faults.release_webhooks(reverse="lag" in troubles or dice.random() < 0.5)
    await come_to_rest(stage)
    end_trouble(faults)
    if "lost webhooks" in troubles:
        await stage.wait(3601)
        await stage.look_again()
        await come_to_rest(stage)
    crowd.note_all_read()
    assert_each_yes_was_allowed(stage, since, allowed)
    assert_each_green_check_is_backed(stage, crowd)


async def hold_during_an_outage(stage, crowd, number):
    crowd.story.append("--- outage")
    stage.github.faults.fail("POST", "/graphql", 503, times=None)
    await stage.colleague.comment(stage.repo, number, "/hold")
    await until(lambda: not green_checks(stage, crowd.pulls[number].head), "the pass to be withdrawn")
    stage.github.faults.clear()


async def clear_everything(stage, crowd):
    """So that a bot which never says yes fails too."""
    crowd.story.append("--- clearing everything")
    await stage.wait(5)
    for number in (numbers := crowd.open_numbers()):
        await stage.admin.comment(stage.repo, number, "/unhold")
        for person in (stage.admin, stage.colleague):
            await person.review(stage.repo, number)
    await come_to_rest(stage)
    for number in numbers:
        if crowd.via == "merge":
            assert await stage.merged(number), await stage.status(number)
        else:
            assert green_checks(stage, crowd.pulls[number].head) == {crowd.check}, await stage.status(number)
    return numbers


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
async def test_nothing_lands_past_a_stop_and_no_check_is_green_without_reason(stage, seed):
    dice, via = random.Random(seed), ("none", "merge")[seed % 2]
    await stage.set_up(rules(via, "gates"))
    crowd = Crowd(stage, dice, via)
    try:
        for _ in range(ROUNDS):
            await play_round(stage, crowd, dice)
        await crowd.open()
        cleared = await clear_everything(stage, crowd)
        if via == "none":
            await hold_during_an_outage(stage, crowd, cleared[0])
    except AssertionError as failure:
        failure.add_note("\n".join(crowd.story))
        raise
