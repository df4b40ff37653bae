"""Turns GitHub's JSON into our values."""

import re
from collections.abc import Iterable
from datetime import datetime

from bot.github.paging import Json as Json
from bot.github.paging import all_nodes, nodes, whole_nodes
from bot.model.people import Account
from bot.model.pulls import Commit, Event, EventKind, Identity, Pull, Repo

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
_NEWCOMERS = ("FIRST_TIMER", "FIRST_TIME_CONTRIBUTOR", "NONE")
_NOREPLY = re.compile(r"(\d{1,18})\+([\w-]+)(\[bot\])?@users\.noreply\.github\.com", re.ASCII | re.IGNORECASE)


def account(actor: Json | None) -> Account | None:
    """Parse an account, or return None for a deleted one.

    GraphQL leaves the `[bot]` off an App's login, which has it everywhere else.
    """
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


def conflicting(pull: Json) -> bool | None:
    return {"CONFLICTING": True, "MERGEABLE": False}.get(pull["mergeable"])


def pull_outline(pull: Json) -> Pull:
    """Parse a pull request, without the lists that may take further calls to read."""
    author, owner = account(pull["author"]), pull["headRepositoryOwner"] or {"login": ""}
    # A team that the App may not see is null here, and is left out.
    asked = (node["requestedReviewer"] or {} for node in all_nodes(pull["reviewRequests"], "the reviewers"))
    return Pull(
        number=pull["number"],
        author=author,
        base=pull["baseRefName"],
        base_commit=pull["baseRef"]["target"]["oid"] if pull["baseRef"] else pull["baseRefOid"],
        base_is_gone=not pull["baseRef"],
        head=pull["headRefOid"],
        created_at=datetime.fromisoformat(pull["createdAt"]),
        updated_at=datetime.fromisoformat(pull["updatedAt"]),
        state=pull["state"].lower(),
        merge_commit=(pull.get("mergeCommit") or {}).get("oid", ""),
        merged_by=account(pull.get("mergedBy")),
        has_merge_queue=bool(pull.get("isMergeQueueEnabled")),
        in_merge_queue=bool(pull.get("isInMergeQueue")),
        node_id=pull["id"],
        url=pull["url"],
        title=pull["title"],
        body=pull["body"],
        draft=pull["isDraft"],
        head_branch=pull["headRefName"],
        head_owner=owner["login"],
        borrowed_head=pull["isCrossRepository"]
        and (author is None or owner["login"].lower() != author.login.lower()),
        labels=tuple(node["name"] for node in all_nodes(pull["labels"], "the labels")),
        assignees=tuple(node["login"] for node in all_nodes(pull["assignees"], "the assignees")),
        reviewers=tuple(name for one in asked if (name := one.get("login") or one.get("combinedSlug"))),
        file_count=pull["changedFiles"],
        files=None,
        commit_count=pull["commits"]["totalCount"] if pull["commits"] else 1,
        commits=None,
        body_edited_at=edited_at(pull),
        body_editor=account(pull["editor"]),
        conflicting=conflicting(pull),
        from_fork=pull["isCrossRepository"],
        newcomer=pull["authorAssociation"] in _NEWCOMERS,
    )


def _identity(author: Json) -> Identity:
    email, linked = author["email"] or "", account(author["user"])
    # GraphQL links addresses to people only, so an App's commit has just its noreply address to go by.
    if linked is None and (match := _NOREPLY.fullmatch(email)) and match[3]:
        linked = Account(int(match[1]), match[2] + "[bot]")
    return Identity(author["name"] or "", email, linked)


def commits(listed: list[Json], total: int) -> tuple[Commit, ...] | None:
    """Parse the commits. Return None unless every commit, and every author of each, is there."""
    found = [node["commit"] for node in listed]
    whole = all(
        one and 0 < len(whole_nodes(one["authors"]) or ()) == one["authors"]["totalCount"] for one in found
    )
    if len(found) != total or not whole:
        return None
    return tuple(Commit(one["oid"], tuple(map(_identity, nodes(one["authors"])))) for one in found)


def edited_at(written: Json) -> datetime | None:
    return datetime.fromisoformat(at) if (at := written.get("lastEditedAt")) else None


def review_comments(reviews: Iterable[Json]) -> tuple[Event, ...]:
    """Parse the comments that these reviews left on the diff.

    Each dates from when its review was submitted.
    """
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
        for node in nodes(review["comments"], "a review's comments")
    )


def has_more_review_comments(reviews: Json | None) -> bool:
    """Tell whether this page of reviews leaves out any review, or any comment of one."""
    listed = nodes(reviews, "the reviews")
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
