"""Deletes the Jobs that no run wants, also in clusters that the server file no longer names."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import structlog

from bot.config.server.pools import Pool
from bot.jobs.artifacts.folders import digest
from bot.jobs.artifacts.journal import Journal
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt
from bot.jobs.request import InfrastructureDown, LiveKeys

log = structlog.get_logger()


@dataclass(frozen=True)
class Site:
    """Where a pool's Jobs go. It is stored before the first is made, and holds no credential."""

    bot_url: str
    namespace: str
    kubeconfig: str | None
    context: str | None

    @classmethod
    def of(cls, pool: Pool, public_url: str | None) -> "Site | None":
        if pool.runner != "kubernetes" or not (bot_url := pool.bot_url or public_url):
            return None
        kubeconfig = str(pool.kubeconfig) if pool.kubeconfig else None
        return cls(bot_url.rstrip("/"), pool.namespace, kubeconfig, pool.context)

    @property
    def key(self) -> str:
        return f"cluster-{digest(repr((self.bot_url, self.namespace, self.kubeconfig, self.context)))}"

    @property
    def owner(self) -> str:
        """Tells this bot's Jobs from those of another that shares the namespace."""
        return digest(self.bot_url)


async def _sweep(site: Site, journal: Journal, live_keys: LiveKeys) -> bool:
    """Delete one site's unwanted Jobs. True if no Job is left there."""
    # The client's models are large, so a server that never had a cluster does without them.
    from bot.jobs.kubernetes.cluster import Unreachable, connect

    kubeconfig = Path(site.kubeconfig) if site.kubeconfig else None
    pool = Pool(runner="kubernetes", accelerators=("cpu",), namespace=site.namespace, context=site.context)
    pool = pool.model_copy(update={"kubeconfig": kubeconfig})
    try:
        async with connect(pool) as cluster:
            # An attempt is stored before its Job is made. So a Job that is listed first, and whose attempt
            # is not found afterwards, is over for good, however long this replica has stood still between.
            found = await cluster.jobs_of(site.owner)
            attempts, live = await journal.every(STATE, PodAttempt), await live_keys()
            wanted = {attempt.name for key, attempt in attempts.items() if key in live}
            for name in set(found) - wanted:
                log.info("deleting a Job that no run wants", job=name, namespace=site.namespace)
                await cluster.delete(name)
            return not wanted & set(found)
    except (Unreachable, InfrastructureDown) as error:
        log.warning("could not look for orphaned Jobs", namespace=site.namespace, cause=str(error.__cause__))
        return False


async def sweep(configured: Iterable[Site], journal: Journal, live_keys: LiveKeys) -> None:
    current = {site.key: site for site in configured}
    for key, site in (await journal.every("cluster", Site) | current).items():
        is_empty = await _sweep(site, journal, live_keys)
        if key in current:
            continue
        if is_empty:
            await journal.forget("cluster", key)
        else:
            log.warning(
                "a pool has left the server file, and Jobs may remain in its namespace; "
                "keep its kubeconfig until they have gone",
                namespace=site.namespace, context=site.context, label=f"pullwright/owner={site.owner}",
            )  # fmt: skip
    attempts, live = await journal.every(STATE, PodAttempt), await live_keys()
    for key in set(attempts) - live:
        await journal.forget(STATE, key)
