"""Accounts, git objects and checks as GraphQL nodes."""

from typing import Any

from bot.demo.github import hosting
from bot.demo.github.access import Caller, not_accessible
from bot.demo.github.errors import Json
from bot.demo.github.graph.connections import connection
from bot.demo.github.hub import Hub
from bot.demo.github.objects import Commit, Signature
from bot.demo.github.records import ACTIONS, Account, CheckRun, CheckSuite, Repo, Status
from bot.demo.github.rest.statuses import combined_state
from bot.demo.github.shapes import node_id
from bot.demo.github.world import iso

MAX_TEXT_BYTES = 512_000
_RUN_STATES = {None: "pending", "success": "success", "neutral": "success", "skipped": "success"}


def node(kind: str, prefix: str, key: int | str) -> Json:
    return {"__typename": kind, "id": node_id(prefix, key), "databaseId": key, "fullDatabaseId": str(key)}


def _git_object(kind: str, repo: Repo, oid: str) -> Json:
    return node(kind, kind[0], f"{repo.id}:{oid}") | {"oid": oid, "abbreviatedOid": oid[:7]}


def _run_number(repo: Repo, suite: CheckSuite) -> int:
    suites = (each for on_commit in repo.suites.values() for each in on_commit)
    same = (each for each in suites if (each.app, each.workflow) == (suite.app, suite.workflow))
    return sum(each.id <= suite.id for each in same)


