"""Setting the demo's scene: the local GitHub, an internal repository, and the real server as a process."""

import asyncio
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import aiohttp
import yaml

from bot.demo import sample
from bot.demo.crowd import POOL, Calendar, Crowd
from bot.demo.github import LocalGitHub, Person
from bot.demo.github.objects import Signature
from bot.demo.github.records import App, Repo
from bot.demo.github.worktree import commit_files
from bot.git import Repository

Value = TypeVar("Value")
PATIENCE_SECONDS = 180
_PULLWRIGHT = (sys.executable, "-m", "bot")


class DemoFailed(Exception):
    """The demo did not go as its story expects."""


@dataclass(frozen=True)
class Scene:
    folder: Path
    github: LocalGitHub
    repo: Repo
    internal: Repository
    outsider: Person
    maintainer: Person
    colleague: Person
    server: asyncio.subprocess.Process
    server_url: str
    sandboxed: bool
    crowd: Crowd

    async def until(self, what: str, condition: Callable[[], Awaitable[Value | None]]) -> Value:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := await condition()):
            if self.server.returncode is not None or time.monotonic() > deadline:
                tail = (self.folder / "server.log").read_text(errors="replace")[-3000:]
                raise DemoFailed(f"gave up waiting for {what}. The server's log ends:\n{tail}")
            await asyncio.sleep(0.1)
        return value


def commit_inside(internal: Repository, branch: str, files: Mapping[str, str], message: str) -> str:
    """Make a commit on top of the internal main branch, as someone who works there."""
    insider, tip = Signature("insider", "insider@acme.example", int(time.time())), internal.resolve("main")
    placed = {f"{sample.FOLDER}/{path}": text for path, text in files.items()}
    return commit_files(
        internal, f"refs/heads/{branch}", [tip] if tip else [], placed, message, insider, insider
    )


def sandbox_works() -> bool:
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return (
        bool(shutil.which("bwrap"))
        and subprocess.run(probe, capture_output=True, check=False).returncode == 0
    )


def _write_settings(folder: Path, repo: Repo, app: App, sandboxed: bool, admin: Person) -> None:
    pool = {
        "runner": "local",
        "accelerators": ["cpu", "v6e"],
        "repos": [repo.full_name],
        "sandbox": sandboxed,
        "chips": 16,
    }
    server = {
        "version": 1,
        "agreements": {"acme": {"version": "1", "text": "agreement.txt"}},
        "admins": [admin.id],
        "pools": {"this-machine": pool, "small-slices": POOL | {"sandbox": sandboxed}},
        "mirrors": {repo.full_name: "mirror.yaml"},
        # The story is played far faster than people act, and the local GitHub does not mind.
        "writes_a_minute": 1000,
        # The backlog's long job never ends in time, and Ctrl-C would wait for it.
        "drain_for": "1s",
    }
    mirror = {
        "version": 1,
        "public": {"url": repo.clone_url, "token": {"file": "maintainer.token"}},
        "internal": {"url": "internal.git", "path": sample.FOLDER},
        "internal_only": ["corp/**"],
        "public_only": [".github/**"],
        "export_pending": "refs/heads/public/*",
        "transforms": [{"strip": {"begin": "BEGIN-INTERNAL", "end": "END-INTERNAL"}}],
        "forbid": [r"corp\.example"],
        "poll_every": "1s",
    }
    (folder / "server.yaml").write_text(yaml.safe_dump(server, sort_keys=False))
    (folder / "mirror.yaml").write_text(yaml.safe_dump(mirror, sort_keys=False))
    (folder / "agreement.txt").write_text(sample.AGREEMENT)
    (folder / "app.pem").touch(0o600)
    (folder / "app.pem").write_text(app.private_key)


def _environment(folder: Path, github: LocalGitHub, app: App, url: str) -> dict[str, str]:
    """Make the server's environment without the caller's settings, so the demo cannot touch a real App."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PULLWRIGHT_")}
    return inherited | {
        "PULLWRIGHT_APP_ID": str(app.id),
        "PULLWRIGHT_PRIVATE_KEY_FILE": str(folder / "app.pem"),
        "PULLWRIGHT_WEBHOOK_SECRET": app.webhook_secret,
        "PULLWRIGHT_CLIENT_ID": app.client_id,
        "PULLWRIGHT_CLIENT_SECRET": app.client_secret,
        "PULLWRIGHT_GITHUB_API_URL": github.api_url,
        "PULLWRIGHT_PUBLIC_URL": url,
        "PULLWRIGHT_DATA_DIR": str(folder / "data"),
        "PULLWRIGHT_CONFIG": str(folder / "server.yaml"),
        "JAX_PLATFORMS": "cpu",
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
    }


async def _first_export(folder: Path, environment: Mapping[str, str]) -> None:
    command = (*_PULLWRIGHT, "mirror", "export", "mirror.yaml", "--init")
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise DemoFailed(f"the first export failed:\n{done.stderr}")


async def _is_ready(url: str) -> bool:
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"{url}/readyz") as reply:
            return reply.ok
    return False


@asynccontextmanager
async def set_scene(folder: Path, crowded: bool = False) -> AsyncIterator[Scene]:
    async with LocalGitHub(folder / "github", calendar := Calendar()) as github:
        github.add_org("acme")
        outsider, maintainer = github.add_user("outsider"), github.add_user("maintainer")
        repo = await github.add_repo("acme/tinyops")
        colleague = github.add_user("colleague")
        for person in (maintainer, colleague):
            github.set_role(repo, person, "write")
        operator = github.add_user("operator")
        crowd = Crowd({person.login: person for person in (outsider, maintainer, operator)})
        if crowded:
            await crowd.gather(github, calendar)
        app = github.add_app("pullwright")
        github.install(app, "acme")
        internal = Repository.create(folder / "internal.git")
        commit_inside(internal, "main", sample.INTERNAL_FILES, "Start tinyops")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        url, sandboxed = f"http://127.0.0.1:{port}", sandbox_works()
        environment = _environment(folder, github, app, url)
        app.callback_url = f"{url}/signin/callback"
        _write_settings(folder, repo, app, sandboxed, operator)
        (folder / "maintainer.token").write_text(maintainer.token)
        ours = (
            f"export {name}={shlex.quote(value)}\n"
            for name, value in environment.items()
            if name.startswith("PULLWRIGHT_")
        )
        programs = shlex.quote(sysconfig.get_path("scripts"))
        (folder / "env.sh").write_text(f"{''.join(ours)}export PATH={programs}:$PATH\n")
        await _first_export(folder, environment)
        await maintainer.push(
            repo, "main", {".github/pullwright.yaml": sample.RULES}, "Add Pullwright's rules"
        )
        with (folder / "server.log").open("wb") as log:
            serve = (*_PULLWRIGHT, "serve", "--port", str(port))
            server = await asyncio.create_subprocess_exec(
                *serve, cwd=folder, env=environment, stdout=log, stderr=log
            )
        try:
            scene = Scene(
                folder, github, repo, internal, outsider, maintainer, colleague, server, url, sandboxed, crowd
            )
            await scene.until("the server to start", lambda: _is_ready(url))
            app.webhook_url = f"{url}/webhook"
            await scene.until("the backlog to be labelled", crowd.has_been_seen)
            await crowd.act()
            yield scene
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()
