"""Fetches a run's commits before it starts, and waits out a git host that is down or slow."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from bot.git import GitError
from bot.git.fetcher import SlowFetch
from bot.git.waits import waiting_for
from bot.jobs.dispatch import Runners
from bot.jobs.request import InfrastructureDown, Work

log = structlog.get_logger()
OUTAGE_SECONDS = 6 * 3600
# A host's replicas can lag behind a push, so even "no such commit" is worth asking again for a while.
MISSING_SECONDS = 60
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 15


async def fetch_source(
    runners: Runners,
    work: Work,
    renew: Callable[[], Awaitable[Work]],
    give_way: Callable[[], Awaitable[None]],
) -> None:
    """Return once the run's commits are on this machine, or raise InfrastructureDown after too long.

    `give_way` is called as soon as the host proves slow or down, to free the run's place in its pool.
    `renew` gives the work with a fresh token.
    """
    began, wait, has_given_way = time.monotonic(), _FIRST_RETRY_SECONDS, False
    with waiting_for(work.web_url):
        while True:
            try:
                return await runners.fetch(work, patient=has_given_way)
            except GitError as error:
                waited = time.monotonic() - began
                if error.is_missing_ref and waited >= MISSING_SECONDS:
                    raise InfrastructureDown("The git host does not have the commit.") from error
                if waited >= OUTAGE_SECONDS and not isinstance(error, SlowFetch):
                    raise InfrastructureDown(
                        "The commit could not be fetched: the git host stayed down."
                    ) from error
                log.warning("cannot fetch a run's commits yet", run=work.request.id, error=str(error))
            if not has_given_way:
                await give_way()
                has_given_way = True
            await asyncio.sleep(wait)
            wait, work = min(_LONGEST_RETRY_SECONDS, wait * 2), await renew()
