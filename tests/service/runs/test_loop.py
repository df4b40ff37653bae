"""What the run loop costs while there is nothing to run."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

from sqlalchemy import event

from bot.service.runs import loop as run_loop
from bot.store.database import Database


async def test_an_idle_step_is_one_statement_and_wake_ups_that_follow_the_first_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(run_loop, "POLL_SECONDS", 600)
    monkeypatch.setattr(run_loop, "CALM_SECONDS", 300)
    woken, statements = asyncio.Event(), []
    with closing(Database.open(f"sqlite:///{tmp_path}/db")) as db:
        loop = run_loop.RunLoop(db, None, None, None, None, None, SimpleNamespace(listen=lambda: woken), None)
        event.listen(db._engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        await loop._step()
    assert len([each for each in statements if each.startswith("SELECT")]) == 1

    woken.set()
    await asyncio.wait_for(loop._wait_for_work(), 30)
    woken.set()
    resting = asyncio.create_task(loop._wait_for_work())
    assert not (await asyncio.wait([resting], timeout=0.05))[0]
    loop._follow(SimpleNamespace(request=SimpleNamespace(id="ends")), None, None, asyncio.sleep(0))
    await asyncio.wait_for(resting, 30)
