"""The last step of the manifest flow, and an App's webhook settings."""

from bot.demo.github.errors import Json
from bot.demo.github.rest.routing import JWT, Request, found, route


@route("POST", "/app-manifests/{code}/conversions", status=201)
async def convert_manifest(request: Request) -> Json:
    """Exchange a one-time code for the App's secrets, which are never shown again."""
    app = found(found(request.world.manifest_codes.pop(request.args["code"], None))())
    return request.shapes.app(app) | {
        "client_secret": app.client_secret,
        "webhook_secret": app.webhook_secret if app.webhook_url else None,
        "pem": app.private_key,
    }


@route("GET", "/app/hook/config", JWT)
async def get_hook_config(request: Request) -> Json:
    app = found(request.caller.app)
    config = {"url": found(app.webhook_url), "content_type": "json", "insecure_ssl": "0"}
    return config | ({"secret": "********"} if app.webhook_secret else {})
