"""Makes many pull requests due without spending GitHub's hourly budget on them at once."""

from collections.abc import Collection

from sqlalchemy import Connection

from bot.service.checks import store as verdict_store
from bot.store import work_queue
from bot.store.work_queue import Key

# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
UNPACED = 20
PACE_SECONDS = 8.0


def make_due_paced(connection: Connection, repo_id: int, numbers: Collection[int], wait: float = 0) -> None:
    """Make pull requests due one after another, newest first.

    Those whose green check rests on an approval go before the rest, as they are the next to be merged.
    """
    approved = verdict_store.rights_read(connection, repo_id) if len(numbers) > UNPACED else {}
    for position, number in enumerate(sorted(numbers, key=lambda one: (one in approved, one), reverse=True)):
        delay = wait + max(0, position - UNPACED) * PACE_SECONDS
        work_queue.make_due(connection, Key("pull", repo_id, number), delay)
