"""/repos/OWNER/NAME/benchmarks: a plot of each benchmark over a branch's history."""

import math
from collections.abc import Sequence

from aiohttp import web

from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.benchmarks import benchmarks_page
from bot.store.database import Database
from bot.text.runs import benchmark_time
from bot.web.dashboard.addresses import REPO_PATH, Address, repo_access
from bot.web.filters import stack_ticks
from bot.web.pages import Pages

# With a narrower axis, mere noise would fill the plot.
_LEAST_SPAN = 0.2


def _ticks(values: Sequence[float]) -> list[float]:
    """Round values for an axis that spans these. It need not begin at zero, or 5% would not show."""
    low, high = min(values), max(values)
    margin = max(0, _LEAST_SPAN * high - (high - low)) / 2
    low, high, unit = low - margin, high + margin, 10.0 ** math.floor(math.log10(high))
    step = stack_ticks([[(high - low) / unit]])[1] * unit
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def routes(db: Database, pages: Pages, access_control: AccessControl) -> list[web.RouteDef]:

    async def show(request: web.Request) -> web.Response:
        access = await repo_access(request, pages, access_control)
        address = Address(request, "branch")
        found = await db.run(benchmarks_page, access, address["branch"])
        return pages.render(
            request,
            "benchmarks.html",
            address=address,
            branch=found.branch,
            branches=found.branches,
            plots=[
                (job, function, times, _ticks([one.seconds for one in times]))
                for (job, function), times in found.series.items()
            ],
            time=benchmark_time,
            **vars(found.heading),
        )

    return [web.get(f"{REPO_PATH}/benchmarks", pages.guarded(show))]