class CommitNodes:
    def __init__(self, hub: Hub, caller: Caller) -> None:
        self.hub = hub
        self.world = hub.world
        self.caller = caller

    def actor(self, account: Account | None) -> Json | None:
        if not account or account.deleted:
            return None
        login = account.login.removesuffix("[bot]")
        facts = {"login": login, "url": f"{self.world.url}/{login}", "createdAt": iso(account.created_at)}
        return node(account.type, "U", account.id) | facts

    def user(self, account: Account | None) -> Json | None:
        """Render an account where the schema allows only a User. A bot keeps its `[bot]` suffix."""
        shape = self.actor(account)
        return shape | {"__typename": "User", "login": account.login} if shape and account else None

    def ref(self, repo: Repo, name: str) -> Json | None:
        full = next(
            (each for each in (name, f"refs/heads/{name}", f"refs/tags/{name}") if each in repo.refs), None
        )
        if not full or repo.deleted:
            return None
        _, kind, short = full.split("/", 2)
        oid = repo.refs[full]
        return {"name": short, "prefix": f"refs/{kind}/", "target": lambda: self.object(repo, oid)}

    async def object(self, repo: Repo, expression: str) -> Json | None:
        revision, colon, path = expression.partition(":")
        oid = await hosting.resolve(repo, revision)
        if oid and not colon:
            return await self.commit_at(repo, oid)
        self.caller.require(repo, "contents=read")
        if colon and not oid:
            return None
        entry = (
            await repo.objects.entry(f"{oid}:{path}" if colon else revision)
            if colon or len(revision) == 40
            else None
        )
        if not entry or entry.type != "blob":
            return _git_object("Tree", repo, entry.oid) if entry and entry.type == "tree" else None
        binary = b"\0" in entry.data[:8000]
        return _git_object("Blob", repo, entry.oid) | {
            "byteSize": len(entry.data),
            "isBinary": binary,
            "isTruncated": not binary and len(entry.data) > MAX_TEXT_BYTES,
            "text": None if binary else entry.data[:MAX_TEXT_BYTES].decode(errors="replace"),
        }

    async def commit_at(self, repo: Repo, oid: str | None) -> Json | None:
        return self.commit(repo, await repo.objects.commit(oid)) if oid else None

    def commit(self, repo: Repo, commit: Commit) -> Json:
        def suites(filterBy: Json | None = None, **page: Any) -> Json:
            app = (filterBy or {}).get("appId")
            chosen = [suite for suite in self._suites(repo, commit) if app in (None, suite.app.id)]
            return connection(chosen, lambda suite: self.suite(repo, suite), page)

        return _git_object("Commit", repo, commit.oid) | {
            "message": commit.message,
            "messageHeadline": commit.message.partition("\n")[0],
            "authoredDate": iso(commit.author.time),
            "committedDate": iso(commit.committer.time),
            "tree": _git_object("Tree", repo, commit.tree),
            "parents": lambda **page: connection(commit.parents, lambda oid: self.commit_at(repo, oid), page),
            "author": lambda: self._git_actor(commit.author),
            "committer": lambda: self._git_actor(commit.committer),
            "authors": lambda **page: connection(commit.authors, self._git_actor, page),
            "checkSuites": suites,
            "status": lambda: self._status(repo, commit),
            "statusCheckRollup": lambda: self._rollup(repo, commit),
        }

    def _git_actor(self, who: Signature) -> Json:
        return {
            "name": who.name,
            "email": who.email,
            "user": self.user(self.world.account_by_email(who.email)),
        }

    def _suites(self, repo: Repo, commit: Commit) -> list[CheckSuite]:
        self.caller.require(repo, "checks=read")
        return repo.suites.get(commit.oid, [])

    def _statuses(self, repo: Repo, commit: Commit) -> list[Status]:
        self.caller.require(repo, "statuses=read")
        return repo.latest_statuses(commit.oid)

    def suite(self, repo: Repo, suite: CheckSuite) -> Json:
        def runs(filterBy: Json | None = None, **page: Any) -> Json:
            wanted = filterBy or {}
            chosen = [
                run
                for run in (suite.runs if wanted.get("checkType") == "ALL" else suite.latest)
                if wanted.get("checkName") in (None, run.name) and wanted.get("appId") in (None, suite.app.id)
            ]
            return connection(chosen, lambda run: self.run(repo, suite, run), page, lambda run: [run.id])

        def app() -> Json:
            if suite.app.slug in self.hub.faults.hidden_apps and not self.caller.scripted:
                raise not_accessible("metadata=read")
            return node("App", "A", suite.app.id) | {"slug": suite.app.slug, "name": suite.app.slug}

        def workflow_run() -> Json | None:
            if suite.app.slug != ACTIONS:
                return None
            self.caller.require(repo, "actions=read")
            workflow = node("Workflow", "W", f"{repo.id}:{suite.workflow}")
            facts = {"runNumber": _run_number(repo, suite), "event": suite.event, "workflow": workflow}
            return node("WorkflowRun", "WFR", suite.id) | facts

        return node("CheckSuite", "CS", suite.id) | {
            "app": app,
            "workflowRun": workflow_run,
            "status": suite.status.upper(),
            "conclusion": suite.conclusion and suite.conclusion.upper(),
            "checkRuns": runs,
        }

    def run(self, repo: Repo, suite: CheckSuite, run: CheckRun) -> Json:
        return node("CheckRun", "CR", run.id) | {
            "name": run.name, "status": run.status.upper(), "externalId": run.external_id,
            "conclusion": run.conclusion and run.conclusion.upper(), "title": run.title,
            "summary": run.summary, "text": run.text, "url": f"{repo.url}/runs/{run.id}",
            "detailsUrl": run.details_url or f"{self.world.url}/apps/{suite.app.slug}",
            "startedAt": run.started_at, "completedAt": run.completed_at,
            "checkSuite": lambda: self.suite(repo, suite),
        }  # fmt: skip

    def _context(self, status: Status) -> Json:
        return node("StatusContext", "SC", status.id) | {
            "context": status.context, "state": status.state.upper(), "description": status.description,
            "targetUrl": status.target_url, "createdAt": iso(status.created_at),
            "creator": self.actor(status.creator),
        }  # fmt: skip

    def _status(self, repo: Repo, commit: Commit) -> Json | None:
        statuses = self._statuses(repo, commit)
        state = combined_state({status.state for status in statuses}).upper()
        return (
            {"state": state, "contexts": [self._context(status) for status in statuses]} if statuses else None
        )

    def _rollup(self, repo: Repo, commit: Commit) -> Json | None:
        statuses = self._statuses(repo, commit)
        runs = [(suite, run) for suite in self._suites(repo, commit) for run in suite.latest]
        contexts = [self.run(repo, *pair) for pair in runs] + [self._context(status) for status in statuses]
        if not contexts:
            return None
        states = {status.state for status in statuses} | {
            _RUN_STATES.get(run.conclusion, "failure") for _, run in runs
        }
        return {
            "state": combined_state(states).upper(),
            "contexts": lambda **page: connection(contexts, dict, page, lambda each: [each["databaseId"]]),
        }
