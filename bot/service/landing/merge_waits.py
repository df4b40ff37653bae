"""Retries a merge that GitHub refused as too early. It runs in the pull request's reconcile."""

from dataclasses import replace

from bot.github import merging
from bot.github.app import repo_parts
from bot.policy.lag import ApiLag
from bot.policy.landing import merge_waits
from bot.service.pulls import landings
from bot.service.pulls.snapshot import Evaluation
from bot.service.runtime.context import RepoContext
from bot.store import work_queue


async def follow(context: RepoContext, seen: Evaluation, lag: ApiLag) -> float | None:
    """Request the head's waiting landing again if it is time. If not, return the seconds to wait."""
    snapshot, pull = seen.snapshot, seen.snapshot.pull
    own = (one for one in snapshot.records.landings if (one.commit, one.base) == (pull.head, pull.base))
    landing = next(own, None)
    if landing and landing.state == "wanted" and landing.ticket and landing.ticket.cleared_at:
        # The merge queue waits for the check that this reconcile has just written.
        await context.db.run(work_queue.make_due, work_queue.Key("land", snapshot.repo.id))
    if landing is None or landing.state != "waiting" or seen.plan.entries.landing or lag:
        return None
    if not seen.modes.is_live("landing") or (pull.state == "open" and not seen.plan.ready):
        return None
    # For a closed or merged pull request, the landing worker only records how it ended.
    if pull.state == "open":
        state = await merging.merge_state(
            context.client, repo_parts(snapshot.repo.name) | {"number": str(pull.number)}
        )
        if wait := merge_waits.next_try_in(landing, pull, state, snapshot.now):
            quiet_for = min(lag.quiet_for, (snapshot.now - landing.at).total_seconds())
            return min(wait, merge_waits.next_read_in(quiet_for))
    await context.db.run(landings.request, snapshot.repo.id, pull.number, replace(landing, state="wanted"))
    return None
