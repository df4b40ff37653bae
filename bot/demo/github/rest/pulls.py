"""Pull requests."""

from urllib.parse import quote

from bot.demo.github import lifecycle, merging
from bot.demo.github.errors import Json, Refusal, invalid
from bot.demo.github.objects import FileChange
from bot.demo.github.records import Pull
from bot.demo.github.rest.comments import check_length
from bot.demo.github.rest.routing import REPO, Reply, Request, route

MAX_TITLE = 256
PULL = f"{REPO}/pulls/{{number}}"
READ = "pull_requests=read"
WRITE = "pull_requests=write"


def _check_text(title: str, body: str | None) -> None:
    if not title.strip():
        raise invalid("PullRequest", "title", "missing_field")
    if len(title) > MAX_TITLE:
        raise invalid(
            "PullRequest", "title", "custom", f"title is too long (maximum is {MAX_TITLE} characters)"
        )
    check_length("PullRequest", body)


@route("POST", f"{REPO}/pulls", WRITE, status=201)
async def create_pull(request: Request) -> Json:
    repo, fields = request.repo, request.body
    owner, _, branch = fields.require("head", str).rpartition(":")
    base, draft = fields.require("base", str), bool(fields.get("draft", bool))
    title, body = fields.get("title", str) or "", fields.get("body", str) or None
    _check_text(title, body)
    account = request.world.account(owner) if owner else repo.owner
    source = next(
        (each for each in request.world.repos if each.objects is repo.objects and each.owner is account), None
    )
    if not source or not request.caller.sees(source):
        raise invalid("PullRequest", "head")
    async with repo.lock:
        pull = await lifecycle.open_pull(
            request.hub, repo, base, source, branch, request.actor, title, body, draft
        )
    return request.shapes.pull(pull)


@route("GET", f"{REPO}/pulls", READ)
async def list_pulls(request: Request) -> Reply:
    query = request.query
    # GitHub ignores a head that does not start with its owner.
    owner, colon, branch = query.get("head", "").partition(":")

    def wanted(pull: Pull) -> bool:
        return (
            query.get("state", "open") in ("all", "open" if pull.open else "closed")
            and query.get("base", pull.base_ref) == pull.base_ref
            and (not colon or (owner.lower(), branch) == (pull.head_repo.owner.login.lower(), pull.head_ref))
        )

    sort = query.get("sort", "created")
    pulls = sorted(
        filter(wanted, request.repo.pulls.values()),
        key=lambda pull: (pull.updated_at if sort == "updated" else 0, pull.number),
        reverse=query.get("direction", "desc" if sort == "created" else "asc") == "desc",
    )
    return request.page(pulls, request.shapes.listed_pull)


@route("GET", PULL, READ)
async def get_pull(request: Request) -> Json:
    pull = request.pull
    shape = request.shapes.pull(pull)
    state = await lifecycle.merge_state(request.hub, pull, request.caller.account or pull.author)
    return shape | {"mergeable": None if state == "unknown" else state != "dirty", "mergeable_state": state}


@route("PATCH", PULL, WRITE)
async def update_pull(request: Request) -> Json:
    hub, pull, fields, actor = request.hub, request.pull, request.body, request.actor
    state, base = fields.choice("state", ("open", "closed")), fields.get("base", str)
    title, body = fields.get("title", str), fields.get("body", str, nullable=True)
    if actor is not pull.author:
        request.caller.require(pull.repo, WRITE, "triage" if set(fields.values) == {"state"} else "write")
    _check_text(pull.title if title is None else title, body)
    async with pull.repo.lock:
        if state == "open" and not pull.open:
            await lifecycle.reopen(hub, pull, actor)
        if base and base != pull.base_ref:
            await lifecycle.retarget(hub, pull, base, actor)
        if (lets_in := fields.get("maintainer_can_modify", bool)) is not None:
            pull.maintainer_can_modify = lets_in
        changes = {}
        if title and title != pull.title:
            hub.world.record(pull, "RenamedTitleEvent", actor, previousTitle=pull.title, currentTitle=title)
            changes["title"], pull.title = {"from": pull.title}, title
        if "body" in fields.values and (body or None) != pull.body:
            changes["body"], pull.body = {"from": pull.body or ""}, body or None
            pull.edited_at, pull.editor = hub.world.now(), actor
        if changes:
            hub.announce_pull(pull, "edited", actor, changes=changes)
        if state == "closed" and pull.open:
            lifecycle.close(hub, pull, actor)
    return request.shapes.pull(pull)


@route("GET", f"{PULL}/files", READ)
async def list_files(request: Request) -> Reply:
    repo, change = request.repo, request.pull.change
    if not request.caller.scripted and request.hub.faults.gives_up_on_diff(len(change.files)):
        raise Refusal(422, "Server Error: Sorry, this diff is taking too long to generate.")

    def describe(entry: tuple[FileChange, str]) -> Json:
        file, patch = entry
        path = quote(file.path, safe="")
        optional = {"previous_filename": file.previous, "patch": patch}
        return {
            "sha": file.blob, "filename": file.path, "status": file.status, "additions": file.additions,
            "deletions": file.deletions, "changes": file.additions + file.deletions,
            "blob_url": f"{repo.url}/blob/{change.head}/{path}",
            "raw_url": f"{repo.url}/raw/{change.head}/{path}",
            "contents_url": f"{request.shapes.api(repo)}/contents/{path}?ref={change.head}",
        } | {key: value for key, value in optional.items() if value}  # fmt: skip

    files = list(zip(change.files, await repo.objects.patches(change), strict=True))
    return request.page(files[: lifecycle.MAX_FILES], describe)


@route("GET", f"{PULL}/commits", READ)
async def list_commits(request: Request) -> Reply:
    commits = request.pull.change.commits[: lifecycle.MAX_COMMITS]
    return request.page(commits, lambda commit: request.shapes.commit(request.repo, commit))


@route("PUT", f"{PULL}/merge", "contents=write", "write")
async def merge_pull(request: Request) -> Json:
    pull, fields = request.pull, request.body
    method = fields.choice("merge_method", ("merge", "squash", "rebase")) or "merge"
    title, message = fields.get("commit_title", str), fields.get("commit_message", str)
    async with pull.repo.lock:
        if pull.open and fields.get("sha", str) not in (None, pull.change.head):
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        commit = await merging.merge(request.hub, pull, request.actor, method, title, message)
    return {"sha": commit, "merged": True, "message": "Pull Request successfully merged"}
