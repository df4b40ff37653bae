"""`pullwright serve` as a process of its own, and signed webhooks for it."""

import asyncio
import hmac
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import msgspec
import psutil
import yaml

from tests.support.network import free_port
from tests.support.waiting import until

SECRET = "a secret for benchmarks"
# Not the system's folder for temporary files, which may be in memory, where fsync costs nothing.
SCRATCH = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SERVER_FILE = {
    "version": 1,
    "agreements": {"acme": {"version": "1", "text": "cla.md"}},
    "pools": {"here": {"runner": "local", "accelerators": ["v6e"], "repos": ["*/*"], "sandbox": False}},
}


def signed_headers(body, event="pull_request"):
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-Hub-Signature-256": "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex(),
    }


@contextmanager
def scratch_folder():
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="pullwright-bench-", dir=SCRATCH) as folder:
        yield Path(folder)


@asynccontextmanager
async def listening(command, environment, port, log, checkout=None):
    """Yields the process once it accepts connections."""

    async def accepts():
        assert process.poll() is None, log.read_text()[-2000:]
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            return False
        writer.close()
        return True

    with log.open("ab") as output:
        process = subprocess.Popen(
            command, cwd=checkout, env=os.environ | environment, stdout=output, stderr=output
        )
    try:
        await until(accepts, "the server to listen")
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait)


class Server:
    def __init__(self, process, port, session, folder):
        self.process, self.port, self._session = process, port, session
        self.database = folder / "data" / "pullwright.db"

    async def deliver(self, payload):
        body = msgspec.json.encode(payload)
        headers = signed_headers(body) | {"X-GitHub-Delivery": str(uuid.uuid4())}
        url = f"http://127.0.0.1:{self.port}/webhook"
        async with self._session.post(url, data=body, headers=headers) as reply:
            assert reply.status == 202, await reply.text()

    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    def processor_seconds(self):
        return sum(self.process.cpu_times()[:2])


@asynccontextmanager
async def serve(recording, api_url, folder, checkout=None, **server_file):
    """On SQLite, with the default of every setting that is not given. `checkout` has other code to run."""
    (folder / "cla.md").write_text("You grant us a licence to your contribution.\n")
    (folder / "server.yaml").write_text(yaml.safe_dump(SERVER_FILE | server_file))
    port = free_port()
    settings = {
        "APP_ID": str(recording.app["id"]),
        "PRIVATE_KEY": recording.private_key,
        "WEBHOOK_SECRET": SECRET,
        "GITHUB_API_URL": api_url,
        "PUBLIC_URL": f"http://127.0.0.1:{port}",
        "DATA_DIR": str(folder / "data"),
        "CONFIG": str(folder / "server.yaml"),
    }
    environment = {f"PULLWRIGHT_{name}": value for name, value in settings.items()}
    command = [sys.executable, "-m", "bot", "serve", "--port", str(port)]
    async with (
        listening(command, environment, port, folder / "log", checkout) as process,
        aiohttp.ClientSession() as session,
    ):
        yield Server(process, port, session, folder)


@asynccontextmanager
async def serve_crowd(crowd, checkout=None, **server_file):
    """Yields the server once it has found the crowd's repositories and has nothing left to do."""
    with scratch_folder() as folder:
        async with (
            crowd.serving() as url,
            serve(crowd.recording, url, folder, checkout, **server_file) as server,
        ):
            await until(lambda: crowd.calls["POST", "/graphql"] >= len(crowd.repos), "the first sweep", 600)
            await crowd.quiet()
            yield server
