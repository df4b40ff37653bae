"""Starts `emulate`, a GitHub emulator that others wrote, on loopback. It has no GraphQL or git."""

import asyncio
import base64
import contextlib
import json
from dataclasses import dataclass

import aiohttp

from tests.support.network import free_port
from tests.support.programs import program, tool_file

APP_ID, INSTALLATION_ID = 4242, 77
SLUG, OWNER, NAME, USER = "pullwright", "acme", "library", "maintainer"
PERMISSIONS = dict.fromkeys(("checks", "contents", "issues", "pull_requests", "statuses"), "write")

# The package's command line crashes on Node 20. This ends when its input closes, so it cannot be orphaned.
_SCRIPT = """
const { createEmulator } = await import(process.argv[1]);
const emulator = await createEmulator(JSON.parse(process.argv[2]));
console.log(JSON.stringify(emulator.generatedSecrets[0].value));
process.stdin.on("end", () => process.exit()).resume();
"""


@dataclass(frozen=True)
class Emulator:
    """An App installed on `repo`, where the holder of `user_token` has opened pull request `number`."""

    url: str
    private_key: str
    number: int
    head: str
    app_id: int = APP_ID
    slug: str = SLUG
    installation_id: int = INSTALLATION_ID
    repo: str = f"{OWNER}/{NAME}"
    user: str = USER
    user_token: str = "maintainer-token"
    webhook_secret: str = "emulator-secret"


def _seed(webhook_url):
    app = {
        "app_id": APP_ID,
        "slug": SLUG,
        "name": SLUG,
        "permissions": PERMISSIONS | {"metadata": "read"},
        "events": ["pull_request", "pull_request_review", "issue_comment", "check_run"],
        "webhook_secret": Emulator.webhook_secret,
        "installations": [
            {"installation_id": INSTALLATION_ID, "account": OWNER, "repository_selection": "all"}
        ],
    }
    return {
        "tokens": {Emulator.user_token: {"login": USER, "scopes": ["repo"]}},
        "github": {
            "users": [{"login": USER}],
            "orgs": [{"login": OWNER, "members": [{"login": USER, "role": "admin"}]}],
            "repos": [{"owner": OWNER, "name": NAME, "auto_init": True}],
            "apps": [app | ({"webhook_url": webhook_url} if webhook_url else {})],
        },
    }


async def _open_pull(url):
    headers = {"Authorization": f"Bearer {Emulator.user_token}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:

        async def call(method, path, body=None):
            async with session.request(method, f"{url}/repos/{Emulator.repo}/{path}", json=body) as reply:
                return await reply.json()

        main = await call("GET", "git/ref/heads/main")
        await call("POST", "git/refs", {"ref": "refs/heads/change", "sha": main["object"]["sha"]})
        content = base64.b64encode(b"answer = 42\n").decode()
        await call("PUT", "contents/answer.py", {"message": "Answer", "content": content, "branch": "change"})
        return await call("POST", "pulls", {"title": "Answer", "head": "change", "base": "main"})


@contextlib.asynccontextmanager
async def emulator(webhook_url=None):
    """`async with emulator() as github`; skips the test if it is not installed."""
    node, module = program("node"), tool_file("emulate/node_modules/emulate/dist/api.js")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = {
        "service": "github",
        "hostname": "127.0.0.1",
        "port": port,
        "baseUrl": url,
        "seed": _seed(webhook_url),
    }
    process = await asyncio.create_subprocess_exec(
        *(node, "--input-type=module", "--eval", _SCRIPT, module.as_uri(), json.dumps(options)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 60)
        assert line, "the emulator did not start; its error is on standard error"
        pull = await _open_pull(url)
        yield Emulator(url, json.loads(line), pull["number"], pull["head"]["sha"])
    finally:
        process.stdin.close()
        await process.wait()
