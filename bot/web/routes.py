"""Every route that the server answers."""

from aiohttp import web

from bot.jobs.dispatch import Runners
from bot.service.context import Service
from bot.web import (
    agreements,
    companies,
    health,
    mirror_hooks,
    pages,
    run_pages,
    run_transfer,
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
        *welcome.routes(service),
        *agreements.routes(service),
        *companies.routes(service),
        *mirror_hooks.routes(service),
        *run_pages.routes(service, runners),
        *run_transfer.routes(runners),
    ]
