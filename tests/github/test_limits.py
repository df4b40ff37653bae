import asyncio
import json
import time
from email.utils import formatdate

import pytest

from bot.github.clock import Clock
from bot.github.errors import Deferred, RateLimited, Refused, Unavailable
from bot.github.limits import Cost, Limits, can_wait
from bot.github.replies import Reply

READ, QUERY = Cost("rest"), Cost("graphql")
WRITE, COMMENT = Cost("rest", write=True), Cost("rest", write=True, content=True)


@pytest.fixture
def later(monkeypatch):
    """Moves the limits' clock alone."""

    class Time:
        now = 1000.0

        def monotonic(self):
            return self.now

        def __call__(self, seconds):
            self.now += seconds

    monkeypatch.setattr("bot.github.limits.time", fake := Time())
    return fake


def limits(replicas=1):
    return Limits(80, time.time, lambda: replicas)


async def make(limits, cost, error=RateLimited):
    """How many such calls go through now."""
    for made in range(1000):
        try:
            async with limits.turn(cost):
                pass
        except error:
            return made
    return None


async def test_80_writes_a_minute_and_500_pieces_of_content_an_hour_are_never_passed(later):
    one, made = limits(), []
    for _ in range(8):
        made.append(await make(one, COMMENT))
        later(61)
    assert made == [80] * 6 + [20, 0]
    assert one.wait(COMMENT) == 3600 - 8 * 61
    assert (await make(one, WRITE), await make(one, READ)) == (80, None)


@pytest.mark.parametrize(
    ("error", "counts"), [(Refused(422, "locked"), False), (PermissionError(), False), (Unavailable(), True)]
)
async def test_only_what_may_have_been_made_counts_as_content(later, error, counts):
    one = limits()
    for _ in range(500):
        with pytest.raises(type(error)):
            async with one.turn(COMMENT):
                raise error
        later(1)
    assert bool(one.wait(COMMENT)) == counts


async def test_replicas_share_the_pace_and_what_can_wait_leaves_a_fifth_of_it(later):
    one = limits(replicas=4)
    with can_wait():
        assert await make(one, WRITE, Deferred) == 16
    assert await make(one, WRITE) == 4


async def test_calls_that_are_put_off_come_back_one_by_one(later):
    one, waits = limits(), []
    await make(one, WRITE)
    for _ in range(65):
        with can_wait(), pytest.raises(Deferred) as put_off:
            async with one.turn(WRITE):
                pass
        waits.append(put_off.value.seconds)
    assert waits == pytest.approx([60 + turn * 60 / 64 for turn in range(65)])


def test_a_secondary_limit_stops_both_apis_for_longer_each_time_until_such_a_call_works(later):
    one, waits = limits(), []
    for _ in range(8):
        waits.append(one.hit(WRITE, {}).seconds)
        assert one.hit(WRITE, {}).seconds == one.wait(QUERY) == waits[-1]
        later(waits[-1])
        one.note(READ, {})
    assert waits == [60, 120, 240, 480, 960, 1920, 3600, 3600]
    one.note(WRITE, {})
    assert one.hit(WRITE, {"retry-after": "7"}).seconds == 7


async def test_all_replicas_together_stay_under_100_calls_at_once():
    one, inside, most = limits(replicas=4), 0, 0

    async def call():
        nonlocal inside, most
        async with one.turn(READ):
            most = max(most, inside := inside + 1)
            await asyncio.sleep(0)
            inside -= 1

    await asyncio.gather(*(call() for _ in range(150)))
    assert most == 20


@pytest.mark.parametrize(
    ("status", "body", "limited"),
    [
        (429, {}, True),
        (403, {"message": "You have triggered an abuse detection mechanism."}, True),
        (403, {"message": "Resource not accessible by integration"}, False),
        (422, {"errors": [{"code": "unprocessable", "message": "was submitted too quickly"}]}, True),
        (422, {"errors": ["The branch rate limit has no commits"]}, False),
        (200, {"data": {"title": "x" * 400}, "errors": [{"type": "RATE_LIMITED"}]}, True),
        (200, {"errors": [{"message": "You have exceeded a secondary rate limit."}]}, True),
        (200, {"errors": [{"type": "NOT_FOUND", "message": "No field named rate limit"}]}, False),
        (200, {"data": {"title": '"errors": "RATE_LIMITED"'}}, False),
    ],
)
def test_a_limit_is_known_in_each_of_its_forms_and_not_by_a_users_words(status, body, limited):
    assert Reply(status, {}, json.dumps(body).encode()).is_limit(graphql=status == 200) == limited


def test_only_a_reply_that_our_clock_cannot_explain_moves_it():
    clock, date = Clock(), formatdate(10_000, usegmt=True)
    for sent, received in [(10_000.9, 10_001.2), (9_000, 10_500), (9_998, 9_998.5)]:
        clock.learn(date, sent, received)
        clock.learn("yesterday", sent, received)
        clock.learn(f"1 Jan {10**20} 00:00:00 GMT", sent, received)
        assert clock.skew == 0
    clock.learn(date, 9_700, 9_700.5)
    assert clock.skew == 299.5
    clock.learn(date, 10_000, 10_000.5)
    assert clock.skew == 0
