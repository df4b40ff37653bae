"""The routes through which the internal system tells the bot of pushes and test results."""

from aiohttp import web

from bot.service.context import Service


def routes(service: Service) -> list[web.RouteDef]:
    return []
