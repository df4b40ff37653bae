"""Repositories, pull requests, timelines and boards as GraphQL nodes."""

import functools
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from bot.demo.github import lifecycle, merging
from bot.demo.github.errors import Json
from bot.demo.github.graph.commits import CommitNodes, node
from bot.demo.github.graph.connections import Failure, connection
from bot.demo.github.objects import Commit, FileChange
from bot.demo.github.records import (
    Account,
    Comment,
    Event,
    Label,
    Project,
    ProjectItem,
    Pull,
    Repo,
    Review,
    ReviewComment,
    Team,
)
from bot.demo.github.shapes import REACTIONS
from bot.demo.github.world import iso

CONTENTS = dict(
    zip(
        ("THUMBS_UP", "THUMBS_DOWN", "LAUGH", "CONFUSED", "HEART", "HOORAY", "ROCKET", "EYES"),
        REACTIONS,
        strict=True,
    )
)
Item = Comment | Review | Event
# For each kind of text: its GraphQL type, the prefix of its id, and the anchor of its address.
TEXTS: dict[type, tuple[str, str, str]] = {
    Comment: ("IssueComment", "IC", "issuecomment-"),
    Review: ("PullRequestReview", "PRR", "pullrequestreview-"),
    ReviewComment: ("PullRequestReviewComment", "PRRC", "discussion_r"),
}


def _state(pull: Pull) -> str:
    return "OPEN" if pull.open else "MERGED" if pull.merge_commit else "CLOSED"


def _kind(item: Item) -> str:
    if isinstance(item, Event):
        return item.kind
    return TEXTS[type(item)][0]


@functools.cache
def _item_type(kind: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind).upper()


def _in_order(items: list[Item]) -> Callable[[Item], list[int]]:
    """Return paging keys that survive deletions, and keep this order even if a test made up large ids."""
    highest = dict(zip(items, accumulate((item.id for item in items), max), strict=True))
    return lambda item: [highest[item], int(item.id < highest[item]), item.id]


def _label(label: Label) -> Json:
    return node("Label", "LA", label.id) | {
        "name": label.name,
        "color": label.color,
        "description": label.description,
    }


def _file(file: FileChange) -> Json:
    change = "DELETED" if file.status == "removed" else file.status.upper()
    return {"path": file.path, "additions": file.additions, "deletions": file.deletions, "changeType": change}


