"""Every route that the server answers."""

from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.service.runtime.context import Service
from bot.web import (
    admin_pages,
    health,
    mirror_hooks,
    mirror_pages,
    pages,
    pool_pages,
    queue_pages,
    run_pages,
    run_transfer,
    shadow_pages,
    signin,
    webhook,
    welcome,
)
from bot.web.cla import companies, signing


def routes(service: Service, runners: Runners) -> list[web.RouteDef]:
    return [
        *webhook.routes(service),
        *health.routes(service),
        *pages.routes(),
        *signin.routes(service),
        *shadow_pages.routes(service),
        *queue_pages.routes(service),
        *pool_pages.routes(service, runners),
        *mirror_pages.routes(service),
        *admin_pages.routes(service),
        *welcome.routes(service),
        *signing.routes(service),
        *companies.routes(service),
        *mirror_hooks.routes(service),
        *run_pages.routes(service, runners),
        *run_transfer.routes(runners),
    ]
