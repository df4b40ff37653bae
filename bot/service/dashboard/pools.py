"""What the pools' page shows: the runs that are queued or running, and the chip-hours spent."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.config.server.pools import Pool
from bot.model.controls import Pause, Pauses
from bot.model.runs import Run
from bot.model.scheduling import Capacity
from bot.service.controls import pauses
from bot.service.dashboard import queries
from bot.service.dashboard.access import View
from bot.service.dashboard.queries import Spent
from bot.service.runs import store as run_store
from bot.store import repos


@dataclass(frozen=True)
class Activity:
    live: list[Run]
    spent: list[Spent]
    paused: Pauses
    names: dict[int, str]
    """The names of the repositories that `spent` may mention."""


def activity(connection: Connection, view: View, start: datetime, days: int) -> Activity:
    """Read the visible repositories' live runs, and what they spent on each day from `start`.

    An admin also gets what removed repositories spent. Nobody else can be shown to have a right to it.
    """
    live = [run for run in run_store.live(connection) if run.repo_id in view.repos]
    parents = {run.request.part.parent for run in live if run.request.part}
    live = [run for run in live if run.request.id not in parents]
    removed = {id: f"{name} (removed)" for id, name in repos.names(connection).items()} if view.admin else {}
    names = removed | {id: repo.name for id, repo in view.repos.items()}
    return Activity(live, queries.spent(connection, names, start, days), pauses.read(connection), names)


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
