"""Reading one repository: pull requests, files, checks and people's rights."""

import base64
from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from bot.github import parsing, queries
from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import GitHubError, Gone, OverLimit, RateLimited, Unavailable
from bot.github.parsing import Json, nodes
from bot.model.people import Account, Role
from bot.model.pulls import ChangedFile, Event, Pull, Repo, ReportedCheck

MAX_LISTED_FILES = 3000
MAX_PAGES = 100
MAX_BLOB_BYTES = 3 * 1024 * 1024
_BLOBS_A_QUERY = 200


def _next_cursor(connection: Json) -> str | None:
    return str(connection["pageInfo"]["endCursor"]) if connection["pageInfo"]["hasNextPage"] else None


class Reader:
    def __init__(self, client: Client, name: str, own_app: int) -> None:
        self._client = client
        self._name = name
        self._own_app = own_app

    async def _query(self, text: str, **variables: object) -> Json:
        data = await self._client.query(text, **repo_parts(self._name), **variables)
        if not data["repository"]:
            raise Gone(f"there is no repository {self._name}")
        return dict(data["repository"])

    def _repo(self, data: Json) -> Repo:
        """GraphQL follows a rename and REST only redirects, so later calls use the name that it gives."""
        repo = parsing.repo(data)
        self._name = repo.name
        return repo

    async def repo(self) -> Repo:
        return self._repo(await self._query(queries.REPO))

    async def open_pulls(self) -> tuple[Repo, dict[int, tuple[datetime, str]]]:
        """When each open pull request was last updated, and its head."""
        pulls, after = {}, None
        while True:
            data = await self._query(queries.OPEN_PULLS, after=after)
            for node in nodes(data["pullRequests"]):
                pulls[node["number"]] = (datetime.fromisoformat(node["updatedAt"]), node["headRefOid"])
            if not (after := _next_cursor(data["pullRequests"])):
                return self._repo(data), pulls

    async def _all_nodes(self, pull: Json, name: str) -> list[Json]:
        page, found = pull[name], nodes(pull[name])
        for _ in range(MAX_PAGES):
            if not (after := _next_cursor(page)):
                return found
            more = (await self._query(queries.MORE[name], number=pull["number"], after=after))["pullRequest"]
            if more["headRefOid"] != pull["headRefOid"]:
                raise Unavailable("the head moved while the pull request was being read")
            page = more[name]
            found += nodes(page)
        raise OverLimit(f"the pull request has more than {MAX_PAGES * 100:,} {name}")

    async def _files(self, pull: Json) -> tuple[ChangedFile, ...] | None:
        listed, total = nodes(pull["files"]), pull["changedFiles"]
        if len(listed) == total and not any(node["changeType"] == "RENAMED" for node in listed):
            return tuple(ChangedFile(node["path"], node["additions"] + node["deletions"]) for node in listed)
        if total > MAX_LISTED_FILES:
            return None
        # Only REST gives a renamed file's old name.
        url = f"repos/{{owner}}/{{repo}}/pulls/{pull['number']}/files?per_page=100"
        try:
            files = [
                ChangedFile(
                    one["filename"], one["additions"] + one["deletions"], one.get("previous_filename")
                )
                async for one in self._client.getiter(url, repo_parts(self._name))
            ]
        except RateLimited:
            raise
        except GitHubError:
            return None
        paths = {file.path for file in files}
        return tuple(files) if len(paths) == total and paths >= {node["path"] for node in listed} else None

    async def checks(self, commit: str, first_page: Json | None = None) -> tuple[ReportedCheck, ...]:
        found: list[Json] = []
        page, after = first_page, None
        for _ in range(MAX_PAGES):
            page = page or (await self._query(queries.CHECKS, commit=commit, after=after))["object"]
            contexts = page and page["statusCheckRollup"] and page["statusCheckRollup"]["contexts"]
            found += nodes(contexts)
            if not contexts or not (after := _next_cursor(contexts)):
                return parsing.checks(found, self._own_app)
            page = None
        raise OverLimit(f"the commit has more than {MAX_PAGES * 100:,} checks")

    async def pull(self, number: int) -> tuple[Repo, Pull]:
        data = await self._query(queries.PULL, number=number)
        repo, pull = self._repo(data), data["pullRequest"]
        if not pull:
            raise Gone(f"{self._name} has no pull request {number}")
        head, author = pull["headRefOid"], parsing.account(pull["author"])
        owner = pull["headRepositoryOwner"] or {"login": ""}
        tip = next((node["commit"] for node in nodes(pull["tip"]) if node["commit"]["oid"] == head), None)
        reviewers = (node["requestedReviewer"] or {} for node in nodes(pull["reviewRequests"]))
        commit_count = pull["commits"]["totalCount"]
        commits = parsing.commits(await self._all_nodes(pull, "commits"), commit_count)
        # GitHub can show a new head a moment before it lists that head's commits.
        stale = commits is not None and commit_count > 0 and head not in {commit.id for commit in commits}
        return repo, Pull(
            number=number,
            author=author,
            base=pull["baseRefName"],
            base_commit=pull["baseRef"]["target"]["oid"] if pull["baseRef"] else pull["baseRefOid"],
            head=head,
            created_at=datetime.fromisoformat(pull["createdAt"]),
            updated_at=datetime.fromisoformat(pull["updatedAt"]),
            state=pull["state"].lower(),
            node_id=pull["id"],
            url=pull["url"],
            title=pull["title"],
            body=pull["body"],
            draft=pull["isDraft"],
            head_branch=pull["headRefName"],
            head_owner=owner["login"],
            borrowed_head=pull["isCrossRepository"]
            and (author is None or owner["login"].lower() != author.login.lower()),
            labels=tuple(node["name"] for node in nodes(pull["labels"])),
            assignees=tuple(node["login"] for node in nodes(pull["assignees"])),
            reviewers=tuple(
                name for one in reviewers if (name := one.get("login") or one.get("combinedSlug"))
            ),
            file_count=pull["changedFiles"],
            files=None if stale else await self._files(pull),
            commit_count=commit_count,
            commits=None if stale else commits,
            timeline=parsing.timeline(await self._all_nodes(pull, "timelineItems")),
            checks=await self.checks(head, tip),
            body_edited_at=parsing.edited_at(pull),
            body_editor=parsing.account(pull["editor"]),
            review_comments=parsing.review_comments(nodes(pull["reviews"])),
            more_review_comments=parsing.has_more_review_comments(pull["reviews"]),
        )

    async def review_comments(self, number: int) -> tuple[Event, ...]:
        """Every comment on the diff, where `pull` gives only those of the newest reviews."""
        found: list[Event] = []
        after = None
        for _ in range(MAX_PAGES):
            page = (await self._query(queries.REVIEWS, number=number, after=after))["pullRequest"]["reviews"]
            for review in nodes(page):
                found += parsing.review_comments([review])
                while rest := _next_cursor(review["comments"]):
                    more = await self._client.query(queries.COMMENTS_OF_REVIEW, id=review["id"], after=rest)
                    review["comments"] = more["node"]["comments"]
                    found += parsing.review_comments([review])
            if not (after := _next_cursor(page)):
                return tuple(found)
        raise GitHubError(f"the pull request has more than {MAX_PAGES * 100:,} reviews")

    async def _content(self, blob: Json | None) -> bytes | None:
        if not blob:
            return None
        if blob["byteSize"] > MAX_BLOB_BYTES:
            return b" " * (MAX_BLOB_BYTES + 1)
        content: bytes = (blob["text"] or "").encode(errors="replace")
        if blob["isTruncated"] or len(content) != blob["byteSize"]:
            url = "repos/{owner}/{repo}/git/blobs/{oid}"
            whole = await self._client.getitem(url, repo_parts(self._name) | {"oid": blob["oid"]})
            return base64.b64decode(whole["content"])
        return content

    async def blobs(self, expressions: Sequence[str]) -> dict[str, bytes | None]:
        """Files named as `commit:path`. One that is too large comes back as blanks, just over the limit."""
        found, waiting = {}, iter(expressions)
        while batch := {f"e{index}": one for index, one in enumerate(islice(waiting, _BLOBS_A_QUERY))}:
            data = await self._query(queries.blobs(len(batch)), **batch)
            for alias, expression in batch.items():
                found[expression] = await self._content(data[alias])
        return found

    async def label_names(self) -> tuple[str, ...]:
        listed = self._client.getiter("repos/{owner}/{repo}/labels?per_page=100", repo_parts(self._name))
        return tuple([label["name"] async for label in listed])

    async def role(self, account: Account) -> Role:
        url = "repos/{owner}/{repo}/collaborators/{login}/permission"
        found = await self._client.find(url, repo_parts(self._name) | {"login": account.login})
        # The login may have passed to someone else since the act.
        if not found or (found.get("user") or {}).get("id") != account.id:
            return Role.NONE
        # A custom role has a name of its own, and `permission` gives the role that it builds on.
        by_name = Role.__members__.get(str(found.get("role_name")).upper())
        return by_name or Role.__members__.get(found["permission"].upper(), Role.NONE)

    async def is_member(self, account: Account, team: str) -> bool:
        org, _, slug = team.partition("/")
        url = "orgs/{org}/teams/{slug}/memberships/{login}"
        found = await self._client.find(url, {"org": org, "slug": slug, "login": account.login})
        if not found or found["state"] != "active":
            return False
        # A membership does not carry the account's id, and a stored grant's login may be an old one.
        user = await self._client.find("users/{login}", {"login": account.login})
        return user is not None and user["id"] == account.id
