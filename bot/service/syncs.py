"""Driving the mirror. Only a refusal's `public_reason` is stored for GitHub; its detail goes to the log."""

import asyncio
from dataclasses import replace

import structlog

from bot.config.mirror import MirrorConfig, load_mirror
from bot.mirror import ImportState, Mirror, MirrorError, PullChange, Stage
from bot.model.problems import InvalidFile
from bot.model.records import Landing, LandingState
from bot.service.context import Visit
from bot.service.look import Look
from bot.service.workers import TryAgain
from bot.store import landings

log = structlog.get_logger()
_NO_MIRROR = "The operator has set up no mirror for this repository."
_STATES: dict[Stage, LandingState] = {
    Stage.IN_REVIEW: "in_review",
    Stage.IMPORTED: "imported",
    Stage.LANDED: "landed",
    Stage.PARTLY_LANDED: "landed",
}


async def _config(visit: Visit) -> MirrorConfig | None:
    path = visit.service.config.mirror_file(visit.known.name)
    try:
        return await asyncio.to_thread(load_mirror, path) if path else None
    except InvalidFile as invalid:
        raise TryAgain(f"the mirror file is broken: {invalid}") from None


async def _mirror(visit: Visit, config: MirrorConfig, branch: str) -> Mirror:
    token = await visit.service.app.token(visit.known.installation)
    return Mirror(config, visit.service.settings.data_dir / "mirrors", token, branch)


async def import_pull(visit: Visit, seen: Look, wanted: Landing) -> Landing:
    if (config := await _config(visit)) is None:
        return replace(wanted, state="failed", reason=_NO_MIRROR)
    pull = seen.snapshot.pull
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
    try:
        mirror = await _mirror(visit, config, wanted.base)
        imported = await asyncio.to_thread(mirror.import_pull, change)
    except MirrorError as error:
        if error.retryable:
            raise TryAgain(str(error)) from None
        log.warning("import refused", pull=pull.number, kind=error.kind.value, detail=str(error))
        return replace(wanted, state="failed", reason=error.public_reason)
    return replace(wanted, state="in_review" if imported.state == ImportState.IN_REVIEW else "imported")


async def export(visit: Visit) -> float | None:
    """Export every mirrored branch, and bring the landings that wait for it up to date."""
    if (config := await _config(visit)) is None:
        return None
    service, failures = visit.service, []
    for branch in config.public_branches:
        mirror, reason = await _mirror(visit, config, branch), ""
        try:
            await asyncio.to_thread(mirror.export)
        except MirrorError as error:
            failures.append(str(error))
            reason = error.public_reason
        for number, landing in await service.db.run(
            landings.in_state, visit.known.id, ["in_review", "imported"]
        ):
            if landing.base == branch:
                state = _STATES.get(
                    await asyncio.to_thread(mirror.stage, number, landing.commit), landing.state
                )
                now = replace(landing, state=state, reason=reason if state == "imported" else "")
                if now != landing:
                    await service.db.run(
                        landings.report, visit.known.id, number, replace(now, at=service.now())
                    )
    if failures:
        raise TryAgain("; ".join(failures))
    return config.poll_every.total_seconds()
