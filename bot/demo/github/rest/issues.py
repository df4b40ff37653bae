"""Plain issues. As on GitHub, the list holds pull requests too."""

from bot.demo.github.errors import Json, Refusal, invalid
from bot.demo.github.records import Issue
from bot.demo.github.rest.comments import check_length
from bot.demo.github.rest.labels import named
from bot.demo.github.rest.pulls import MAX_TITLE
from bot.demo.github.rest.routing import READ_THREAD, REPO, Reply, Request, found, route

_ISSUE = f"{REPO}/issues/{{number}}"


def _check_text(title: str, body: str | None) -> None:
    if not title.strip() or len(title) > MAX_TITLE:
        raise invalid("Issue", "title")
    check_length("Issue", body)


@route("POST", f"{REPO}/issues", "issues=write", status=201)
async def create_issue(request: Request) -> Json:
    repo, world = request.repo, request.world
    if not repo.has_issues:
        raise Refusal(410, "Issues has been disabled in this repository.")
    title, body = request.body.require("title", str), request.body.get("body", str) or None
    _check_text(title, body)
    # Labels from someone who may not set them are dropped in silence.
    labels = named(request, []) if request.caller.has_role(repo, "write") else []
    async with repo.lock:
        issue = Issue(
            id=world.new_id(), number=repo.next_number, repo=repo, author=request.actor, title=title,
            body=body, created_at=world.now(), updated_at=world.now(), labels=labels,
        )  # fmt: skip
        repo.issues[issue.number] = issue
    return request.shapes.issue(issue)


@route("GET", f"{REPO}/issues", "issues=read")
async def list_issues(request: Request) -> Reply:
    query = request.query
    labels = {name.lower() for name in query.get("labels", "").split(",") if name}

    def wanted(issue: Issue) -> bool:
        return (
            query.get("state", "open") in ("all", "open" if issue.open else "closed")
            and query.get("creator", issue.author.login).lower() == issue.author.login.lower()
            and labels <= {label.name.lower() for label in issue.labels}
        )

    issues = sorted(
        filter(wanted, request.repo.threads),
        key=lambda issue: (issue.updated_at if query.get("sort") == "updated" else 0, issue.number),
        reverse=query.get("direction", "desc") == "desc",
    )
    return request.page(issues, request.shapes.issue)


@route("GET", _ISSUE, READ_THREAD)
async def get_issue(request: Request) -> Json:
    return request.shapes.issue(request.issue)


@route("PATCH", _ISSUE, "issues=write")
async def update_issue(request: Request) -> Json:
    issue, fields = found(request.repo.issues.get(int(request.args["number"]))), request.body
    if request.actor is not issue.author:
        request.caller.require(issue.repo, "issues=write", "triage")
    state, title = fields.choice("state", ("open", "closed")), fields.get("title", str)
    title = issue.title if title is None else title
    body = fields.get("body", str, nullable=True) if "body" in fields.values else issue.body
    _check_text(title, body)
    issue.title, issue.body, issue.updated_at = title, body, request.world.now()
    if state:
        issue.closed_at = None if state == "open" else issue.closed_at or issue.updated_at
    return request.shapes.issue(issue)
