"""GitHub's JSON turned into our values."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from bot.model.people import Account
from bot.model.pulls import CheckStatus, Commit, Event, EventKind, Identity, Repo, ReportedCheck

Json = dict[str, Any]

_KINDS: dict[str, EventKind] = {
    "IssueComment": "comment",
    "PullRequestReview": "review",
    "LabeledEvent": "labeled",
    "UnlabeledEvent": "unlabeled",
    "HeadRefForcePushedEvent": "force_pushed",
    "BaseRefChangedEvent": "base_changed",
    "AutomaticBaseChangeSucceededEvent": "base_changed",
    "ReviewRequestedEvent": "review_requested",
    "ReadyForReviewEvent": "ready",
    "ClosedEvent": "closed",
    "ReopenedEvent": "reopened",
}
_STATUSES: dict[str, CheckStatus] = {"COMPLETED": "completed", "IN_PROGRESS": "in_progress"}
_NOREPLY = re.compile(r"(\d{1,18})\+([\w-]+)(\[bot\])?@users\.noreply\.github\.com", re.ASCII | re.IGNORECASE)


def nodes(connection: Json | None) -> list[Json]:
    return [node for node in (connection or {}).get("nodes") or () if node]


def account(actor: Json | None) -> Account | None:
    """None for a deleted account. GraphQL leaves the `[bot]` off an App's login; everywhere else has it."""
    if not actor or not actor.get("databaseId"):
        return None
    is_app = actor.get("__typename") == "Bot" and not actor["login"].endswith("[bot]")
    return Account(actor["databaseId"], actor["login"] + ("[bot]" if is_app else ""))


def repo(data: Json) -> Repo:
    branch = data["defaultBranchRef"] or {"name": "", "target": {"oid": ""}}
    return Repo(
        data["databaseId"],
        data["nameWithOwner"],
        data["url"],
        data["isPrivate"],
        data["isArchived"],
        branch["name"],
        branch["target"]["oid"],
    )


def _identity(author: Json) -> Identity:
    email, linked = author["email"] or "", account(author["user"])
    # GraphQL links addresses to people only, so an App's commit has just its noreply address to go by.
    if linked is None and (match := _NOREPLY.fullmatch(email)) and match[3]:
        linked = Account(int(match[1]), match[2] + "[bot]")
    return Identity(author["name"] or "", email, linked)


def commits(listed: list[Json], total: int) -> tuple[Commit, ...] | None:
    """None unless every commit, and every author of each, is there."""
    found = [node["commit"] for node in listed]
    whole = all(0 < len(nodes(one["authors"])) == one["authors"]["totalCount"] for one in found)
    if len(found) != total or not whole:
        return None
    return tuple(Commit(one["oid"], tuple(map(_identity, nodes(one["authors"])))) for one in found)


def edited_at(written: Json) -> datetime | None:
    return datetime.fromisoformat(at) if (at := written.get("lastEditedAt")) else None


def review_comments(reviews: Iterable[Json]) -> tuple[Event, ...]:
    """The comments that these reviews left on the diff. Each is made when its review is submitted."""
    return tuple(
        Event(
            id=node["id"],
            kind="review_comment",
            at=datetime.fromisoformat(review["submittedAt"]),
            actor=account(node["author"]),
            text=node["body"],
            edited=bool(node["lastEditedAt"]),
            commit=(review["commit"] or {}).get("oid"),
            edited_at=edited_at(node),
            editor=account(node["editor"]),
        )
        for review in reviews
        if review["submittedAt"]
        for node in nodes(review["comments"])
    )


def has_more_review_comments(reviews: Json | None) -> bool:
    """Whether this page of reviews leaves out any review, or any comment of one."""
    listed = nodes(reviews)
    if not reviews or len(listed) < reviews["totalCount"]:
        return True
    return any(review["comments"]["pageInfo"]["hasNextPage"] for review in listed)


def timeline(listed: Iterable[Json]) -> tuple[Event, ...]:
    events = [
        Event(
            id=node["id"],
            kind=_KINDS[node["__typename"]],
            at=datetime.fromisoformat(at),
            actor=account(node.get("actor") or node.get("author")),
            text=node["label"]["name"] if "label" in node else node.get("body", ""),
            edited=bool(node.get("lastEditedAt")),
            verdict=node.get("state", "").lower(),
            commit=(node.get("commit") or node.get("afterCommit") or {}).get("oid"),
            comment_id=int(node.get("fullDatabaseId") or 0),
            edited_at=edited_at(node),
            editor=account(node.get("editor")),
        )
        for node in listed
        # A review that is still being written has no time yet.
        if (at := node.get("createdAt") or node.get("submittedAt"))
    ]
    return tuple(sorted(events, key=lambda event: event.at))


def _check(node: Json, own_app: int) -> ReportedCheck:
    if node["__typename"] == "StatusContext":
        creator = node["creator"] or {}
        slug = creator["login"].lower().removesuffix("[bot]") if creator.get("__typename") == "Bot" else ""
        if node["state"] in ("PENDING", "EXPECTED"):
            return ReportedCheck(node["context"], "in_progress", app=slug)
        return ReportedCheck(node["context"], "completed", node["state"].lower(), slug)
    app = node["checkSuite"]["app"] or {}
    return ReportedCheck(
        name=node["name"],
        status=_STATUSES.get(node["status"], "queued"),
        conclusion=node["conclusion"] and node["conclusion"].lower(),
        app=app.get("slug", "").lower(),
        ours=app.get("databaseId") == own_app,
        id=node["databaseId"],
        external_id=node["externalId"] or "",
    )


def checks(listed: Iterable[Json], own_app: int) -> tuple[ReportedCheck, ...]:
    """The newest report of each name in each suite; of ours, the newest for each pull request.

    All workflows are one App, with a suite each, so one's success must not hide another's failure.
    """
    newest: dict[tuple[str, str, str], ReportedCheck] = {}
    for node in sorted(listed, key=lambda node: node.get("databaseId") or 0):
        check = _check(node, own_app)
        suite = (
            check.external_id.partition(":")[0] if check.ours else node.get("checkSuite", {}).get("id", "")
        )
        newest[check.app, check.name, suite] = check
    last = {
        (check.app, check.name): check.id for check in sorted(newest.values(), key=lambda check: check.id)
    }
    return tuple(
        check
        for check in newest.values()
        # A workflow run that a later one cancelled says nothing.
        if check.ours or check.conclusion != "cancelled" or check.id == last[check.app, check.name]
    )
