"""GET /cla/ID: the text that `/cla sign` accepts."""

from aiohttp import web

from bot.service.context import Service


def routes(service: Service) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        if (agreement := service.agreements.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="There is no such agreement.\n")
        heading = f"{agreement.id}, version {agreement.version}\nSHA-256 {agreement.sha256}"
        return web.Response(
            text=f"{heading}\n\n{agreement.text}", headers={"X-Content-Type-Options": "nosniff"}
        )

    return [web.get("/cla/{id}", show)]
