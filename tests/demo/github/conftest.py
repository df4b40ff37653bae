import time

import aiohttp
import jwt
import pytest
from aiohttp import web
from yarl import URL

from tests.support import schemas
from tests.support.direct_pushes import DirectGitHub
from tests.support.endpoints import answering


class Scene:
    """An organisation's repository with an App on it, a maintainer, an outsider, and a webhook listener."""

    API = "/repos/acme/library"

    def __init__(self):
        self.time = 1_800_000_000.5
        self.received = []
        # A test that sends what the schemas forbid turns this off.
        self.conforms = True

    async def set(self, github, session, webhook_url):
        self.github, self.session = github, session
        github.add_org("acme")
        self.maintainer, self.outsider = github.add_user("maintainer"), github.add_user("outsider")
        files = {"core.py": "one\n", "docs/guide.md": "".join(f"line {n}\n" for n in range(30))}
        self.repo = await github.add_repo("acme/library", files)
        github.set_role(self.repo, self.maintainer, "write")
        self.app = github.add_app("robot", webhook_url)
        self.installation = github.install(self.app, "acme")
        self.robot = github.as_app(self.app, "acme")

    async def listen(self, request):
        self.received.append((request.headers, await request.read()))
        return web.Response(status=202)

    async def propose(self, files=None, branch="change", **options):
        """Open a pull request from the outsider's fork; returns its number."""
        self.fork = await self.outsider.fork(self.repo)
        self.head = await self.outsider.push(self.fork, branch, files or {"core.py": "two\n"})
        return await self.outsider.open_pull(self.repo, self.fork, branch, "A change", **options)

    def jwt(self, key=None, **claims):
        now = int(time.time())
        claims = {"iss": str(self.app.id), "iat": now - 60, "exp": now + 540} | claims
        return jwt.encode(claims, key or self.app.private_key, "RS256")

    async def call(self, method, path, token=None, json=None, headers=None):
        """One plain request; the reply's JSON is its `data`."""
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        url = URL(self.github.api_url + path, encoded=True)
        async with self.session.request(
            method, url, json=json, headers=headers, allow_redirects=False
        ) as reply:
            body = await reply.read()
            reply.data = await reply.json() if reply.content_type == "application/json" else body
            return reply

    async def mint(self, **scope):
        path = f"/app/installations/{self.installation.id}/access_tokens"
        return (await self.call("POST", path, self.jwt(), scope)).data["token"]

    async def ask(self, fields, number=1):
        """Fields of a pull request, through GraphQL."""
        query = (
            f'{{repository(owner: "acme", name: "library") {{pullRequest(number: {number}) {{{fields}}}}}}}'
        )
        return (await self.robot.graphql(query))["repository"]["pullRequest"]

    def events(self, event, action=None):
        sent = self.github.deliveries
        return [each.payload for each in sent if each.event == event and action in (None, each.action)]

    def actions(self, event="pull_request"):
        return [payload["action"] for payload in self.events(event)]


@pytest.fixture
def github_class():
    return DirectGitHub


@pytest.fixture
async def scene(request, tmp_path, github_class):
    """Afterwards, all that the test sent and received is held to GitHub's schemas."""
    scene = Scene()
    enterprise = getattr(request, "param", None) == "enterprise"
    async with (
        answering([web.post("/hook", scene.listen)]) as listener,
        github_class(tmp_path, lambda: scene.time, enterprise) as github,
        aiohttp.ClientSession() as session,
    ):
        await scene.set(github, session, f"{listener}/hook")
        yield scene
    if scene.conforms and schemas.available():
        schemas.assert_conforms(github)
