"""Commit statuses."""

from bot.demo.github.errors import Json, Refusal, invalid
from bot.demo.github.records import Status
from bot.demo.github.rest.repos import named_commit
from bot.demo.github.rest.routing import REPO, Reply, Request, route

MAX_DESCRIPTION = 140
MAX_OF_A_CONTEXT = 1000


def combined_state(states: set[str]) -> str:
    if states & {"error", "failure"}:
        return "failure"
    return "success" if states == {"success"} else "pending"


@route("POST", f"{REPO}/statuses/{{sha}}", "statuses=write", "write", 201)
async def create_status(request: Request) -> Json:
    repo, fields, oid = request.repo, request.body, request.args["sha"]
    state = fields.choice("state", ("error", "failure", "pending", "success"), required=True)
    context, description = (
        fields.get("context", str) or "default",
        fields.get("description", str, nullable=True),
    )
    target = fields.get("target_url", str, nullable=True)
    commit = await repo.objects.find_commit(oid)
    if not commit:
        raise Refusal(422, f"No commit found for SHA: {oid}")
    if len(description or "") > MAX_DESCRIPTION:
        raise invalid(
            "Status", "description", "custom", "description is too long (maximum is 140 characters)"
        )
    statuses = repo.statuses.setdefault(oid, [])
    if sum(each.context == context for each in statuses) >= MAX_OF_A_CONTEXT:
        raise invalid(
            "Status", "context", "custom", "This SHA and context has reached the maximum number of statuses."
        )
    statuses.append(
        Status(
            request.world.new_id(), context, state, description, target, request.actor, request.world.now()
        )
    )
    shape, about = request.shapes.status(repo, oid, statuses[-1]), request.shapes.commit(repo, commit)
    branches = [
        ref.removeprefix("refs/heads/")
        for ref, tip in repo.refs.items()
        if tip == oid and ref.startswith("refs/heads/")
    ]
    payload = {key: value for key, value in shape.items() if key not in ("url", "node_id", "creator")} | {
        "sha": oid,
        "name": repo.full_name,
        "commit": about,
        "branches": [
            {"name": name, "commit": {"sha": oid, "url": about["url"]}, "protected": name in repo.protections}
            for name in branches
        ],
    }
    request.hub.outbox.announce("status", repo, request.actor, payload)
    return shape


@route("GET", f"{REPO}/commits/{{ref*}}/statuses", "statuses=read")
async def list_statuses(request: Request) -> Reply:
    repo, oid = request.repo, (await named_commit(request, request.args["ref"])).oid
    return request.page(
        repo.statuses.get(oid, [])[::-1], lambda status: request.shapes.status(repo, oid, status)
    )


@route("GET", f"{REPO}/commits/{{ref*}}/status", "statuses=read")
async def get_combined_status(request: Request) -> Reply:
    repo, oid = request.repo, (await named_commit(request, request.args["ref"])).oid
    latest, url = repo.latest_statuses(oid), f"{request.shapes.api(repo)}/commits/{oid}"
    reply = request.page(latest, lambda status: request.shapes.status(repo, oid, status), "statuses")
    reply.body |= {
        "state": combined_state({status.state for status in latest}),
        "sha": oid,
        "repository": request.shapes.repo(repo),
        "commit_url": url,
        "url": f"{url}/status",
    }
    return reply
