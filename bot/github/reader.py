"""Reads one repository's pull requests, files and checks, and people's rights in it."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from bot.github import checks, collaborators, parsing, queries, timelines
from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import GitHubError, OverLimit, RateLimited, Refused, Unavailable
from bot.github.paging import PAGE, Json, PageSize, next_cursor, nodes, whole_nodes
from bot.github.timelines import TimelineReader, TimelineStore, TooMuchText, Trim
from bot.model.people import Account, Role
from bot.model.pulls import ChangedFile, Commit, Event, ListedPull, Pull, Repo, ReportedCheck
from bot.model.timelines import TimelineCopy

MAX_LISTED_FILES = 3000
MAX_CHECKS = 10_000
MAX_BLOB_BYTES = 3 * 1024 * 1024
_FEW = 30


class PullOverLimit(OverLimit):
    """A pull request is over one of our limits. `pull` has at least what the first query showed of it."""

    def __init__(self, reason: str, repo: Repo, pull: Pull) -> None:
        super().__init__(reason)
        self.repo = repo
        self.pull = pull


def _by_id(ids: Sequence[str], data: Json) -> Json:
    """Map each id to its answer from `nodes(ids: ...)`."""
    answers = nodes(data, "the comments and reviews") if ids else []
    if len(answers) != len(ids):
        raise Unavailable("GitHub left out a comment or a review")
    return dict(zip(ids, answers, strict=True))


def _gave_up_on_diff(error: GitHubError) -> bool:
    """Tell whether GitHub gave up on a diff: it says so with a 422, or a 500 that mentions "this diff"."""
    return (isinstance(error, Refused) and error.status == 422) or "this diff" in str(error)


class Reader:
    def __init__(
        self,
        client: Client,
        name: str,
        own_app: int,
        trim: Trim = lambda event: event,
        copies: TimelineStore | None = None,
    ) -> None:
        """Set up a reader for one repository. With no `copies`, a long timeline is read whole each time."""
        self._client = client
        self._name = name
        self._own_app = own_app
        self._trim = trim
        self._copies = copies
        self._page_size = PageSize()
        self._people: Sequence[Account] = ()
        self._roles: dict[int, Role] = {}

    def include_roles(self, people: Sequence[Account]) -> None:
        """Read these people's roles together with each pull request. `role` then needs no call for them."""
        self._people = [one for one in people if not one.is_app][: collaborators.MAX_ACCOUNTS]

    async def _ask(self, text: str, **variables: object) -> Json:
        data = await self._client.query(text, **repo_parts(self._name), **variables)
        # What does not exist comes with an error, which has raised Gone.
        if not (data and data.get("repository")):
            raise Unavailable(f"GitHub left out the repository {self._name}")
        return dict(data)

    async def _query_with_ids(self, text: str, ids: Sequence[str], **variables: object) -> tuple[Json, Json]:
        """Run a query that also asks for entries by id.

        Return the repository's part of the reply and, by id, as many of the entries as fit on a page.
        """

        async def ask(size: int) -> tuple[Json, Json]:
            sized = {"size": size, "few": min(size, _FEW), "ids": list(ids[:size])}
            used = {name: value for name, value in sized.items() if f"${name}" in text}
            data = await self._ask(text, **used, **variables)
            return data["repository"], _by_id(ids[:size], data)

        return await self._page_size.fit(ask)

    async def _query(self, text: str, **variables: object) -> Json:
        return (await self._query_with_ids(text, (), **variables))[0]

    def _pull_in(self, data: Json, number: int) -> Json:
        if not (pull := data.get("pullRequest")):
            raise Unavailable(f"GitHub left out the pull request {self._name}#{number}")
        return dict(pull)

    async def _query_pull(self, number: int, text: str, **variables: object) -> Json:
        return self._pull_in(await self._query(text, number=number, **variables), number)

    async def _query_nodes(self, ids: Sequence[str]) -> Json:
        return (await self._query_with_ids(queries.ENTRIES_BY_ID, ids))[1]

    def _repo(self, data: Json) -> Repo:
        """Parse the repository, and use the name in the reply for later calls.

        GraphQL follows a rename, whereas REST only redirects.
        """
        repo = parsing.repo(data)
        self._name = repo.name
        return repo

    async def repo(self) -> Repo:
        return self._repo(await self._query(queries.REPO))

    async def branch(self, name: str) -> tuple[Repo, str | None]:
        """Return the repository, and the tip of this branch if there is one."""
        data = await self._query(queries.BRANCH, ref=f"refs/heads/{name}")
        return self._repo(data), data["ref"] and data["ref"]["target"]["oid"]

    async def open_pulls(self) -> tuple[Repo, dict[int, ListedPull]]:
        """Return the repository, and its open pull requests by number."""
        pulls, after = {}, None
        while True:
            data = await self._query(queries.OPEN_PULLS, after=after)
            for node in nodes(data["pullRequests"], "the open pull requests"):
                updated_at = datetime.fromisoformat(node["updatedAt"])
                pulls[node["number"]] = ListedPull(updated_at, node["headRefOid"], parsing.conflicting(node))
            if not (after := next_cursor(data["pullRequests"])):
                return self._repo(data), pulls

    async def _commits(self, pull: Json) -> tuple[Commit, ...] | None:
        page, found = pull["commits"], list[Json]()
        while (listed := whole_nodes(page)) is not None:
            found += listed
            if not (listed and len(found) < page["totalCount"] and (after := next_cursor(page))):
                return parsing.commits(found, pull["commits"]["totalCount"])
            more = await self._query_pull(pull["number"], queries.MORE_COMMITS, after=after)
            if more["headRefOid"] != pull["headRefOid"]:
                raise Unavailable("the head moved while the pull request was being read")
            page = more["commits"]
        return None

    async def _files(self, pull: Json) -> tuple[tuple[ChangedFile, ...] | None, int]:
        """Return the changed files and their count.

        The count is zero if GitHub counts none, or will never list them all.
        """
        listed, total = whole_nodes(pull["files"]) or [], pull["changedFiles"]
        # A count of zero proves nothing, and one of just the most that GitHub lists may be cut off.
        if not 0 < total < MAX_LISTED_FILES:
            return None, total
        if len(listed) == total and not any(node["changeType"] == "RENAMED" for node in listed):
            return tuple(
                ChangedFile(one["path"], one["additions"] + one["deletions"]) for one in listed
            ), total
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
        except GitHubError as error:
            return None, 0 if _gave_up_on_diff(error) else total
        paths = {file.path for file in files}
        whole = len(paths) == total and paths >= {node["path"] for node in listed}
        return (tuple(files), total) if whole else (None, 0)

    async def _own_suites(self, commit: str) -> set[str]:
        found = (await self._query(queries.SUITES_OF_APP, commit=commit, app=self._own_app))["object"]
        return {suite["id"] for suite in nodes(found and found["checkSuites"], "our check suites")}

    async def _checks_from(self, commit: str, page: Json | None) -> tuple[ReportedCheck, ...]:
        """Read all of a commit's checks, given `page`, the commit with the first page of them."""
        if page and not page["statusCheckRollup"]:
            return ()
        found: list[Json] = []
        while True:
            contexts = ((page or {}).get("statusCheckRollup") or {}).get("contexts") or {}
            found += nodes(contexts, "the checks")
            if max(contexts["totalCount"], len(found)) > MAX_CHECKS:
                raise OverLimit(f"the commit has more than {MAX_CHECKS:,} checks")
            if not (after := next_cursor(contexts)):
                break
            page = (await self._query(queries.CHECKS, commit=commit, after=after))["object"]
        # More are fine: a check may be added between two pages.
        if len(found) < contexts["totalCount"]:
            raise Unavailable("GitHub left out a part of the checks")
        own_suites = await self._own_suites(commit) if any(map(checks.may_be_ours, found)) else ()
        return tuple(checks.current(found, self._own_app, own_suites))

    async def checks(self, commit: str) -> tuple[ReportedCheck, ...]:
        """Read a commit's checks. There are none for a commit that does not exist, or no longer does."""
        page = (await self._query(queries.CHECKS, commit=commit))["object"]
        return await self._checks_from(commit, page) if page else ()

    async def _checks_of_head(self, pull: Json) -> tuple[ReportedCheck, ...]:
        head = pull["headRefOid"]
        last = (node["commit"] for node in whole_nodes(pull["tip"]) or ())
        page = next((commit for commit in last if commit and commit["oid"] == head), None)
        return await self._checks_from(
            head, page or (await self._query(queries.CHECKS, commit=head))["object"]
        )

    async def _timeline(
        self, pull: Json, copy: TimelineCopy, answers: Json, whole: bool
    ) -> tuple[Event, ...]:
        number = pull["number"]
        timelines.check_entry_limit((pull["timelineItems"] or {}).get("totalCount", 0))
        if copy.refusal:
            raise OverLimit(copy.refusal)
        reader = TimelineReader(partial(self._query_pull, number), self._query_nodes, self._trim)
        try:
            return await reader.read(pull, TimelineCopy() if whole else copy, answers)
        except TooMuchText as excess:
            if self._copies:
                await self._copies.refuse(number, str(excess))
            raise

    async def _with_lists(self, outline: Pull, pull: Json, timeline: tuple[Event, ...]) -> Pull:
        commits, reviews = await self._commits(pull), nodes(pull["reviews"], "the reviews")
        on_diff = await timelines.trimmed(parsing.review_comments(reviews), self._trim)
        timelines.check_text_limit(timelines.characters(on_diff))
        # GitHub can show a new head a moment before it lists that head's commits.
        stale = bool(commits) and outline.head not in {commit.id for commit in commits or ()}
        files, file_count = (None, outline.file_count) if stale else await self._files(pull)
        return replace(
            outline,
            files=files,
            file_count=file_count,
            commits=None if stale else commits,
            timeline=timeline,
            checks=await self._checks_of_head(pull),
            review_comments=tuple(on_diff),
            more_review_comments=parsing.has_more_review_comments(pull["reviews"]),
        )

    async def _pull(self, number: int, whole: bool) -> tuple[Repo, Pull]:
        copy = await self._copies.load(number) if self._copies else TimelineCopy()
        only_changes, logins = bool(copy.events) and not whole, collaborators.variables(self._people)
        data, answers = await self._query_with_ids(
            queries.pull(only_changes, logins), copy.suspects if only_changes else (), number=number, **logins
        )
        self._roles = collaborators.roles(data, self._people)
        repo, pull = self._repo(data), self._pull_in(data, number)
        if not repo.default_commit:
            raise Unavailable(f"GitHub left out the default branch of {repo.name}")
        outline = parsing.pull_outline(pull)
        try:
            timeline = await self._timeline(pull, copy, answers, whole)
            if self._copies:
                # Save it at once, so that a later failure does not mean reading the whole timeline again.
                await self._copies.save(number, timeline if len(timeline) > PAGE else ())
            return repo, await self._with_lists(outline, pull, timeline)
        except OverLimit as excess:
            raise PullOverLimit(str(excess), repo, outline) from None

    async def pull(self, number: int, whole: bool = False) -> tuple[Repo, Pull]:
        """Read a pull request and its repository.

        With `whole`, every entry of the timeline is read again, and nothing is taken from a stored copy.
        """
        repo, pull = await self._pull(number, whole)
        if whole and self._copies and len(pull.timeline) > PAGE:
            # That took many calls, and someone may have said something meanwhile.
            return await self._pull(number, whole=False)
        return repo, pull

    async def outer_comments(self, number: int) -> tuple[Event, ...]:
        """Read the first and the last comments, in one call however many there are."""
        pull = await self._query_pull(number, queries.OUTER_COMMENTS)
        return parsing.timeline([*nodes(pull["oldest"]), *nodes(pull["newest"])])

    async def _comments_of(self, review: Json) -> list[Event]:
        found = await timelines.trimmed(parsing.review_comments([review]), self._trim)
        while after := next_cursor(review["comments"]):
            more = await self._page_size.fit(
                lambda size: self._client.query(
                    queries.COMMENTS_OF_REVIEW, id=review["id"], size=size, after=after
                )
            )
            review["comments"] = (more["node"] or {}).get("comments")
            found += await timelines.trimmed(parsing.review_comments([review]), self._trim)
        return found

    async def review_comments(self, repo: Repo, pull: Pull) -> tuple[Event, ...]:
        """Read every comment on the diff. `pull` was just read, and has those of the newest reviews."""
        try:
            return await self._review_comments(pull.number)
        except OverLimit as excess:
            if self._copies:
                await self._copies.refuse(pull.number, str(excess))
            raise PullOverLimit(str(excess), repo, pull) from None

    async def _review_comments(self, number: int) -> tuple[Event, ...]:
        found: list[Event] = []
        after, count = None, 0
        while True:
            page = (await self._query_pull(number, queries.REVIEWS, after=after))["reviews"]
            for review in (reviews := nodes(page, "the reviews")):
                found += await self._comments_of(review)
            timelines.check_text_limit(timelines.characters(found))
            if not (after := next_cursor(page)):
                return tuple(found)
            if (count := count + max(1, len(reviews))) >= timelines.MAX_ENTRIES:
                raise OverLimit(f"the pull request has more than {timelines.MAX_ENTRIES:,} reviews")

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
        """Read files named as `commit:path`.

        One that is too large comes back as blanks, just over the limit.
        """
        found, waiting = dict[str, bytes | None](), list(expressions)

        async def ask(size: int) -> dict[str, Json | None]:
            files = waiting[: 2 * size]
            commits = list(dict.fromkeys(one.partition(":")[0] for one in files))
            batch = {f"e{index}": one for index, one in enumerate([*files, *commits])}
            data = (await self._ask(queries.blobs(len(batch)), **batch))["repository"]
            answers = {expression: data[alias] for alias, expression in batch.items()}
            # Every file of a commit that GitHub does not have yet is null, as if there were no such file.
            if unknown := [commit for commit in commits if answers[commit] is None]:
                raise Unavailable(f"GitHub does not show the commit {unknown[0]}")
            return {expression: answers[expression] for expression in files}

        while waiting:
            for expression, blob in (await self._page_size.fit(ask)).items():
                found[expression] = await self._content(blob)
            waiting = [one for one in waiting if one not in found]
        return found

    async def label_names(self) -> tuple[str, ...]:
        listed = self._client.getiter("repos/{owner}/{repo}/labels?per_page=100", repo_parts(self._name))
        return tuple([label["name"] async for label in listed])

    async def role(self, account: Account) -> Role:
        if account.id in self._roles:
            return self._roles[account.id]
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
