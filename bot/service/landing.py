"""Landing a repository's ready pull requests, one at a time: by GitHub's merge, or through the mirror."""

from dataclasses import replace

import structlog

from bot.github.errors import Gone, Refused
from bot.github.writer import Writer
from bot.model.records import Landing
from bot.service import syncs
from bot.service.context import Service, Visit
from bot.service.look import Look, look
from bot.service.workers import TryAgain
from bot.store import landings, records, repos
from bot.store.queue import Key

log = structlog.get_logger()


async def _merge(visit: Visit, seen: Look, wanted: Landing) -> Landing:
    try:
        await Writer(visit.client, seen.snapshot.repo, seen.snapshot.pull).merge(
            seen.book.rules.land.via, wanted.commit
        )
    except Refused as refusal:
        # GitHub says this when another merge got in between its own two steps.
        if refusal.status == 409 or "base branch was modified" in refusal.message.lower():
            raise TryAgain(str(refusal)) from None
        return replace(wanted, state="failed", reason=f"GitHub said: {refusal.message}")
    return replace(wanted, state="landed")


async def _land(visit: Visit, number: int, wanted: Landing) -> Landing:
    """Decide again, with every right read afresh, and land only if the answer is still yes."""
    service = visit.service
    try:
        seen = await look(visit, number, final=True)
    except Gone:
        return replace(wanted, state="withdrawn")
    pull, entries = seen.snapshot.pull, seen.plan.entries
    same_change = (pull.head, pull.base) == (wanted.commit, wanted.base)
    if pull.state == "merged" and same_change:
        return replace(wanted, state="landed")
    if seen.unread and not seen.plan.ready:
        raise TryAgain("; ".join(seen.unread))
    await service.db.run(records.revoke, visit.known.id, number, entries.revoked, service.now())
    # A grant that this look found is not stored yet. The pull request's own pass stores it and asks again.
    if not (same_change and seen.plan.ready) or entries.grants or seen.book.rules.land.via == "none":
        return replace(wanted, state="withdrawn")
    if seen.book.rules.land.via == "mirror":
        return await syncs.import_pull(visit, seen, wanted)
    return await _merge(visit, seen, wanted)


async def land(service: Service, key: Key) -> float | None:
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    visit, failures = await service.visit(known), []
    for number, wanted in await service.db.run(landings.in_state, known.id, ["wanted"]):
        try:
            outcome = await _land(visit, number, wanted)
        except TryAgain as error:
            failures.append(f"#{number}: {error}")
            continue
        log.info("landing", pull=number, commit=wanted.commit, state=outcome.state)
        await service.db.run(landings.report, known.id, number, replace(outcome, at=service.now()))
        service.stir()
    again_in = await syncs.export(visit)
    if failures:
        raise TryAgain("; ".join(failures))
    return again_in
