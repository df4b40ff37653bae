"""The server, and the set-up that GitHub offers only through its web pages."""

import asyncio
import contextlib
import functools
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from bot.demo.github import access_events, checks, hosting, merging, pushes
from bot.demo.github.access import Caller
from bot.demo.github.api import Api
from bot.demo.github.hub import Hub
from bot.demo.github.oauth import OAuth
from bot.demo.github.person import Person
from bot.demo.github.records import (
    ACTIONS,
    ROLES,
    Account,
    App,
    Installation,
    Project,
    Protection,
    Repo,
    Ruleset,
    Team,
)
from bot.demo.github.registration import Registration
from bot.demo.github.webhooks import EVENTS, Delivery
from bot.demo.github.worktree import Files
from bot.demo.github.world import World, iso

MAX_REQUEST_BYTES = 512 * 1024 * 1024
_APP_MAKERS = "app-makers"
PERMISSIONS = {"members": "read", "merge_queues": "write", "metadata": "read"} | dict.fromkeys(
    (
        "actions",
        "checks",
        "contents",
        "issues",
        "organization_projects",
        "pull_requests",
        "statuses",
        "workflows",
    ),
    "write",
)


@functools.cache
def _key_pair(ordinal: int) -> tuple[str, str]:
    """Return the nth App's keys. They are slow to generate, so all servers in a process share them."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return private.decode(), key.public_key().public_bytes(
        Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
    ).decode()


class LocalGitHub:
    """A simulated GitHub server, to use in `async with`.

    `clock` dates what happens. Credentials and rate limits use real time.
    """

    def __init__(
        self, root: Path, clock: Callable[[], float] = time.time, enterprise: bool = False, port: int = 0
    ) -> None:
        self._world = World(root.absolute(), clock, enterprise)
        self._hub = Hub(self._world)
        self._api = Api(self._hub)
        self._port = port
        self.faults = self._hub.faults
        self.calls = self._api.calls
        self.git_calls = self._api.git_calls
        self.deliveries = self._hub.outbox.deliveries

    async def __aenter__(self) -> Self:
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.add_routes(OAuth(self._hub).routes())
        application.add_routes(Registration(self._world, self.add_app, self.install).routes())
        application.router.add_route("*", "/{path:(?s:.*)}", self._api.handle)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=5)
        async with contextlib.AsyncExitStack() as stack:
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", self._port).start()
            self._world.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            self._session = await stack.enter_async_context(aiohttp.ClientSession())
            self._sender = asyncio.create_task(self._hub.outbox.run(self._session))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._sender.cancel()
        await asyncio.wait([self._sender])
        self.faults.clear()
        await self._stack.aclose()

    @property
    def url(self) -> str:
        return self._world.url

    @property
    def api_url(self) -> str:
        return self._world.api_url

    @property
    def graphql_url(self) -> str:
        return self.api_url.removesuffix("/v3") + "/graphql"

    async def drain(self) -> None:
        """Wait until every webhook that is not held has been sent and answered."""
        await self._hub.outbox.drain()

    def redeliver(self, delivery: Delivery) -> None:
        self._hub.outbox.redeliver(delivery)

    def _account(self, login: str) -> Account:
        account = self._world.account(login)
        if not account:
            raise ValueError(f"there is no account {login!r}; add it with add_user or add_org first")
        return account

    def _person(self, caller: Caller) -> Person:
        return Person(self._world, self._session, caller.actor, self._hub.credentials.issue(caller))

    def add_user(self, login: str) -> Person:
        return self._person(Caller(self._world.add_account(login, "User"), scripted=True))

    def add_org(self, login: str) -> Account:
        return self._world.add_account(login, "Organization")

    def add_team(self, name: str, members: Iterable[Person] = ()) -> Team:
        """Make `org/slug`, or replace its members. They belong to the organisation, but get no role."""
        login, _, slug = name.partition("/")
        team = self._world.team(self._account(login), slug)
        if not team:
            team = Team(self._world.new_id(), self._account(login), slug, [])
            self._world.teams.append(team)
        before, team.members = team.members, [person.account for person in members]
        access_events.announce_members(self._hub, team, before)
        return team

    def rename_user(self, person: Person, login: str) -> None:
        if self._world.account(login) not in (None, person.account):
            raise ValueError(f"the login {login!r} is taken")
        owned = [repo for repo in self._world.repos if repo.owner is person.account]
        self._world.former_names |= {repo.full_name.lower(): repo for repo in owned}
        person.account.login = login

    def delete_user(self, person: Person) -> None:
        world, account = self._world, person.account
        for repo in list(world.repos):
            if repo.owner is account:
                self.delete_repo(repo)
            repo.roles.pop(account, None)
            for pull in repo.pulls.values():
                pull.assignees = [each for each in pull.assignees if each is not account]
                pull.requested = [each for each in pull.requested if each is not account]
        for team in world.teams:
            team.members = [each for each in team.members if each is not account]
        account.deleted = True
        world.accounts.remove(account)

    async def add_repo(self, full_name: str, files: Files | None = None, private: bool = False) -> Repo:
        """Create a repository. With `files`, `main` has one commit of them; otherwise it is empty."""
        owner, _, name = full_name.partition("/")
        return await hosting.create(self._hub, self._account(owner), name, private, files or {}, None)

    def move_repo(self, repo: Repo, full_name: str) -> None:
        """Rename it, or transfer it to another owner. People keep their roles."""
        owner, _, name = full_name.partition("/")
        hosting.move(self._hub, repo, self._account(owner), name)

    def delete_repo(self, repo: Repo) -> None:
        hosting.delete(self._hub, repo)

    def set_role(self, repo: Repo, person: Person, role: str | None) -> None:
        before = repo.roles.get(person.account)
        if role is None:
            repo.roles.pop(person.account, None)
        elif role in ROLES[1:]:
            repo.roles[person.account] = role
        else:
            raise ValueError(f"{role!r} is not one of the roles {', '.join(ROLES[1:])}")
        access_events.announce_role(self._hub, repo, person.account, before)

    def protect(
        self,
        repo: Repo,
        branch: str,
        required_checks: Iterable[str] = (),
        bypass: Iterable[Person | App] = (),
        required_approvals: int = 0,
    ) -> None:
        """Protect a branch from force-pushes and deletion, and require checks and approvals.

        Accounts in `bypass` are exempt.
        """
        exempt = tuple(each.bot if isinstance(each, App) else each.account for each in bypass)
        repo.protections[branch] = Protection(tuple(required_checks), exempt, required_approvals)

    def stack(self, repo: Repo, numbers: Iterable[int]) -> None:
        """Make pull requests into one of GitHub's stacks, which the ordinary merge call refuses."""
        for number in numbers:
            repo.pulls[number].in_stack = True

    def add_ruleset(
        self, repo: Repo, name: str, branch: str, rules: Iterable[str], bypass: Iterable[Person | App] = ()
    ) -> Ruleset:
        """Add a ruleset, by GitHub's rule types. `branch` may be a pattern, or `~ALL`.

        Only `creation`, `update`, `deletion`, `pull_request` and `merge_queue` are enforced.
        """
        exempt = tuple(each.bot if isinstance(each, App) else each.account for each in bypass)
        repo.rulesets.append(Ruleset(self._world.new_id(), name, branch, tuple(rules), exempt))
        return repo.rulesets[-1]

    @property
    def apps(self) -> list[App]:
        return list(self._world.apps)

    async def delete_merged_branch(self, repo: Repo, number: int) -> None:
        """Press **Delete branch** on a merged pull request, which retargets those that are based on it."""
        pull = repo.pulls[number]
        async with pull.head_repo.lock:
            await pushes.delete_merged_branch(self._hub, pull, pull.merged_by or pull.author)

    async def enqueue(self, repo: Repo, number: int) -> str:
        """Put a pull request in the merge queue, whatever its checks say, and return the commit to test."""
        async with repo.lock:
            return await merging.enqueue(self._hub, repo.pulls[number], repo.pulls[number].author)

    async def finish_front_of_queue(self, repo: Repo, branch: str = "main") -> bool:
        """End the wait of the merge queue's first entry. It is merged if its required checks have passed."""
        async with repo.lock:
            return await merging.finish_front(self._hub, repo, branch)

    async def start_workflow(
        self, repo: Repo, commit: str, workflow: str = "ci.yml", event: str = "pull_request"
    ) -> Person:
        """Start a workflow run. Returns GitHub Actions as a Person, whose next checks join that run."""
        app = next((app for app in self._world.apps if app.slug == ACTIONS), None) or self.add_app(ACTIONS)
        checks.start_workflow(self._hub, repo, app, await repo.objects.commit(commit), workflow, event)
        return self.as_app(app, repo.owner.login)

    def press_button(self, repo: Repo, run: int, identifier: str, person: Person) -> None:
        """Press one of a completed check run's action buttons."""
        for suite in (suite for suites in repo.suites.values() for suite in suites):
            for each in suite.runs:
                if (
                    each.id == run
                    and each.conclusion
                    and identifier in [a["identifier"] for a in each.actions]
                ):
                    Caller(person.account).require(repo, "checks=write", "write")
                    checks.announce_run(
                        self._hub, repo, suite, each, "requested_action", person.account,
                        requested_action={"identifier": identifier},
                    )  # fmt: skip
                    return
        raise ValueError(f"check run {run} shows no button {identifier!r}")

    def add_project(self, org: str, title: str, columns: Iterable[str]) -> Project:
        world, owner = self._world, self._account(org)
        number = 1 + sum(project.org is owner for project in world.projects)
        options = {f"{world.new_id():08x}": name for name in columns}
        world.projects.append(Project(world.new_id(), number, owner, title, options))
        return world.projects[-1]

    def add_app(
        self,
        slug: str,
        webhook_url: str | None = None,
        permissions: Mapping[str, str] = PERMISSIONS,
        events: Iterable[str] = tuple(EVENTS),
    ) -> App:
        """Create a public App. Unless `owner` is set on it, the first account to install it owns it."""
        world = self._world
        bot = world.add_account(f"{slug}[bot]", "Bot")
        owner = world.account(_APP_MAKERS) or self.add_org(_APP_MAKERS)
        app = App(
            world.new_id(), slug, bot, owner, {"metadata": "read", **permissions}, list(events), webhook_url,
            secrets.token_hex(20), *_key_pair(len(world.apps)),
        )  # fmt: skip
        world.apps.append(app)
        self.ping(app)
        return app

    def ping(self, app: App) -> None:
        created = iso(app.bot.created_at)
        hook = {
            "type": "App", "id": app.id, "app_id": app.id, "name": "web", "active": True,
            "events": list(app.events), "created_at": created, "updated_at": created,
            "config": {"content_type": "json", "insecure_ssl": "0", "url": app.webhook_url or ""},
        }  # fmt: skip
        self._hub.outbox.send(app, "ping", {"zen": "Keep it local.", "hook_id": app.id, "hook": hook})

    def _installation(self, app: App, owner: str) -> Installation | None:
        account = self._account(owner)
        return next(
            (each for each in self._world.installations if (each.app, each.account) == (app, account)), None
        )

    def install(self, app: App, owner: str, repos: Iterable[Repo] | None = None) -> Installation:
        """Install an App on those repositories, or on all. A second call changes the choice."""
        world, chosen = self._world, None if repos is None else list(repos)
        installation = self._installation(app, owner)
        if not installation:
            if app.owner.login == _APP_MAKERS:
                app.owner = self._account(owner)
            if not app.public and app.owner is not self._account(owner):
                raise ValueError(f"{app.slug} is private, so only {app.owner.login} can install it")
            installation = Installation(
                world.new_id(), app, self._account(owner), chosen, dict(app.permissions), world.now()
            )
            world.installations.append(installation)
            self._announce(installation, "created")
            return installation
        before = self._covered(installation)
        installation.repos = chosen
        after = self._covered(installation)
        if added := [repo for repo in after if repo not in before]:
            hosting.announce_repositories(self._hub, installation, added, [])
        if removed := [repo for repo in before if repo not in after]:
            hosting.announce_repositories(self._hub, installation, [], removed)
        return installation

    def accept_permissions(self, installation: Installation, permissions: Mapping[str, str]) -> None:
        """Give an App and its installation more permissions. Earlier tokens keep their old ones."""
        installation.app.permissions.update(permissions)
        installation.permissions.update(permissions)
        self._announce(installation, "new_permissions_accepted")

    def uninstall(self, installation: Installation) -> None:
        self._world.installations.remove(installation)
        self._announce(installation, "deleted")

    def suspend(self, installation: Installation, suspended: bool = True) -> None:
        installation.suspended_at = self._world.now() if suspended else None
        self._announce(installation, "suspend" if suspended else "unsuspend")

    def spend_budget(
        self, installation: Installation, resource: str, left: int, reset_in: int = 3600
    ) -> None:
        """Spend the hourly `core` or `graphql` budget until only `left` requests remain."""
        self._api.spend(installation, resource, left, reset_in)

    def _covered(self, installation: Installation) -> list[Repo]:
        return [repo for repo in self._world.repos if installation.covers(repo)]

    def _announce(self, installation: Installation, action: str) -> None:
        shapes = self._hub.shapes
        payload = {
            "action": action,
            "installation": shapes.installation(installation),
            "repositories": [shapes.repo_name(repo) for repo in self._covered(installation)],
            "sender": shapes.user(installation.account),
        }
        self._hub.outbox.send(installation.app, "installation", payload)

    def as_app(self, app: App, owner: str) -> Person:
        """Act as an App on that owner's repositories, installing it there if need be."""
        installation = self._installation(app, owner) or self.install(app, owner)
        return self._person(Caller(app.bot, app, installation, installation.permissions, scripted=True))
