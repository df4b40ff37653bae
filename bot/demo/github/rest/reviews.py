"""Reviews, and requests for them."""

from typing import Any

from bot.demo.github.errors import Json, Refusal, not_found
from bot.demo.github.records import Account, Pull, Review, ReviewComment, Team
from bot.demo.github.rest.comments import check_length
from bot.demo.github.rest.fields import Fields
from bot.demo.github.rest.pulls import PULL, READ, WRITE
from bot.demo.github.rest.routing import REPO, Reply, Request, route

MAX_REQUESTED = 15
_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


def _unprocessable(reason: str) -> Refusal:
    return Refusal(422, "Unprocessable Entity", [reason])


def _announce(request: Request, review: Review, action: str, **extra: Any) -> Json:
    pull = request.pull
    pull.updated_at = request.world.now()
    shape = request.shapes.review(pull, review)
    payload = {
        "action": action,
        "review": shape | {"state": review.state.lower(), "body": review.body or None},
        "pull_request": request.shapes.listed_pull(pull),
    }
    request.hub.outbox.announce("pull_request_review", pull.repo, request.actor, payload | extra)
    return shape


@route("GET", f"{PULL}/reviews", READ)
async def list_reviews(request: Request) -> Reply:
    return request.page(request.pull.reviews, lambda review: request.shapes.review(request.pull, review))


@route("GET", f"{PULL}/reviews/{{id}}", READ)
async def get_review(request: Request) -> Json:
    return request.shapes.review(request.pull, request.by_id(request.pull.reviews))


@route("POST", f"{PULL}/reviews", WRITE)
async def create_review(request: Request) -> Json:
    pull, fields, actor = request.pull, request.body, request.actor
    event, body = fields.choice("event", _STATES, required=True), fields.get("body", str) or ""
    commit = fields.get("commit_id", str) or pull.change.head
    check_length("PullRequestReview", body)
    if actor is pull.author and event != "COMMENT":
        verb = "approve" if event == "APPROVE" else "request changes on"
        raise _unprocessable(f"Can not {verb} your own pull request")
    on_diff = [
        (one.require("path", str), one.require("body", str))
        for one in map(Fields, fields.each("comments", dict))
    ]
    if event != "APPROVE" and not body and not on_diff:
        raise _unprocessable("You need to leave a comment with this review")
    if not await pull.repo.objects.find_commit(commit):
        raise _unprocessable("The commitOID is not part of the pull request")
    review = Review(request.world.new_id(), actor, body, request.world.now(), _STATES[event], commit)
    review.comments = [
        ReviewComment(request.world.new_id(), actor, text, review.created_at, path=path)
        for path, text in on_diff
    ]
    pull.timeline.append(review)
    pull.requested = [each for each in pull.requested if actor not in getattr(each, "members", [each])]
    shape = _announce(request, review, "submitted")
    for comment in review.comments:
        _announce_comment(request, pull, request.shapes.review_comment(pull, review, comment), "created")
    return shape


def _announce_comment(request: Request, pull: Pull, shape: Json, action: str, **extra: Any) -> None:
    payload = {"action": action, "comment": shape, "pull_request": request.shapes.listed_pull(pull)}
    request.hub.outbox.announce("pull_request_review_comment", pull.repo, request.actor, payload | extra)


def _review_comment(request: Request) -> tuple[Pull, Review, ReviewComment]:
    for pull in request.repo.pulls.values():
        for review in pull.reviews:
            for comment in review.comments:
                if comment.id == int(request.args["id"]):
                    return pull, review, comment
    raise not_found()


@route("PATCH", f"{REPO}/pulls/comments/{{id}}", WRITE)
async def update_review_comment(request: Request) -> Json:
    (pull, review, comment), body = _review_comment(request), request.body.require("body", str)
    if comment.author is not request.actor:
        request.caller.require(request.repo, WRITE, "write")
    check_length("PullRequestReviewComment", body)
    before, comment.body = comment.body, body
    comment.edited_at, comment.editor = request.world.now(), request.actor
    shape = request.shapes.review_comment(pull, review, comment)
    _announce_comment(request, pull, shape, "edited", changes={"body": {"from": before}})
    return shape


