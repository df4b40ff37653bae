"""Accounts, their roles, and teams."""

from bot.demo.github.access import not_accessible
from bot.demo.github.errors import Json, not_found
from bot.demo.github.records import Account, Team
from bot.demo.github.rest.routing import REPO, Reply, Request, found, route
from bot.demo.github.world import iso


def _profile(request: Request, account: Account) -> Json:
    return {
        **request.shapes.user(account),
        **dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        **dict.fromkeys(("created_at", "updated_at"), iso(account.created_at)),
    }


@route("GET", "/users/{login}")
async def get_user(request: Request) -> Json:
    return _profile(request, found(request.world.account(request.args["login"])))


@route("GET", "/user/{id}")
async def get_user_by_id(request: Request) -> Json:
    return _profile(request, request.by_id(request.world.accounts))


@route("GET", "/user")
async def get_viewer(request: Request) -> Json:
    if request.caller.installation:
        raise not_accessible("")
    return _profile(request, request.actor)


@route("GET", f"{REPO}/collaborators/{{login}}/permission", role="write")
async def get_permission(request: Request) -> Json:
    account = request.world.account(request.args["login"])
    if not account or account.type == "Organization":
        raise not_found(f"{request.args['login']} is not a user")
    role = "none" if account.type == "Bot" else request.repo.role(account)
    name = "" if role == "none" else role
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": name,
        "user": request.shapes.user(account) | {"role_name": name},
    }


def _org(request: Request) -> Account:
    org = found(request.world.account(request.args["org"]))
    request.caller.require_in_org(request.world, org, "members=read")
    return org


def _team(request: Request) -> Team:
    return found(request.world.team(_org(request), request.args["slug"]))


@route("GET", "/orgs/{org}/members/{login}", status=204)
async def check_membership(request: Request) -> None:
    if not request.world.is_member(_org(request), request.world.account(request.args["login"])):
        raise not_found()


@route("GET", "/orgs/{org}/memberships/{login}")
async def get_org_membership(request: Request) -> Json:
    org, account = _org(request), found(request.world.account(request.args["login"]))
    if not request.world.is_member(org, account):
        raise not_found()
    organization = request.shapes.organization(org)
    return {
        "url": request.world.api_url + request.path, "state": "active", "role": "member",
        "organization_url": organization["url"], "organization": organization,
        "user": request.shapes.user(account),
    }  # fmt: skip


@route("GET", "/orgs/{org}/teams/{slug}/members")
async def list_members(request: Request) -> Reply:
    return request.page(_team(request).members, request.shapes.user)


@route("GET", "/orgs/{org}/teams/{slug}/memberships/{login}")
async def get_membership(request: Request) -> Json:
    if request.world.account(request.args["login"]) not in _team(request).members:
        raise not_found()
    return {"url": request.world.api_url + request.path, "role": "member", "state": "active"}
