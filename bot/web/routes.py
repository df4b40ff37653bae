"""Every route that the server answers."""

from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.service.context import Service
from bot.web import (
    admin_pages,
    agreements,
    companies,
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
        *agreements.routes(service),
        *companies.routes(service),
        *mirror_hooks.routes(service),
        *run_pages.routes(service, runners),
        *run_transfer.routes(runners),
    ]
