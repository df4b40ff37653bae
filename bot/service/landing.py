"""Landing a repository's ready pull requests, one at a time: by GitHub's merge, or through the mirror."""

from dataclasses import replace

import structlog

from bot.github.errors import Gone, Refused, Unavailable
from bot.github.writer import Writer
from bot.model.records import Landing, LandingState
from bot.service import former_heads, syncs
from bot.service.context import Service, Visit
from bot.service.look import Look, look
from bot.service.mirrors import Mirrored, find_mirror
from bot.service.troubles import Step, Troubles
from bot.service.workers import TryAgain, back_off
from bot.store import landings, mirrors, records, repos
from bot.store.queue import Key
from bot.text import mirror as text

log = structlog.get_logger()
Outcome = tuple[LandingState, str]


async def _merge(visit: Visit, seen: Look, method: str, commit: str) -> Outcome:
    try:
        await Writer(visit.client, seen.snapshot.repo, seen.snapshot.pull).merge(method, commit)
    except Refused as refusal:
        # The head has moved, or another merge got in between GitHub's own two steps.
        if refusal.status == 409 or "base branch was modified" in refusal.message.lower():
            raise
        return "failed", f"GitHub said: {refusal.message}"
    return "landed", ""


async def _decide_again(visit: Visit, number: int, wanted: Landing) -> Look | Outcome:
    """With every right read afresh. The look comes back only if the answer is still yes."""
    try:
        seen = await look(visit, number, final=True)
    except Gone:
        return "withdrawn", ""
    pull, entries = seen.snapshot.pull, seen.plan.entries
    same_change = (pull.head, pull.base) == (wanted.commit, wanted.base)
    if pull.state == "merged" and same_change:
        return "landed", ""
    if same_change and seen.unread and not seen.plan.ready:
        raise Unavailable("; ".join(seen.unread))
    await visit.service.db.run(records.revoke, visit.known.id, number, entries.revoked, visit.service.now())
    # A grant that this look found is not stored yet. The pull request's own pass stores it and asks again.
    if not (same_change and seen.plan.ready) or entries.grants or seen.book.rules.land.via == "none":
        return "withdrawn", ""
    return seen


async def _land(visit: Visit, mirrored: Mirrored | None, number: int, wanted: Landing) -> Outcome:
    exported = mirrored is not None and mirrored.imports and wanted.base in mirrored.config.branch_pairs
    # This finds an import that a crash left unrecorded. It also does the slow fetch before the decision.
    state = await syncs.state_of(mirrored, number, wanted) if mirrored and exported else None
    # For one in review, the hook may be still to run.
    if state and state != "in_review":
        return state, ""
    if not isinstance(seen := await _decide_again(visit, number, wanted), Look):
        return seen
    via = seen.book.rules.land.via
    if via == "mirror" and mirrored is None:
        return "failed", text.NO_MIRROR
    if via != "mirror" and exported:
        return "failed", text.WOULD_DRIFT
    if not await visit.service.db.run(landings.start, visit.known.id, number, wanted):
        return "withdrawn", ""
    if via == "mirror" and mirrored and mirrored.imports:
        return await syncs.import_pull(mirrored, seen.snapshot.pull, wanted), ""
    return await _merge(visit, seen, "merge" if via == "mirror" else via, wanted.commit)


async def _record(visit: Visit, number: int, wanted: Landing, step: Step, outcome: Outcome | None) -> None:
    service = visit.service
    if outcome is None and not step.refused:
        await service.db.run(landings.note_trouble, visit.known.id, number, wanted, step.reason)
    else:
        state, reason = outcome or ("failed", step.reason)
        log.info("landing", pull=number, commit=wanted.commit, state=state)
        now = replace(wanted, state=state, reason=reason, at=service.now())
        await service.db.run(landings.report, visit.known.id, number, now)
    service.stir()


async def land(service: Service, key: Key) -> float | None:
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    visit, troubles, mirrored = await service.visit(known), Troubles(), None
    with troubles.step("finding the mirror", repo=known.name) as finding:
        mirrored = await find_mirror(visit)
    for number, wanted in await service.db.run(landings.in_state, known.id, ["wanted", "started"]):
        step, outcome = finding, None
        if not finding.reason:
            with troubles.step("landing", pull=number) as step:
                outcome = await _land(visit, mirrored, number, wanted)
        await _record(visit, number, wanted, step, outcome)
    if finding.reason:
        for number, waiting in await service.db.run(landings.in_state, known.id, ["imported"]):
            await service.db.run(landings.note_trouble, known.id, number, waiting, finding.reason)
    again_in = await syncs.sync(mirrored, troubles) if mirrored else None
    await former_heads.finish_checks(visit, troubles)
    # Backing off for longer than a poll would let one stuck step slow down all the others.
    if troubles.to_retry and (
        again_in is None or back_off(await service.db.run(mirrors.failed_passes, known.id)) < again_in
    ):
        raise TryAgain(f"failed: {', '.join(dict.fromkeys(troubles.to_retry))}; the log has the details")
    return again_in
