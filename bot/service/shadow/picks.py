"""Notes the reverts and cherry-picks that a merged pull request would get if landing were live."""

from dataclasses import replace

from bot.model.shadow import Observation, PlannedAction
from bot.service.pulls.memberships import Memberships
from bot.service.pulls.snapshot import Evaluation, settle
from bot.service.runtime.context import RepoContext
from bot.service.shadow import store as shadow_store
from bot.service.shadow.observe import as_if_live, with_simulated_actions


async def observe_picks(context: RepoContext, memberships: Memberships, seen: Evaluation) -> None:
    modes, pull, repo_id = seen.modes, seen.snapshot.pull, seen.snapshot.repo.id
    if pull.state != "merged" or modes.mode("landing") != "shadow" or modes.shadow_since is None:
        return
    last, memory = await context.db.run(shadow_store.find, repo_id, pull.number)
    snapshot = as_if_live(seen.snapshot, modes, modes.shadow_since, memory)
    _, plan, _ = await settle(context, memberships, snapshot, seen.rulebook.rules)
    wanted = {
        f"{item.pick.kind}:{item.names[0]}": PlannedAction("landing", item.pick.kind, item.names[0])
        for item in plan.entries.errands
        if item.pick
    }
    if wanted:
        last = last or Observation(pull.number, pull.title, pull.url, pull.head, pull.state, snapshot.now)
        actions = with_simulated_actions(last, wanted, modes, snapshot.now)
        await context.db.run(shadow_store.save, repo_id, replace(last, deeds=actions), memory)
