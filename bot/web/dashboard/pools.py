"""/pools: what runs, what waits, and the chip-hours spent. Only admins see the pools' names and sizes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from aiohttp import web

from bot.config.server.schema import ServerConfig
from bot.jobs.dispatch import Runners
from bot.model.runs import Run
from bot.model.scheduling import Wait
from bot.service.dashboard import pools
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.queries import Spent
from bot.service.runtime.context import Clock
from bot.store.database import Database
from bot.text import scheduling
from bot.text.phrases import sentence
from bot.web.filters import figure
from bot.web.pages import Pages

DAYS, SERIES, SHOWN_REPOS, SHOWN_RUNS = 14, 5, 8, 100


def _by_day(spent: Sequence[Spent], name_of: Callable[[Spent], str]) -> dict[str, list[float]]:
    """Make the chart's series, largest first. Only a few colours are distinct, so the rest are summed."""
    series: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * DAYS)
    for one in spent:
        series[name_of(one)][one.day] += one.chip_hours
    ranked = sorted(series.items(), key=lambda item: (-sum(item[1]), item[0]))
    rest = [values for _, values in ranked[SERIES:]]
    return dict(ranked[:SERIES]) | ({"all others": [*map(sum, zip(*rest, strict=True))]} if rest else {})


def _without_position(wait: Wait) -> str:
    """Say why a run waits, without its position: gaps in the numbers would reveal private runs.

    Kueue's words are left out too. They are for those who may read the run's log.
    """
    is_general = wait.position or wait.detail
    return f"{sentence(scheduling.REASONS[wait.reason])}." if is_general else scheduling.exactly(wait)


def _queue_order(run: Run) -> tuple[bool, float, datetime]:
    wait = run.booking.wait
    return not run.is_admitted, (wait and wait.position) or float("inf"), run.created_at


def routes(
    db: Database,
    config: ServerConfig,
    pages: Pages,
    access_control: AccessControl,
    clock: Clock,
    runners: Runners,
) -> list[web.RouteDef]:

    async def show(request: web.Request) -> web.Response:
        view = await access_control.view(pages.visitor(request))
        start = clock().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(DAYS - 1)
        found = await db.run(pools.activity, view, start, DAYS)
        live, spent = found.live, found.spent
        loads = pools.loads(config.pools, runners.capacity, live, found.paused) if view.admin else []
        by_repo: defaultdict[str, float] = defaultdict(float)
        for one in spent:
            by_repo[found.names[one.repo_id]] += one.chip_hours
        largest = sorted(by_repo.items(), key=lambda item: -item[1])[:SHOWN_REPOS]
        going = [run for run in live if run.is_admitted]
        waiting = Counter(run.request.accelerator for run in live if not run.is_admitted)
        return pages.render(
            request,
            "pools.html",
            view=view,
            loads=loads,
            running=len(going),
            chips=sum(run.booking.chips for run in going),
            waiting=[(name, count, f"{count:,} waiting") for name, count in waiting.most_common(SHOWN_REPOS)],
            live=sorted(live, key=_queue_order)[:SHOWN_RUNS],
            live_count=len(live),
            why=scheduling.exactly if view.admin else _without_position,
            days=[f"{day:%b} {day.day}" for day in (start + timedelta(index) for index in range(DAYS))],
            series=_by_day(spent, lambda one: one.pool if view.admin else found.names[one.repo_id]),
            by_repo=[(name, hours, f"{figure(hours)} chip-hours") for name, hours in largest],
            total=sum(by_repo.values()),
        )

    return [web.get("/pools", pages.guarded(show))]
