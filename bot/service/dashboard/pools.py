"""What the pools' page shows: the runs that are queued or running, and the chip-hours spent."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.config.server.pools import Pool
from bot.model.controls import Pause, Pauses
from bot.model.runs import Run
from bot.model.scheduling import Capacity
from bot.service.controls import pauses
from bot.service.dashboard import queries
from bot.service.dashboard.queries import Spent
from bot.service.runs import store as run_store


@dataclass(frozen=True)
class Activity:
    live: list[Run]
    spent: list[Spent]
    paused: Pauses


def activity(connection: Connection, repo_ids: Collection[int], start: datetime, days: int) -> Activity:
    """Read these repositories' live runs, and what they spent on each day from `start`."""
    live = [run for run in run_store.live(connection) if run.repo_id in repo_ids]
    return Activity(live, queries.spent(connection, repo_ids, start, days), pauses.read(connection))


@dataclass(frozen=True)
class PoolLoad:
    name: str
    settings: Pool | None
    """None for a pool that has left the server file but still has runs."""
    capacity: Capacity
    running: int
    chips: int
    waiting: int
    pause: Pause | None


def loads(
    pools: Mapping[str, Pool], capacity_of: Callable[[str], Capacity], live: Sequence[Run], paused: Pauses
) -> list[PoolLoad]:
    """Count what runs and what waits in each pool."""
    in_pool: defaultdict[str, list[Run]] = defaultdict(list, {name: [] for name in pools})
    for run in live:
        if run.booking.pool:
            in_pool[run.booking.pool].append(run)
    found = []
    for name, runs in in_pool.items():
        admitted = [run for run in runs if run.is_admitted]
        use = (len(admitted), sum(run.booking.chips for run in admitted), len(runs) - len(admitted))
        found.append(PoolLoad(name, pools.get(name), capacity_of(name), *use, paused.of_pool(name)))
    return found
