import asyncio
import itertools
from contextlib import closing
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from bot.model.deliveries import Delivery
from bot.service.runtime.wakeup import Wakeup
from bot.service.webhooks.inbox import Inbox
from bot.store import deliveries
from bot.store.database import Database, StoreError
from tests.policy.cases import START
from tests.support.waiting import until


@pytest.fixture
def db(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/bot.db")) as database:
        yield database


@pytest.fixture
def inbox(db):
    return Inbox(db, None, Wakeup())


@pytest.fixture
def commits(db, monkeypatch):
    """The ids in each commit that has begun. None goes on until `commits.may_end` is set."""
    commits, run = SimpleNamespace(ids=[], may_end=asyncio.Event()), db.run_promptly

    async def held(store, batch, *args):
        commits.ids.append([one.id for one in batch])
        await commits.may_end.wait()
        return await run(store, batch, *args)

    monkeypatch.setattr(db, "run_promptly", held)
    return commits


def send(inbox, id, event="ping"):
    return asyncio.create_task(inbox.accept(Delivery(id, event, START)))


def stored(db):
    return sorted(one.id for one in db.call(deliveries.newest, 1000))


async def test_deliveries_share_a_commit_and_none_is_answered_before_its_own(db, inbox, commits):
    sent = [send(inbox, id) for id in "ab"]
    await until(lambda: commits.ids)
    for id in "cd":
        sent.append(send(inbox, id))
        await asyncio.sleep(0.02)
    assert not any(one.done() for one in sent)
    commits.may_end.set()
    await sent[2]
    assert stored(db) == list("abcd")
    assert commits.ids == [["a", "b"], ["c", "d"]]


async def test_a_steady_stream_does_not_put_a_commit_off(inbox, commits):
    sent = []
    for count in itertools.takewhile(lambda _: not commits.ids, range(50_000)):
        sent.append(send(inbox, str(count)))
        await asyncio.sleep(0)
    assert commits.ids
    commits.may_end.set()
    await asyncio.gather(*sent)


async def test_a_sender_that_hangs_up_costs_the_others_nothing(db, inbox, commits):
    gone, staying = send(inbox, "a"), send(inbox, "b")
    await until(lambda: commits.ids)
    gone.cancel()
    commits.may_end.set()
    await staying
    assert stored(db) == ["a", "b"]


async def test_a_commit_that_fails_refuses_all_of_its_deliveries_and_none_of_the_next(db, inbox, commits):
    doomed = [*(send(inbox, str(count)) for count in range(100)), send(inbox, "bad", event=None)]
    await until(lambda: commits.ids)
    later = send(inbox, "later")
    commits.may_end.set()
    answers = await asyncio.gather(*doomed, return_exceptions=True)
    assert {type(answer) for answer in answers} == {StoreError}
    assert len(set(answers)) == len(doomed)
    await later
    assert stored(db) == ["later"]


async def test_a_fault_of_our_own_is_logged_once_and_refuses_its_deliveries(db, inbox, monkeypatch):
    with monkeypatch.context() as patch, capture_logs() as lines:
        patch.setattr(deliveries, "add", None)
        answers = await asyncio.gather(send(inbox, "a"), send(inbox, "b"), return_exceptions=True)
    assert [type(answer) for answer in answers] == [StoreError, StoreError]
    assert [line["event"] for line in lines] == ["storing deliveries failed"]
    await send(inbox, "c")
    assert stored(db) == ["c"]
