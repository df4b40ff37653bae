"""Comments on issues and pull requests, their reactions, and a pull request's assignees."""

from typing import Any

from bot.demo.github.errors import Json, Refusal, invalid, not_found
from bot.demo.github.records import Account, Comment, Issue, Pull, Reaction, Review
from bot.demo.github.rest.routing import READ_THREAD, REPO, WRITE_THREAD, Reply, Request, route
from bot.demo.github.shapes import REACTIONS
from bot.demo.github.world import World, iso

MAX_BODY = 65536
MAX_ASSIGNEES = 10
_ISSUE = f"{REPO}/issues/{{number}}"
_COMMENT = f"{REPO}/issues/comments/{{id}}"


def check_length(resource: str, body: str | None) -> None:
    if len(body or "") > MAX_BODY:
        raise invalid(resource, "body", "custom", f"body is too long (maximum is {MAX_BODY} characters)")


def react(world: World, subject: Comment | Review, user: Account, content: str) -> tuple[Reaction, bool]:
    """Add a reaction unless it exists. Returns it, and whether it is new."""
    for reaction in subject.reactions:
        if (reaction.user, reaction.content) == (user, content):
            return reaction, False
    subject.reactions.append(Reaction(world.new_id(), user, content, world.now()))
    return subject.reactions[-1], True


def _text(request: Request) -> str:
    body = request.body.require("body", str)
    if not body.strip():
        raise invalid("IssueComment", "body", "custom", "body cannot be blank")
    check_length("IssueComment", body)
    return body


def _comment(request: Request, to_change: bool = False) -> tuple[Issue, Comment]:
    for pull in request.repo.threads:
        for comment in pull.comments:
            if comment.id == int(request.args["id"]):
                if to_change and comment.author is not request.actor:
                    request.caller.require(pull.repo, WRITE_THREAD, "write")
                return pull, comment
    raise not_found()


def _announce(request: Request, pull: Issue, comment: Comment, action: str, **extra: Any) -> Json:
    pull.updated_at = request.world.now()
    shape = request.shapes.comment(pull, comment)
    payload = {"action": action, "issue": request.shapes.issue(pull), "comment": shape, **extra}
    request.hub.outbox.announce("issue_comment", pull.repo, request.actor, payload)
    return shape


@route("GET", f"{_ISSUE}/comments", READ_THREAD)
async def list_comments(request: Request) -> Reply:
    pull, since = request.issue, request.query.get("since", "")
    comments = [each for each in pull.comments if (iso(each.edited_at or each.created_at) or "") >= since]
    return request.page(comments, lambda comment: request.shapes.comment(pull, comment))


@route("POST", f"{_ISSUE}/comments", WRITE_THREAD, status=201)
async def create_comment(request: Request) -> Json:
    pull = request.issue
    comment = Comment(request.world.new_id(), request.actor, _text(request), request.world.now())
    pull.timeline.append(comment)
    return _announce(request, pull, comment, "created")


@route("GET", _COMMENT, READ_THREAD)
async def get_comment(request: Request) -> Json:
    return request.shapes.comment(*_comment(request))


@route("PATCH", _COMMENT, WRITE_THREAD)
async def update_comment(request: Request) -> Json:
    pull, comment = _comment(request, to_change=True)
    before, comment.body = comment.body, _text(request)
    if comment.body == before:
        return request.shapes.comment(pull, comment)
    comment.edited_at, comment.editor = request.world.now(), request.actor
    return _announce(request, pull, comment, "edited", changes={"body": {"from": before}})


@route("DELETE", _COMMENT, WRITE_THREAD, status=204)
async def delete_comment(request: Request) -> None:
    pull, comment = _comment(request, to_change=True)
    pull.timeline.remove(comment)
    _announce(request, pull, comment, "deleted")


@route("GET", f"{_COMMENT}/reactions", "issues=read")
async def list_reactions(request: Request) -> Reply:
    wanted = request.query.get("content")
    reactions = [each for each in _comment(request)[1].reactions if wanted in (None, each.content)]
    return request.page(reactions, request.shapes.reaction)


@route("POST", f"{_COMMENT}/reactions", "issues=write")
async def create_reaction(request: Request) -> Reply:
    content = request.body.choice("content", REACTIONS, required=True)
    reaction, new = react(request.world, _comment(request)[1], request.actor, content)
    return Reply(201 if new else 200, request.shapes.reaction(reaction))


def _assignable(world: World, pull: Pull, account: Account) -> bool:
    repo = pull.repo
    involved = account is pull.author or any(each.author is account for each in pull.comments)
    belongs = account is repo.owner or account in repo.roles or world.is_member(repo.owner, account)
    return account.type == "User" and (involved or belongs)


def _assign(request: Request, account: Account, action: str) -> None:
    request.world.record(request.pull, f"{action.title()}Event", request.actor, assignee=account)
    request.hub.announce_pull(request.pull, action, request.actor, assignee=request.shapes.user(account))


@route("POST", f"{_ISSUE}/assignees", WRITE_THREAD, "triage", 201)
async def add_assignees(request: Request) -> Json:
    """Add assignees, silently skipping anyone who cannot be assigned."""
    pull = request.pull
    named = dict.fromkeys(map(request.world.account, request.body.each("assignees", str)))
    new = [
        each
        for each in named
        if each and each not in pull.assignees and _assignable(request.world, pull, each)
    ]
    if len(pull.assignees + new) > MAX_ASSIGNEES:
        raise Refusal(422, f"Could not add assignees: an issue can have at most {MAX_ASSIGNEES}")
    for account in new:
        pull.assignees.append(account)
        _assign(request, account, "assigned")
    return request.shapes.issue(pull)


@route("DELETE", f"{_ISSUE}/assignees", WRITE_THREAD, "triage")
async def remove_assignees(request: Request) -> Json:
    pull = request.pull
    for account in map(request.world.account, request.body.each("assignees", str)):
        if account and account in pull.assignees:
            pull.assignees.remove(account)
            _assign(request, account, "unassigned")
    return request.shapes.issue(pull)
