"""A simulated user, who works through the API and with git over HTTP."""

import asyncio
import re
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from bot.demo.github.errors import Json, Refusal
from bot.demo.github.objects import OID, Signature, split_revision
from bot.demo.github.records import Account, Repo
from bot.demo.github.worktree import Files, commit_series
from bot.demo.github.world import World
from bot.git import GitError, Remote, Repository


class Person:
    """A user's client. A refused request raises Refusal, and a refused push raises GitError."""

    def __init__(self, world: World, session: aiohttp.ClientSession, account: Account, token: str) -> None:
        self._world = world
        self._session = session
        self._pushing = asyncio.Lock()
        self.account = account
        self.token = token

    def __repr__(self) -> str:
        return f"<Person {self.login}>"

    @property
    def login(self) -> str:
        return self.account.login

    @property
    def id(self) -> int:
        return self.account.id

    @property
    def email(self) -> str:
        return self.account.email

    @property
    def noreply(self) -> str:
        return self.account.noreply

    async def _send(self, method: str, url: str, json: Any = None) -> tuple[Any, str | None]:
        """The reply's JSON, and the address of the next page."""
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        async with self._session.request(method, URL(url), json=json, headers=headers) as reply:
            body: Any = await reply.json() if await reply.read() else None
            if reply.status >= 400:
                raise Refusal(reply.status, body["message"], body.get("errors"), dict(reply.headers))
            return body, str(reply.links["next"]["url"]) if "next" in reply.links else None

    async def request(self, method: str, path: str, json: Any = None) -> Any:
        """Call the REST API at `path`, and return the reply's JSON."""
        return (await self._send(method, self._world.api_url + path, json))[0]

    async def pages(self, path: str, key: str | None = None) -> list[Json]:
        """Every item of a list; `key` names the list where the reply is an object."""
        items: list[Json] = []
        url: str | None = f"{self._world.api_url}{path}{'&' if '?' in path else '?'}per_page=100"
        while url:
            body, url = await self._send("GET", url)
            items += body[key] if key else body
        return items

    async def graphql(self, query: str, **variables: Any) -> Any:
        url = self._world.api_url.removesuffix("/v3") + "/graphql"
        body, _ = await self._send("POST", url, {"query": query, "variables": variables})
        if "errors" in body:
            raise Refusal(200, body["errors"][0]["message"], body["errors"])
        return body["data"]

    async def _on(self, repo: Repo, method: str, path: str, json: Any = None) -> Any:
        return await self.request(method, f"/repos/{repo.full_name}/{path}", json)

    async def fork(self, repo: Repo) -> Repo:
        made = await self._on(repo, "POST", "forks", {})
        return next(each for each in self._world.repos if each.id == made["id"])

    async def push(
        self,
        repo: Repo,
        branch: str,
        files: Files | None = None,
        message: str = "Change files",
        start: str | None = None,
        force: bool = False,
        author: tuple[str, str] | None = None,
        merge: str | None = None,
    ) -> str:
        """Push one new commit on top of `start`, or else of the branch, or else of `main`.

        `start` and `merge` (a second parent) are a branch, `upstream/BRANCH` in a fork, `refs/pull/N/head`,
        or the full id of any commit of the repository, its parent or its forks; `~N` may follow.
        A file given as None is deleted.
        """
        return await self.push_many(repo, branch, [(message, files or {})], start, force, author, merge)

    async def push_many(
        self,
        repo: Repo,
        branch: str,
        commits: list[tuple[str, Files]],
        start: str | None = None,
        force: bool = False,
        author: tuple[str, str] | None = None,
        merge: str | None = None,
    ) -> str:
        """Like `push`, for several commits in one push, each a message and its files."""
        committer = Signature(self.login, self.email, self._world.now())
        writer = Signature(*author, committer.time) if author else committer

        def work() -> str:
            git = Repository.create(self._world.root / "clones" / f"{self.id}-{repo.id}.git")
            remote = Remote(repo.clone_url, self.token)
            if merge or not (start or "").startswith("upstream/"):
                heads = "+refs/heads/*:refs/heads/*"
                git.run("fetch", "--quiet", "--prune", "--no-auto-gc", remote.url, heads, remote=remote)
            tip = (
                self._find(git, repo, start)
                if start
                else git.resolve(branch) or git.resolve(repo.default_branch)
            )
            parents, tree = [tip] if tip else [], None
            if merge:
                parents.append(self._find(git, repo, merge))
                tree, conflicts = git.merge_tree(*parents)
                if unresolved := set(conflicts) - set(commits[0][1]):
                    raise GitError(f"merging {merge} conflicts in {sorted(unresolved)}; give those files")
            if commits:
                parents = [commit_series(git, "refs/work", parents, commits, writer, committer, tree)]
            head = parents[0]
            git.run("push", "--quiet", remote.url, f"{'+' * force}{head}:refs/heads/{branch}", remote=remote)
            return head

        async with self._pushing:
            return await asyncio.to_thread(work)

    def _find(self, git: Repository, repo: Repo, revision: str) -> str:
        name, steps = split_revision(revision)
        if not re.match(r"upstream/|refs/pull/", name) and (commit := git.resolve(revision)):
            return commit
        source = repo if OID.fullmatch(name) else repo.parent or repo
        git.fetch(Remote(source.clone_url, self.token), f"+{name.removeprefix('upstream/')}:refs/fetched")
        if commit := git.resolve(f"refs/fetched{steps}"):
            return commit
        raise GitError(f"{revision} names no commit")

    async def push_tag(self, repo: Repo, name: str, commit: str, message: str = "") -> None:
        """Create or move a tag on a commit, given by its id. With a message, the tag is annotated."""

        def work() -> None:
            git = Repository.create(self._world.root / "clones" / f"{self.id}-{repo.id}.git")
            remote, target = Remote(repo.clone_url, self.token), self._find(git, repo, commit)
            if message:
                tagger = f"{self.login} <{self.email}> {int(self._world.now())} +0000"
                text = f"object {target}\ntype commit\ntag {name}\ntagger {tagger}\n\n{message}\n"
                target = git.line("mktag", stdin=text.encode())
            git.run("push", "--quiet", remote.url, f"+{target}:refs/tags/{name}", remote=remote)

        async with self._pushing:
            await asyncio.to_thread(work)

    async def delete_branch(self, repo: Repo, branch: str) -> None:
        await self._on(repo, "DELETE", f"git/refs/heads/{quote(branch)}")

    async def open_pull(
        self,
        repo: Repo,
        head_repo: Repo,
        branch: str,
        title: str,
        body: str = "",
        base: str = "main",
        draft: bool = False,
    ) -> int:
        head = f"{head_repo.owner.login}:{branch}"
        fields = {"title": title, "body": body, "head": head, "base": base, "draft": draft}
        return int((await self._on(repo, "POST", "pulls", fields))["number"])

    async def edit_pull(self, repo: Repo, number: int, **fields: Any) -> None:
        await self._on(repo, "PATCH", f"pulls/{number}", fields)

    async def _mutate_pull(self, repo: Repo, number: int, mutation: str) -> None:
        query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        await self.graphql(query, id=(await self._on(repo, "GET", f"issues/{number}"))["node_id"])

    async def mark_ready(self, repo: Repo, number: int) -> None:
        await self._mutate_pull(repo, number, "markPullRequestReadyForReview")

    async def mark_draft(self, repo: Repo, number: int) -> None:
        await self._mutate_pull(repo, number, "convertPullRequestToDraft")

    async def merge(self, repo: Repo, number: int, method: str = "merge") -> str:
        return str((await self._on(repo, "PUT", f"pulls/{number}/merge", {"merge_method": method}))["sha"])

    async def comment(self, repo: Repo, number: int, body: str) -> int:
        return int((await self._on(repo, "POST", f"issues/{number}/comments", {"body": body}))["id"])

    async def edit_comment(self, repo: Repo, comment: int, body: str) -> None:
        await self._on(repo, "PATCH", f"issues/comments/{comment}", {"body": body})

    async def delete_comment(self, repo: Repo, comment: int) -> None:
        await self._on(repo, "DELETE", f"issues/comments/{comment}")

    async def label(self, repo: Repo, number: int, *names: str) -> None:
        await self._on(repo, "POST", f"issues/{number}/labels", {"labels": names})

    async def unlabel(self, repo: Repo, number: int, *names: str) -> None:
        for name in names:
            await self._on(repo, "DELETE", f"issues/{number}/labels/{quote(name, safe='')}")

    async def review(
        self, repo: Repo, number: int, event: str = "APPROVE", body: str = "", commit: str | None = None
    ) -> int:
        # GitHub requires a body for a request for changes and for a comment.
        fields = {"event": event, "body": body or ("" if event == "APPROVE" else "Please take another look.")}
        fields |= {"commit_id": commit} if commit else {}
        return int((await self._on(repo, "POST", f"pulls/{number}/reviews", fields))["id"])

    async def comment_on_diff(self, repo: Repo, number: int, path: str, *bodies: str) -> int:
        """Comment on the first line of a changed file. Returns the id of the review that this creates."""
        comments = [{"path": path, "line": 1, "body": body} for body in bodies]
        fields = {"event": "COMMENT", "comments": comments}
        return int((await self._on(repo, "POST", f"pulls/{number}/reviews", fields))["id"])

    async def edit_comment_on_diff(self, repo: Repo, comment: int, body: str) -> None:
        await self._on(repo, "PATCH", f"pulls/comments/{comment}", {"body": body})

    async def dismiss(self, repo: Repo, number: int, review: int, message: str = "Dismissed") -> None:
        await self._on(repo, "PUT", f"pulls/{number}/reviews/{review}/dismissals", {"message": message})

    async def request_review(self, repo: Repo, number: int, *reviewers: "Person | str") -> None:
        """Request reviews. Each reviewer is a Person, a login or `org/team`."""
        names = [each if isinstance(each, str) else each.login for each in reviewers]
        fields = {
            "reviewers": [name for name in names if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
        }
        await self._on(repo, "POST", f"pulls/{number}/requested_reviewers", fields)

    async def set_status(
        self, repo: Repo, sha: str, context: str, state: str = "success", description: str | None = None
    ) -> None:
        await self._on(
            repo, "POST", f"statuses/{sha}", {"context": context, "state": state, "description": description}
        )

    async def set_check(self, repo: Repo, sha: str, name: str, conclusion: str | None = "success") -> int:
        """As an App, add a check run; with no conclusion it is in progress."""
        outcome = {"conclusion": conclusion} if conclusion else {"status": "in_progress"}
        return int(
            (await self._on(repo, "POST", "check-runs", {"name": name, "head_sha": sha} | outcome))["id"]
        )

    async def rerun_check(self, repo: Repo, run: int) -> None:
        await self._on(repo, "POST", f"check-runs/{run}/rerequest")

    async def rerun_suite(self, repo: Repo, suite: int) -> None:
        await self._on(repo, "POST", f"check-suites/{suite}/rerequest")

    async def pull(self, repo: Repo, number: int) -> Json:
        return dict(await self._on(repo, "GET", f"pulls/{number}"))

    async def labels(self, repo: Repo, number: int) -> set[str]:
        return {
            label["name"] for label in await self.pages(f"/repos/{repo.full_name}/issues/{number}/labels")
        }

    async def comments(self, repo: Repo, number: int) -> list[Json]:
        return await self.pages(f"/repos/{repo.full_name}/issues/{number}/comments")

    async def reactions(self, repo: Repo, comment: int) -> list[str]:
        """The contents of a comment's reactions, such as `+1`, oldest first."""
        found = await self.pages(f"/repos/{repo.full_name}/issues/comments/{comment}/reactions")
        return [reaction["content"] for reaction in found]

    async def checks(self, repo: Repo, sha: str) -> dict[str, Json]:
        """Return the latest check run of each name."""
        runs = await self.pages(f"/repos/{repo.full_name}/commits/{sha}/check-runs", "check_runs")
        return {run["name"]: run for run in reversed(runs)}

    async def annotations(self, repo: Repo, run: int) -> list[Json]:
        return await self.pages(f"/repos/{repo.full_name}/check-runs/{run}/annotations")
