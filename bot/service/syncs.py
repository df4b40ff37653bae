"""Driving the mirror. Only a refusal's `public_reason` is stored for GitHub; its detail goes to the log."""

import random
from dataclasses import replace

import structlog

from bot.mirror import Exported, ImportState, Mirror, MirrorError, PullChange, Stage
from bot.model.pulls import Pull
from bot.model.records import Landing, LandingState
from bot.service import arrivals, export_pulls
from bot.service.mirrors import Mirrored
from bot.service.troubles import Troubles
from bot.store import landings
from bot.text import mirror as text

log = structlog.get_logger()
# Each costs a fetch of both sides. A review that lands is noticed at once anyway, from the export.
REVIEWS_CHECKED_A_PASS = 10
SOON = 5.0
_STATES: dict[Stage, LandingState] = {
    Stage.IN_REVIEW: "in_review",
    Stage.IMPORTED: "imported",
    Stage.LANDED: "landed",
    Stage.PARTLY_LANDED: "partly_landed",
}


async def state_of(mirrored: Mirrored, number: int, landing: Landing) -> LandingState | None:
    """How far the repositories themselves say that a commit has come; None if it is not imported."""
    return _STATES.get(await mirrored.run(landing.base, lambda mirror: mirror.stage(number, landing.commit)))


async def import_pull(mirrored: Mirrored, pull: Pull, wanted: Landing) -> LandingState:
    change = PullChange(
        number=pull.number,
        commit=wanted.commit,
        ref=f"refs/pull/{pull.number}/head",
        title=pull.title,
        body=pull.body,
        origin=f"{pull.head_owner}:{pull.head_branch}",
        url=pull.url,
        author=pull.author.login if pull.author else "",
    )
    imported = await mirrored.run(wanted.base, lambda mirror: mirror.import_pull(change))
    states: dict[ImportState, LandingState] = {
        ImportState.IN_REVIEW: "in_review",
        ImportState.PUBLIC_ONLY: "landed",
    }
    return states.get(imported.state, "imported")


async def _check_waiting(mirrored: Mirrored, branch: str, export_trouble: str, troubles: Troubles) -> None:
    """Bring up to date the landings that the export has not finished."""
    service, repo_id = mirrored.visit.service, mirrored.repo.id
    waiting = await service.db.run(landings.in_state, repo_id, ["in_review", "imported"])
    reviews = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "in_review")]
    imported = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "imported")]
    if export_trouble:
        for number, landing in imported:
            await service.db.run(landings.note_trouble, repo_id, number, landing, export_trouble)
        imported = []
    for number, landing in imported + random.sample(reviews, min(len(reviews), REVIEWS_CHECKED_A_PASS)):
        with troubles.step("reading a stage", pull=number) as step:
            state = await state_of(mirrored, number, landing)
        if step.reason:
            return
        reason = export_trouble if state == "imported" else ""
        if state is None:
            state, reason = (
                "failed",
                text.REVIEW_DROPPED if landing.state == "in_review" else text.IMPORT_LOST,
            )
        if (state, reason) != (landing.state, landing.reason):
            now = replace(landing, state=state, reason=reason, at=service.now())
            await service.db.run(landings.report, repo_id, number, now)


async def _export(mirrored: Mirrored, branch: str, troubles: Troubles) -> bool:
    """False if something is worth another look soon."""
    exported = Exported()
    with troubles.step("export", branch=branch) as export:
        await arrivals.pass_over_old_reverts(mirrored, branch)
        try:
            exported = await mirrored.run(branch, Mirror.export)
        except MirrorError as error:
            exported = error.exported
            raise
    with troubles.step("reading the public branch", branch=branch):
        await arrivals.read(mirrored, branch, exported)
    await _check_waiting(mirrored, branch, export.reason, troubles)
    with troubles.step("export of pending changes", branch=branch):
        return await export_pulls.sync(mirrored, branch, troubles)
    return True


async def sync(mirrored: Mirrored, troubles: Troubles) -> float:
    """Bring every mirrored branch in step. Returns the seconds until the next look."""
    service, again_in = mirrored.visit.service, mirrored.config.poll_every.total_seconds()
    for branch in mirrored.config.public_branches:
        if not mirrored.imports:
            with troubles.step("following the public branch", branch=branch):
                await mirrored.run(branch, Mirror.follow)
        elif not await _export(mirrored, branch, troubles):
            again_in = min(again_in, SOON)
        service.stir()
    if numbers := await service.db.run(landings.called_off, mirrored.repo.id):
        log.warning("closed or held while in internal review; close the review to stop it", pulls=numbers)
    return again_in