class Nodes(CommitNodes):
    def owner(self, account: Account) -> Json | None:
        shape = self.actor(account)
        if not shape or account.type != "Organization":
            return shape

        def project(number: int) -> Json:
            for each in self.world.projects:
                if (each.org, each.number) == (account, number):
                    return self.project(each)
            raise Failure("NOT_FOUND", f"Could not resolve to a ProjectV2 with the number {number}.")

        return shape | {
            "projectV2": project,
            "team": lambda slug: self._reviewer(self.world.team(account, slug)),
        }

    def _reviewer(self, who: Account | Team | None) -> Json | None:
        if not isinstance(who, Team):
            return self.actor(who)
        self.caller.require_in_org(self.world, who.org, "members=read")
        return node("Team", "T", who.id) | {
            "name": who.slug,
            "slug": who.slug,
            "combinedSlug": f"{who.org.login}/{who.slug}",
            "members": lambda **page: connection(who.members, self.actor, page),
        }

    def repo(self, repo: Repo) -> Json:
        def pull(number: int) -> Json:
            if number not in repo.pulls:
                raise Failure("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
            return self.pull(repo.pulls[number])

        def pulls(**page: Any) -> Json:
            order = page.get("orderBy", {"field": "CREATED_AT", "direction": "ASC"})
            sign, by_update = -1 if order["direction"] == "DESC" else 1, order["field"] == "UPDATED_AT"
            chosen = [
                each
                for each in repo.pulls.values()
                if _state(each) in (page.get("states") or [_state(each)])
                and page.get("headRefName", each.head_ref) == each.head_ref
                and page.get("baseRefName", each.base_ref) == each.base_ref
            ]
            return connection(
                chosen, self.pull, page, lambda each: [sign * by_update * each.updated_at, sign * each.id]
            )

        def collaborators(login: str = "", **page: Any) -> Json:
            hidden = self.hub.faults.hides_collaborators and not self.caller.scripted
            if hidden or not (self.caller.account and self.caller.has_role(repo, "write")):
                raise Failure("FORBIDDEN", "You do not have permission to view repository collaborators.")
            people = [one for one in repo.roles if login.lower() in ("", one.login.lower())]
            listed = connection(people, self.user, page)
            roles = {one.id: repo.role(one).upper() for one in people}
            edges = [edge | {"permission": roles[edge["node"]["databaseId"]]} for edge in listed["edges"]()]
            return listed | {"edges": edges}

        return node("Repository", "R", repo.id) | {
            "name": repo.name, "nameWithOwner": repo.full_name, "url": repo.url, "isPrivate": repo.private,
            "isArchived": repo.archived, "isFork": bool(repo.parent), "isEmpty": not repo.refs,
            "owner": lambda: self.owner(repo.owner), "pullRequest": pull, "pullRequests": pulls,
            "collaborators": collaborators,
            "defaultBranchRef": lambda: self.ref(repo, repo.default_branch),
            "ref": lambda qualifiedName: self.ref(repo, qualifiedName),
            "object": lambda expression="", oid="": self.object(repo, oid or expression),
            "label": lambda name: (label := repo.label(name)) and _label(label),
            "labels": lambda **page: connection(repo.labels, _label, page, lambda label: [label.id]),
        }  # fmt: skip

    def pull(self, pull: Pull) -> Json:
        self.caller.require(pull.repo, "pull_requests=read")
        repo, source, change = pull.repo, pull.head_repo, pull.change
        visible = not source.deleted and self.caller.sees(source)
        # Past some size GitHub reports no changes at all, and no error.
        gave_up = not self.caller.scripted and self.hub.faults.gives_up_on_diff(len(change.files))
        counted = [] if gave_up else change.files

        async def mergeable() -> str:
            return {True: "MERGEABLE", False: "CONFLICTING", None: "UNKNOWN"}[
                await lifecycle.mergeable(self.hub, pull)
            ]

        async def merge_state() -> str:
            return (await lifecycle.merge_state(self.hub, pull, self.caller.actor)).upper()

        def commit(each: Commit) -> Json:
            return node("PullRequestCommit", "PURC", f"{pull.id}:{each.oid}") | {
                "commit": self.commit(repo, each)
            }

        def items(chosen: list[Item], page: Json) -> Json:
            return connection(chosen, lambda item: self.item(pull, item), page, _in_order(chosen))

        def timeline(itemTypes: list[str] | None = None, since: str = "", **page: Any) -> Json:
            recent = [item for item in pull.timeline if (iso(item.created_at) or "") >= since]
            return items(
                [item for item in recent if not itemTypes or _item_type(_kind(item)) in itemTypes], page
            )

        def reviews(states: list[str] | None = None, **page: Any) -> Json:
            return items([each for each in pull.reviews if not states or each.state in states], page)

        def comments(orderBy: Json | None = None, **page: Any) -> Json:
            if not orderBy:
                return items([*pull.comments], page)
            sign = -1 if orderBy["direction"] == "DESC" else 1
            return connection(
                pull.comments,
                lambda comment: self.item(pull, comment),
                page,
                lambda comment: [sign * (comment.edited_at or comment.created_at), sign * comment.id],
            )

        def files(**page: Any) -> Json | None:
            listed = change.files[: lifecycle.MAX_FILES]
            return None if gave_up else connection(listed, _file, page, total=len(change.files))

        def request(who: Account | Team) -> Json:
            return {"requestedReviewer": lambda: self._reviewer(who)}

        def cards(**page: Any) -> Json:
            held = [
                (project, item)
                for project in self.world.projects
                for item in project.items
                if item.pull is pull
            ]
            return connection(held, lambda pair: self.card(*pair), page)

        return node("PullRequest", "PR", pull.id) | {
            "number": pull.number, "url": f"{repo.url}/pull/{pull.number}", "title": pull.title,
            "body": pull.body or "", "state": _state(pull), "isDraft": pull.draft, "closed": not pull.open,
            "merged": bool(pull.merge_commit), "createdAt": iso(pull.created_at),
            "updatedAt": iso(pull.updated_at), "closedAt": iso(pull.closed_at),
            "mergedAt": iso(pull.closed_at) if pull.merge_commit else None,
            "lastEditedAt": iso(pull.edited_at), "editor": self.actor(pull.editor),
            "mergedBy": self.actor(pull.merged_by), "author": self.actor(pull.author),
            "authorAssociation": lambda: self.world.association(repo, pull.author),
            "repository": lambda: self.repo(repo), "isCrossRepository": source is not repo,
            "baseRefName": pull.base_ref, "baseRefOid": change.base,
            "baseRef": self.ref(repo, f"refs/heads/{pull.base_ref}"),
            "headRefName": pull.head_ref, "headRefOid": change.head,
            "headRef": self.ref(source, f"refs/heads/{pull.head_ref}") if visible else None,
            "headRepository": lambda: self.repo(source) if visible else None,
            "headRepositoryOwner": self.owner(source.owner),
            "isMergeQueueEnabled": lambda: "merge_queue" in pull.repo.rules_on(pull.base_ref),
            "isInMergeQueue": lambda: pull in merging.queue(pull),
            "mergeable": mergeable, "mergeStateStatus": merge_state,
            "mergeCommit": functools.partial(self.commit_at, repo, pull.merge_commit),
            "additions": sum(file.additions for file in counted),
            "deletions": sum(file.deletions for file in counted), "changedFiles": len(counted),
            "labels": lambda **page: connection(pull.labels, _label, page, lambda label: [label.id]),
            "assignees": lambda **page: connection(pull.assignees, self.actor, page),
            "reviewRequests": lambda **page: connection(pull.requested, request, page),
            "commits": lambda **page: connection(
                change.commits[: lifecycle.MAX_COMMITS], commit, page, total=len(change.commits)
            ),
            "files": files, "comments": comments,
            "reviews": reviews, "timelineItems": timeline, "projectItems": cards,
        }  # fmt: skip

    def item(self, pull: Pull, item: Item) -> Json:
        repo, created = pull.repo, iso(item.created_at)
        if isinstance(item, Event):
            details = {
                name: functools.partial(self._detail, pull, name, value)
                for name, value in item.detail.items()
            }
            return (
                node(item.kind, "EV", item.id)
                | {"actor": self.actor(item.actor), "createdAt": created}
                | details
            )
        mine = {each.content for each in item.reactions if each.user is self.caller.account}
        groups = [{"content": name, "viewerHasReacted": each in mine} for name, each in CONTENTS.items()]
        kind, prefix, anchor = TEXTS[type(item)]
        shape = node(kind, prefix, item.id) | {
            "author": self.actor(item.author), "editor": self.actor(item.editor), "body": item.body,
            "authorAssociation": lambda: self.world.association(repo, item.author),
            "url": f"{repo.url}/pull/{pull.number}#{anchor}{item.id}", "createdAt": created,
            "updatedAt": iso(item.edited_at) or created, "lastEditedAt": iso(item.edited_at),
            "reactionGroups": groups,
        }  # fmt: skip
        if isinstance(item, Review):
            shape |= {
                "state": item.state,
                "submittedAt": created,
                "commit": lambda: self.commit_at(repo, item.commit),
                "comments": lambda **page: connection(item.comments, lambda one: self.item(pull, one), page),
            }
        return shape

    def _detail(self, pull: Pull, name: str, value: Any) -> Any:
        if isinstance(value, Label):
            return _label(value)
        if isinstance(value, Review):
            return self.item(pull, value)
        if isinstance(value, Account | Team):
            return self._reviewer(value)
        return self.commit_at(pull.repo, value) if name.lower().endswith("commit") else value

    def project(self, project: Project) -> Json:
        self.caller.require_in_org(self.world, project.org, "organization_projects=read")

        def field(name: str) -> Json:
            if name.lower() != "status":
                raise Failure("NOT_FOUND", f"Could not resolve to a ProjectV2 field with the name {name}.")
            options = [{"id": key, "name": column} for key, column in project.columns.items()]
            return node("ProjectV2SingleSelectField", "PVTSSF", project.id) | {
                "name": "Status",
                "options": options,
            }

        return node("ProjectV2", "PVT", project.id) | {
            "number": project.number,
            "title": project.title,
            "field": field,
        }

    def card(self, project: Project, item: ProjectItem) -> Json:
        def value(name: str) -> Json | None:
            if name.lower() != "status" or item.column is None:
                return None
            option = next(key for key, column in project.columns.items() if column == item.column)
            return {
                "__typename": "ProjectV2ItemFieldSingleSelectValue",
                "name": item.column,
                "optionId": option,
            }

        return node("ProjectV2Item", "PVTI", item.id) | {
            "project": lambda: self.project(project),
            "fieldValueByName": value,
        }
