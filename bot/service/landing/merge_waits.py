"""Going on with a merge that was too early, from the pull request's own pass."""

from dataclasses import replace

from bot.github import merging
from bot.github.app import repo_parts
from bot.policy import merge_waits
from bot.policy.lag import ApiLag
from bot.service.pulls import landings
from bot.service.pulls.snapshot import Evaluation
from bot.service.runtime.context import RepoContext


async def follow(visit: RepoContext, seen: Evaluation, lag: ApiLag) -> float | None:
    """Ask again for the head's landing if it waits, and the time has come. Gives when to look again."""
    snapshot, pull = seen.snapshot, seen.snapshot.pull
    own = (one for one in snapshot.records.landings if (one.commit, one.base) == (pull.head, pull.base))
    landing = next(own, None)
    if landing is None or landing.state != "waiting" or seen.plan.entries.landing or lag:
        return None
    if not seen.standing.is_live("landing") or (pull.state == "open" and not seen.plan.ready):
        return None
    # For a pull request that is over, the landing pass only records how it ended.
    if pull.state == "open":
        state = await merging.merge_state(
            visit.client, repo_parts(snapshot.repo.name) | {"number": str(pull.number)}
        )
        if wait := merge_waits.next_try_in(landing, pull, state, snapshot.now):
            quiet_for = min(lag.quiet_for, (snapshot.now - landing.at).total_seconds())
            return min(wait, merge_waits.next_look_in(quiet_for))
    await visit.service.db.run(
        landings.request, snapshot.repo.id, pull.number, replace(landing, state="wanted")
    )
    return None
