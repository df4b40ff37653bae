"""Every route that the server answers."""

from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.service.runtime.context import Service
from bot.web import health, pages, signin, sync, webhooks
from bot.web.cla import companies, signing
from bot.web.dashboard import admin, mirrors, pools, pulls, shadow
from bot.web.runs import results, transfer
from bot.web.setup import first_admin


def routes(service: Service, runners: Runners) -> list[web.RouteDef]:
    return [
        *webhooks.routes(service),
        *health.routes(service),
        *pages.routes(),
        *signin.routes(service),
        *shadow.routes(service),
        *pulls.routes(service),
        *pools.routes(service, runners),
        *mirrors.routes(service),
        *admin.routes(service),
        *first_admin.routes(service),
        *signing.routes(service),
        *companies.routes(service),
        *sync.routes(service),
        *results.routes(service, runners),
        *transfer.routes(runners),
    ]
