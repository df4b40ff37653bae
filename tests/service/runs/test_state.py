import asyncio

import pytest

from bot.service.runs import state as run_state
from tests.store.test_side_by_side import db, left_open, url  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("postgres")


async def test_of_two_pieces_for_the_same_place_in_a_live_log_only_one_is_kept(db):
    first, go_on = await left_open(db, run_state.append_log, "run", 0, b"one\n")
    second = asyncio.create_task(db.run(run_state.append_log, "run", 0, b"one\ntwo\n"))
    await asyncio.wait([second], timeout=0.2)
    go_on.set()
    await asyncio.gather(first, second)
    size = await db.run(run_state.log_size, "run")
    assert (size, await db.run(run_state.read_log, "run", 0, size)) == (4, b"one\n")
