"""No statement does more work for a long past. SQLite counts its steps exactly, so nothing is timed."""

from collections import Counter

import pytest
from sqlalchemy import Engine, event

from bot.service.app.handlers import DUE_AT_START
from bot.store import work_queue
from tests.support import call_counts, history

# Enough to tell a scan from one batch of pruning.
COPIES = 1500
STEPS_A_TICK = 100


@pytest.fixture
def most_steps():
    """For each statement, the most steps that one execution of it took."""
    most, current = Counter(), ["", 0]

    def tick():
        current[1] += STEPS_A_TICK
        # A tick in a COMMIT must not bring back a statement from before the counts were cleared.
        if current[0] in most:
            most[current[0]] = max(most[current[0]], current[1])

    def begin(_connection, cursor, statement, *_rest):
        current[:] = statement, 0
        most.setdefault(statement, 0)
        cursor.connection.set_progress_handler(tick, STEPS_A_TICK)

    event.listen(Engine, "before_cursor_execute", begin)
    yield most
    event.remove(Engine, "before_cursor_execute", begin)


async def test_no_statement_reads_through_the_past(stage, most_steps):
    await call_counts.set_up_all_features(stage)
    await call_counts.opened_to_merged(stage)
    db = stage.service.db
    await db.run(history.add_copies, await db.run(history.past_of), COPIES, stage.repo.id)
    assert max(most_steps.values()) > 3 * COPIES, "the counting does not work"
    most_steps.clear()

    number = await stage.open({"core/second.py": "pass\n"})
    await stage.say(stage.outsider, number, "/cla sign")
    await stage.approve(number)
    assert await stage.merged(number)
    for key in DUE_AT_START:
        await db.run(work_queue.make_due, key)
    await stage.look_again()
    # Going through a row takes at least three steps.
    costly = [
        f"{steps}: {' '.join(text.split())}" for text, steps in most_steps.items() if steps > 3 * COPIES
    ]
    assert not costly, "\n".join(costly)
