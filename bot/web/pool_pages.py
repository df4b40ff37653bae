"""What runs, what waits, and the chip-hours spent. Only admins are told the pools' names and sizes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from aiohttp import web
from sqlalchemy import Connection

from bot.config.server.pools import Pool
from bot.jobs.dispatch import Runners
from bot.model.controls import Pause, Pauses
from bot.model.runs import Run
from bot.model.scheduling import Capacity, Wait
from bot.service.controls import pauses
from bot.service.dashboard import queries as page_queries
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.queries import Spent
from bot.service.runs import store as run_store
from bot.service.runtime.context import Service
from bot.text import scheduling
from bot.text.phrases import sentence
from bot.web.filters import figure
from bot.web.pages import Pages

DAYS, SERIES, SHOWN_REPOS, SHOWN_RUNS = 14, 5, 8, 100


@dataclass(frozen=True)
class _Load:
    name: str
    settings: Pool | None
    capacity: Capacity
    running: int
    chips: int
    waiting: int
    pause: Pause | None


def _by_day(spent: Sequence[Spent], name_of: Callable[[Spent], str]) -> dict[str, list[float]]:
    """The largest first. Past a few, colours could not be told apart, so the rest are summed."""
    series: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * DAYS)
    for one in spent:
        series[name_of(one)][one.day] += one.chip_hours
    ranked = sorted(series.items(), key=lambda item: (-sum(item[1]), item[0]))
    rest = [values for _, values in ranked[SERIES:]]
    return dict(ranked[:SERIES]) | ({"all others": [*map(sum, zip(*rest, strict=True))]} if rest else {})


def _without_position(wait: Wait) -> str:
    """The gaps between positions would count the private runs in the line."""
    return f"{sentence(scheduling.REASONS[wait.reason])}." if wait.position else scheduling.exactly(wait)


def _place(run: Run) -> tuple[bool, float, datetime]:
    wait = run.booking.wait
    return not run.is_admitted, (wait and wait.position) or float("inf"), run.created_at


def _loads(pools: Mapping[str, Pool], runners: Runners, live: Sequence[Run], paused: Pauses) -> list[_Load]:
    in_pool: defaultdict[str, list[Run]] = defaultdict(list, {name: [] for name in pools})
    for run in live:
        if run.booking.pool:
            in_pool[run.booking.pool].append(run)
    loads = []
    for name, own in in_pool.items():
        going = [run for run in own if run.is_admitted]
        use = (len(going), sum(run.booking.chips for run in going), len(own) - len(going))
        loads.append(_Load(name, pools.get(name), runners.capacity(name), *use, paused.of_pool(name)))
    return loads


def routes(service: Service, runners: Runners) -> list[web.RouteDef]:
    pages, audience = Pages(service), AccessControl(service)

    async def show(request: web.Request) -> web.Response:
        view = await audience.view(pages.visitor(request))
        start = service.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(DAYS - 1)

        def read(connection: Connection) -> tuple[list[Run], list[Spent], Pauses]:
            live = [run for run in run_store.live(connection) if run.repo_id in view.repos]
            return live, page_queries.spent(connection, view.repos, start, DAYS), pauses.read(connection)

        live, spent, paused = await service.db.run(read)
        by_repo: defaultdict[str, float] = defaultdict(float)
        for one in spent:
            by_repo[view.repos[one.repo_id].name] += one.chip_hours
        largest = sorted(by_repo.items(), key=lambda item: -item[1])[:SHOWN_REPOS]
        going = [run for run in live if run.is_admitted]
        waiting = Counter(run.request.accelerator for run in live if not run.is_admitted)
        return pages.render(
            request,
            "pools.html",
            view=view,
            loads=_loads(service.config.pools, runners, live, paused) if view.admin else [],
            running=len(going),
            chips=sum(run.booking.chips for run in going),
            waiting=[(name, count, f"{count:,} waiting") for name, count in waiting.most_common(SHOWN_REPOS)],
            live=sorted(live, key=_place)[:SHOWN_RUNS],
            live_count=len(live),
            why=scheduling.exactly if view.admin else _without_position,
            days=[f"{day:%b} {day.day}" for day in (start + timedelta(index) for index in range(DAYS))],
            series=_by_day(spent, lambda one: one.pool if view.admin else view.repos[one.repo_id].name),
            by_repo=[(name, hours, f"{figure(hours)} chip-hours") for name, hours in largest],
            total=sum(by_repo.values()),
        )

    return [web.get("/pools", pages.guarded(show))]