@route("PUT", f"{PULL}/reviews/{{id}}", WRITE)
async def update_review(request: Request) -> Json:
    review, body = request.by_id(request.pull.reviews), request.body.require("body", str)
    if review.author is not request.actor:
        request.caller.require(request.repo, WRITE, "write")
    check_length("PullRequestReview", body)
    before, review.body = review.body, body
    review.edited_at, review.editor = request.world.now(), request.actor
    return _announce(request, review, "edited", changes={"body": {"from": before}})


@route("PUT", f"{PULL}/reviews/{{id}}/dismissals", WRITE, "write")
async def dismiss_review(request: Request) -> Json:
    review, message = request.by_id(request.pull.reviews), request.body.require("message", str)
    if review.state in ("COMMENTED", "DISMISSED"):
        raise _unprocessable(f"Can not dismiss a {review.state.lower()} pull request review")
    detail = {"review": review, "previousReviewState": review.state, "dismissalMessage": message}
    request.world.record(request.pull, "ReviewDismissedEvent", request.actor, **detail)
    review.state = "DISMISSED"
    return _announce(request, review, "dismissed")


@route("GET", f"{PULL}/requested_reviewers", READ)
async def list_requested(request: Request) -> Json:
    shape = request.shapes.listed_pull(request.pull)
    return {"users": shape["requested_reviewers"], "teams": shape["requested_teams"]}


def _named(request: Request) -> list[Account | Team | None]:
    world, fields = request.world, request.body
    teams = [world.team(request.repo.owner, slug) for slug in fields.each("team_reviewers", str)]
    return list(dict.fromkeys([*map(world.account, fields.each("reviewers", str)), *teams]))


def _announce_request(request: Request, reviewer: Account | Team, kind: str, action: str) -> None:
    request.world.record(request.pull, kind, request.actor, requestedReviewer=reviewer)
    if isinstance(reviewer, Team):
        request.hub.announce_pull(
            request.pull, action, request.actor, requested_team=request.shapes.team(reviewer)
        )
    else:
        request.hub.announce_pull(
            request.pull, action, request.actor, requested_reviewer=request.shapes.user(reviewer)
        )


@route("POST", f"{PULL}/requested_reviewers", WRITE, "triage", 201)
async def request_reviewers(request: Request) -> Json:
    """Request reviews. One invalid reviewer fails the whole request."""
    pull, repo, named = request.pull, request.repo, _named(request)
    if pull.author in named:
        raise Refusal(422, "Review cannot be requested from pull request author.")
    for each in named:
        if not (
            isinstance(each, Team)
            or each is repo.owner
            or each in repo.roles
            or request.world.is_member(repo.owner, each)
        ):
            raise Refusal(422, f"Reviews may only be requested from collaborators of {repo.full_name}.")
    new = [each for each in named if each and each not in pull.requested]
    if len(pull.requested + new) > MAX_REQUESTED:
        raise Refusal(422, f"Reviews may be requested from at most {MAX_REQUESTED} reviewers.")
    for reviewer in new:
        pull.requested.append(reviewer)
        _announce_request(request, reviewer, "ReviewRequestedEvent", "review_requested")
    return request.shapes.listed_pull(pull)


@route("DELETE", f"{PULL}/requested_reviewers", WRITE, "triage")
async def remove_reviewers(request: Request) -> Json:
    pull = request.pull
    request.body.require("reviewers", list)
    for reviewer in _named(request):
        if reviewer and reviewer in pull.requested:
            pull.requested.remove(reviewer)
            _announce_request(request, reviewer, "ReviewRequestRemovedEvent", "review_request_removed")
    return request.shapes.listed_pull(pull)
