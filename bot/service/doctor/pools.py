"""Whether the storage and each pool can be reached, and what to do if not."""

import asyncio
import secrets
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from bot.config.server.pools import Pool
from bot.config.server.resources import Endpoint
from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.objects import BadStorage, open_storage
from bot.jobs.inputs.job import harness
from bot.jobs.request import InfrastructureDown, Outage
from bot.jobs.runners import sandbox

_SECONDS = 15


@dataclass(frozen=True)
class Obstacle:
    """Why something cannot be reached, and the remedy. For the operator only: it may name hosts and paths."""

    what: str
    remedy: str


def _try_storage(url: str) -> None:
    storage, key = open_storage(url), f"checks/{secrets.token_hex(8)}"
    storage.put(key, key.encode())
    try:
        entry = next((each for each in storage.under("checks") if each.key == key), None)
        if entry is None or storage.read(entry, 0, entry.size) != key.encode():
            raise Outage("what was written could not be read back")
    finally:
        storage.delete([key])


async def check_storage(url: str) -> Obstacle | None:
    """Writes, lists, reads and deletes one small object."""
    try:
        await asyncio.to_thread(_try_storage, url)
    except BadStorage as error:
        return Obstacle(str(error), "docs/operating/replicas.md lists the URLs that can be used.")
    except Outage as error:
        remedy = "Check that the bucket or folder exists, and that the bot may write, list, read and delete."
        return Obstacle(str(error), remedy)
    return None


def _check_local(pool: Pool) -> Obstacle | None:
    if missing := [name for name in ("git", "bash") if not shutil.which(name, path=sandbox.search_path())]:
        return Obstacle(f"this machine has no {' or '.join(missing)}", "Install what is missing.")
    if pool.sandbox:
        with tempfile.TemporaryDirectory(prefix="pullwright-job-") as kit:
            Path(kit).chmod(0o755)
            sandbox.write_kit(Path(kit), harness("piped"))
            try:
                sandbox.find(Path(kit), [])
            except sandbox.NoSandbox as error:
                remedy = (
                    "Install bubblewrap and allow user namespaces, or set `sandbox: false` for trusted code."
                )
                return Obstacle(f"there is no working sandbox: {error}", remedy)
    return None


async def _check_cluster(pool: Pool, public_url: str | None) -> Obstacle | None:
    from bot.jobs.kubernetes.cluster import Unreachable, connect

    if not (pool.bot_url or public_url):
        return Obstacle("pods have no address for the bot", "Set `bot_url`, or PULLWRIGHT_PUBLIC_URL.")
    try:
        async with asyncio.timeout(_SECONDS), connect(pool) as cluster:
            lacking = await cluster.lacking_rights()
    except (Unreachable, TimeoutError) as error:
        remedy = "Check the address in the pool's `kubeconfig`, and that this machine can reach it."
        return Obstacle(f"the cluster does not answer: {str(error) or 'it timed out'}", remedy)
    except InfrastructureDown as error:
        remedy = "Check the pool's `kubeconfig` and `context`, or the bot's service account."
        return Obstacle(f"the cluster's credentials do not work: {error.__cause__}", remedy)
    if lacking:
        what = f"in the namespace {pool.namespace} the bot may not {', '.join(lacking)}"
        return Obstacle(
            what, "Apply the namespace, Role and RoleBinding that docs/operating/runners.md names."
        )
    return None


async def _check_endpoint(endpoint: Endpoint) -> Obstacle | None:
    try:
        headers = {"Authorization": f"Bearer {endpoint.token.read()}"} if endpoint.token else {}
    except (OSError, ValueError) as error:
        return Obstacle(f"its token cannot be read: {error}", "Check the endpoint's `token`.")
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as session,
            session.get(f"{endpoint.url}/no-such-run", headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Obstacle(f"it does not answer: {str(error) or 'it timed out'}", "Check the endpoint's `url`.")
    if status in (401, 403):
        return Obstacle(f"it refuses the token (HTTP {status})", "Check the endpoint's `token`.")
    if status >= 500 or 300 <= status < 400:
        return Obstacle(f"it answers HTTP {status}", "Check the endpoint's `url`, and its own log.")
    return None


async def check_pools(config: ServerConfig, public_url: str | None) -> dict[str, Obstacle | None]:
    """Try to reach each pool and each `endpoint:NAME`, named as in `runs list`. No job is started."""
    checks = {
        name: asyncio.to_thread(_check_local, pool)
        if pool.runner == "local"
        else _check_cluster(pool, public_url)
        for name, pool in config.pools.items()
    }
    checks |= {f"endpoint:{name}": _check_endpoint(each) for name, each in config.endpoints.items()}
    return dict(zip(checks, await asyncio.gather(*checks.values()), strict=True))
