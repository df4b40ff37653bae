"""An App, its installations, their tokens, and its webhook's deliveries."""

from bot.demo.github.access import TOKEN_SECONDS, Caller, grants
from bot.demo.github.errors import Json, Refusal
from bot.demo.github.records import Installation
from bot.demo.github.rest.fields import Fields
from bot.demo.github.rest.routing import JWT, REPO, Reply, Request, found, route
from bot.demo.github.webhooks import Delivery
from bot.demo.github.world import iso


def _installations(request: Request) -> list[Installation]:
    return [each for each in request.world.installations if each.app is request.caller.app]


@route("GET", "/app", JWT)
async def get_app(request: Request) -> Json:
    return request.shapes.app(found(request.caller.app)) | {
        "installations_count": len(_installations(request))
    }


@route("GET", "/apps/{slug}")
async def get_app_by_slug(request: Request) -> Json:
    """Return an App. A private one is visible only to itself, its owner and its owner's members."""
    app = found(next((each for each in request.world.apps if each.slug == request.args["slug"]), None))
    caller = request.caller
    own = caller.app is app or caller.account is app.owner
    shown = app.public or own or request.world.is_member(app.owner, caller.account)
    return request.shapes.app(found(app if shown else None))


@route("GET", "/app/installations", JWT)
async def list_installations(request: Request) -> Reply:
    return request.page(_installations(request), request.shapes.installation)


@route("GET", "/app/installations/{id}", JWT)
async def get_installation(request: Request) -> Json:
    return request.shapes.installation(request.by_id(_installations(request)))


@route("GET", f"{REPO}/installation", JWT)
async def get_repo_installation(request: Request) -> Json:
    covering = (each for each in _installations(request) if each.covers(request.repo))
    return request.shapes.installation(found(next(covering, None)))


@route("GET", "/orgs/{org}/installation", JWT)
async def get_org_installation(request: Request) -> Json:
    org = request.world.account(request.args["org"])
    on_org = (each for each in _installations(request) if each.account is org and org.type == "Organization")
    return request.shapes.installation(found(next(on_org, None)))


@route("POST", "/app/installations/{id}/access_tokens", JWT, status=201)
async def create_token(request: Request) -> Json:
    installation, body = request.by_id(_installations(request)), request.body
    if installation.suspended_at is not None:
        raise Refusal(403, "This installation has been suspended")
    wanted = Fields(body.get("permissions", dict))
    permissions = {name: wanted.choice(name, ("read", "write", "admin")) for name in wanted.values}
    if not all(
        name.isidentifier() and grants(installation.permissions, f"{name}={level}")
        for name, level in permissions.items()
    ):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    permissions = {"metadata": "read"} | (permissions or installation.permissions)

    covered = [repo for repo in request.world.repos if installation.covers(repo)]
    known = {key: repo for repo in covered for key in (repo.name.lower(), repo.id)}
    keys: list[str | int] = [name.lower() for name in body.each("repositories", str, 500)]
    keys += body.each("repository_ids", int, 500)
    if not all(key in known for key in keys):
        raise Refusal(422, "There is at least one repository that does not exist or is not accessible.")
    repos = list(dict.fromkeys(known[key] for key in keys)) or None

    app, expires_at = installation.app, int(request.world.real_time()) + TOKEN_SECONDS
    reply: Json = {
        "token": request.hub.credentials.issue(
            Caller(app.bot, app, installation, permissions, repos, expires_at)
        ),
        "expires_at": iso(expires_at),
        "permissions": permissions,
        "repository_selection": "all" if repos is None and installation.repos is None else "selected",
    }
    return reply | ({"repositories": [request.shapes.repo(repo) for repo in repos]} if repos else {})


def _require_token(request: Request) -> None:
    if not request.caller.installation:
        raise Refusal(
            403 if request.caller.account else 401, "You must authenticate with an installation token."
        )


@route("DELETE", "/installation/token", status=204)
async def revoke_token(request: Request) -> None:
    _require_token(request)
    request.caller.expires_at = 0


@route("GET", "/installation/repositories")
async def list_repositories(request: Request) -> Reply:
    _require_token(request)
    repos = [repo for repo in request.world.repos if request.caller.covers(repo)]
    return request.page(repos, request.shapes.repo, "repositories")


def _attempts(request: Request) -> list[Delivery]:
    world = request.world
    oldest = world.now() - (7 if world.enterprise else 3) * 24 * 3600
    return [
        each
        for each in reversed(request.hub.outbox.deliveries)
        if each.app is request.caller.app and each.status is not None and each.created_at >= oldest
    ]


@route("GET", "/app/hook/deliveries", JWT)
async def list_deliveries(request: Request) -> Reply:
    size, cursor = min(request.number("per_page", 30), 100), request.number("cursor", 10**18)
    codes = {"success": range(200, 400), "failure": range(400, 600)}.get(request.query.get("status", ""))
    attempts = [
        each for each in _attempts(request) if each.id <= cursor and (not codes or each.status in codes)
    ]
    more = {"Link": f'{request.link(cursor=attempts[size].id)}; rel="next"'} if attempts[size:] else {}
    return Reply(200, [_attempt(each) for each in attempts[:size]], more)


def _attempt(delivery: Delivery) -> Json:
    code = delivery.status or 0
    return {
        "id": delivery.id, "guid": delivery.guid, "delivered_at": iso(delivery.created_at), "duration": 0,
        "redelivery": delivery.redelivery, "event": delivery.event, "action": delivery.action,
        "status": "OK" if 200 <= code < 300 else f"Invalid HTTP Response: {code}" if code else "timed out",
        "status_code": code, "installation_id": delivery.payload.get("installation", {}).get("id"),
        "repository_id": delivery.payload.get("repository", {}).get("id"),
    }  # fmt: skip


@route("GET", "/app/hook/deliveries/{id}", JWT)
async def get_delivery(request: Request) -> Json:
    delivery = request.by_id(_attempts(request))
    headers = {"X-GitHub-Event": delivery.event, "X-GitHub-Delivery": delivery.guid}
    return _attempt(delivery) | {
        "url": delivery.app.webhook_url or "",
        "request": {"headers": headers, "payload": delivery.payload},
        "response": {"headers": None, "payload": None},
    }


@route("POST", "/app/hook/deliveries/{id}/attempts", JWT, status=202)
async def redeliver(request: Request) -> Json:
    request.hub.outbox.redeliver(request.by_id(_attempts(request)))
    return {}
