"""Every route that the server answers."""

from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.service.app.service import Service
from bot.service.dashboard.starts import StartRights
from bot.web import health, signin, sync, webhooks
from bot.web.cla import companies, signing
from bot.web.dashboard import admin, benchmarks, flakes, merge_queues, mirrors, pools, pulls, shadow, starts
from bot.web.pages import Pages, static_routes
from bot.web.runs import results, transfer
from bot.web.setup import first_admin


def routes(service: Service, runners: Runners, pages: Pages) -> list[web.RouteDef]:
    """Hand each group of routes the parts of the service that it needs."""
    return [
        *webhooks.routes(service.db, service.settings, service.app, service.now, service.wake_workers),
        *health.routes(
            service.db, service.config, service.settings, service.app, service.replica, service.now
        ),
        *static_routes(),
        *signin.routes(service.settings, pages, service.access_control, service.now),
        *shadow.routes(service.db, pages, service.access_control),
        *pulls.routes(service.db, pages, service.access_control),
        *benchmarks.routes(service.db, pages, service.access_control),
        *merge_queues.routes(service.db, pages, service.access_control, service.now),
        *pools.routes(service.db, service.config, pages, service.access_control, service.now, runners),
        *starts.routes(
            service.db,
            pages,
            service.access_control,
            StartRights(service.db, service.contexts, service.memberships),
            service.now,
            service.wake_workers,
        ),
        *flakes.routes(service.db, pages, service.access_control, service.now),
        *mirrors.routes(service.db, pages, service.access_control),
        *admin.routes(
            service.db, service.settings, pages, service.access_control, service.now, service.wake_workers
        ),
        *first_admin.routes(service.db, service.settings, pages, service.access_control, service.now),
        *signing.routes(
            service.db,
            service.config,
            service.settings,
            service.agreements,
            pages,
            service.now,
            service.wake_workers,
            service.memberships,
        ),
        *companies.routes(
            service.db,
            service.config,
            service.app,
            service.members_app,
            service.agreements,
            pages,
            service.now,
            service.wake_workers,
        ),
        *sync.routes(service.db, service.config, service.wake_workers),
        *results.routes(service.db, pages, service.access_control, runners),
        *transfer.routes(runners),
    ]
