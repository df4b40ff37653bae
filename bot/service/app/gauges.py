"""Computes the gauges each time that Prometheus asks for them.

Anyone may ask, so all are sums or extremes, and a pool goes by its place in the server file.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.github.app import App
from bot.github.limits import APIS, RESERVE, Cost
from bot.service.runs import store as run_store
from bot.service.runtime.context import Clock
from bot.service.sync import store as sync_store
from bot.store import deliveries, replicas, work_queue
from bot.store.database import Database, StoreError

Samples = Mapping[tuple[str, ...], float]


def _gauge(name: str, help: str, labels: Iterable[str], samples: Samples | float) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"pullwright_{name}", help, labels=list(labels))
    for values, figure in (samples if isinstance(samples, Mapping) else {(): samples}).items():
        family.add_metric(values, figure)
    return family


def _age(now: datetime, times: Iterable[datetime | None]) -> float:
    return max([0, *((now - at).total_seconds() for at in times if at)])


def _of_github(app: App) -> Iterator[GaugeMetricFamily]:
    limits = app.limits()
    left: Samples = {(api,): min((one.left(api) for one in limits), default=1) for api in APIS}
    yield _gauge("github_budget_ratio", "The least share of an hour's budget that is left.", ["api"], left)
    costs = (Cost("rest", write=True, content=True), Cost("graphql"))
    held: Samples = {
        (state,): sum(any(one.wait(cost, reserve) for cost in costs) for one in limits)
        for state, reserve in (("near", RESERVE), ("at", 0))
    }
    yield _gauge("installations_limited", "Installations near a rate limit, or at one.", ["state"], held)
    yield _gauge("clock_skew_seconds", "How far GitHub's clock is ahead of ours.", [], app.clock.skew)


def _of_queue(connection: Connection, now: datetime) -> Iterator[GaugeMetricFamily]:
    counts, waits = work_queue.backlog(connection), work_queue.oldest_due(connection)
    states = ("due", "failing", "parked")
    backlog: Samples = {
        (kind, one): counts.get((kind, one), 0) for kind in work_queue.KINDS for one in states
    }
    yield _gauge("backlog", "Work that is due now, failing or parked.", ["kind", "state"], backlog)
    oldest: Samples = {(kind,): waits.get(kind, 0) for kind in work_queue.KINDS}
    yield _gauge("oldest_due_seconds", "How long due work has waited for a worker.", ["kind"], oldest)
    mark = deliveries.catch_up_mark(connection)
    age = _age(now, [mark.read_to] if mark else [])
    yield _gauge("catch_up_age_seconds", "For how long back lost deliveries may be unfound.", [], age)
    yield _gauge("replicas", "Servers that are alive on this database.", [], replicas.count(connection))


def _of_runs(connection: Connection, config: ServerConfig, now: datetime) -> Iterator[GaugeMetricFamily]:
    places = {name: str(place) for place, name in enumerate(config.pools, 1)}
    pools = [*places.values(), "other"]
    runs: dict[tuple[str, ...], float] = {(p, state): 0 for p in pools for state in ("queued", "running")}
    chips = dict(runs)
    waited: dict[tuple[str, ...], float] = {(pool,): 0 for pool in pools}
    for live in run_store.count_live(connection):
        pool = places.get(live.pool or "", "other")
        runs[pool, live.state] += live.runs
        chips[pool, live.state] += live.chips
        if live.state == "queued":
            waited[pool,] = max(waited[pool,], _age(now, [live.oldest]))
    yield _gauge("pool_runs", "Runs that have not ended.", ["pool", "state"], runs)
    yield _gauge("pool_chips", "The chips that those runs want or hold.", ["pool", "state"], chips)
    limits: Samples = {(places[name],): pool.chips for name, pool in config.pools.items() if pool.chips}
    yield _gauge("pool_chips_limit", "The chips that a pool may hold.", ["pool"], limits)
    yield _gauge("pool_wait_seconds", "The age of the oldest queued run.", ["pool"], waited)


def _of_mirrors(connection: Connection, now: datetime) -> Iterator[GaugeMetricFamily]:
    every = sync_store.all_statuses(connection)
    # An internal commit's time is private, so outward lag is counted from our last successful sync.
    flows = [one.outward for one in every]
    out = (flow.ok_at or (flow.fault.since if flow.fault else None) for flow in flows)
    lag: Samples = {("in",): _age(now, (one.inward.behind_since for one in every)), ("out",): _age(now, out)}
    yield _gauge("mirror_lag_seconds", "How far the slowest mirror may be behind.", ["direction"], lag)
    states: Samples = {
        ("ok",): sum(not one.faults for one in every),
        ("drift",): sum(bool(one.drift) for one in every),
        ("failing",): sum(bool(one.faults) and not one.drift for one in every),
    }
    yield _gauge("mirror_branches", "Mirrored branches, by how they stand.", ["state"], states)


def _stored(connection: Connection, config: ServerConfig, now: datetime) -> list[GaugeMetricFamily]:
    return [*_of_queue(connection, now), *_of_runs(connection, config, now), *_of_mirrors(connection, now)]


class Gauges:
    """One reading, as a Prometheus collector."""

    def __init__(self, families: list[GaugeMetricFamily]) -> None:
        self._families = families

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families


async def read(db: Database, config: ServerConfig, app: App, clock: Clock) -> Gauges:
    """Read all the gauges.

    If the database does not answer, its figures are left out, so that no old value is taken as current.
    """
    try:
        stored = await db.run_promptly(_stored, config, clock())
    except StoreError:
        stored = []
    up = _gauge("database_up", "Whether the database answered.", [], bool(stored))
    return Gauges([up, *stored, *_of_github(app)])
