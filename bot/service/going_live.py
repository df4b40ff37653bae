"""From shadow to live: the preview of the first writes, and the operator's confirmation."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.model.modes import Feature, Standing
from bot.model.shadow import Step
from bot.service import modes
from bot.store import audit, observations, pulls, queue, standings
from bot.store.repos import KnownRepo

PREVIEW_LASTS = timedelta(hours=24)


class NotReady(Exception):
    """The message says what to do first."""


@dataclass(frozen=True)
class Preview:
    """By pull request, with 0 for the default branch."""

    standing: Standing
    features: tuple[Feature, ...]
    """Those that are set to live; or if none is, all that are in shadow."""
    steps: dict[int, list[Step]]
    left_behind: dict[int, list[Step]]
    seen: int
    unseen: int | None
    """Open pull requests that the shadow has yet to look at. None until they have been listed."""


def preview(connection: Connection, known: KnownRepo) -> Preview:
    standing = standings.find(connection, known.id)
    features = standing.pending or standing.features("shadow")
    stored = sorted(observations.newest(connection, known.id, True), key=lambda one: one.number)
    covered = [one for one in stored if set(features) <= set(one.previewed)]
    numbers = {one.number for one in covered} - {0}
    queued, sweep_is_due = observations.awaited(connection, known.id)
    listed = known.swept_rules and (numbers or not sweep_is_due)

    def chosen(steps: tuple[Step, ...]) -> list[Step]:
        return [step for step in steps if step.feature in features]

    return Preview(
        standing,
        features,
        {one.number: steps for one in covered if (steps := chosen(one.first_steps))},
        {one.number: steps for one in covered if (steps := chosen(one.left_behind))},
        len(numbers),
        len({*pulls.held_open(connection, known.id), *queued} - numbers) if listed else None,
    )


def note_seen(connection: Connection, repo_id: int, shown: Preview, now: datetime) -> None:
    if (standing := standings.lock(connection, repo_id)).pending and standing.pending == shown.features:
        standings.put(connection, repo_id, replace(standing, previewed_at=now))


def confirm(connection: Connection, known: KnownRepo, actor: str, now: datetime) -> tuple[Feature, ...]:
    """Gives the features that went live: all that were pending, since some need the others."""
    if not (before := standings.lock(connection, known.id)).pending:
        return ()
    if before.previewed_at is None or now - before.previewed_at > PREVIEW_LASTS:
        raise NotReady(
            f"Nobody has seen a full preview for {known.name} in the last day. "
            f"Run `pullwright shadow preview {known.name}` first."
        )
    # The terminal's clock may be behind the server's, and GitHub's times are whole seconds.
    latest = max([now, *(one.seen_at for one in observations.newest(connection, known.id, True, 1))])
    moment = latest.replace(microsecond=0) + timedelta(seconds=1)
    held = {feature: mode for feature, mode in before.held.items() if feature not in before.pending}
    after = replace(
        before,
        held=held,
        pending=(),
        went_live=before.went_live | dict.fromkeys(before.pending, moment),
        shadow_since=before.shadow_since if "shadow" in held.values() else None,
        previewed_at=None,
    )
    modes.change(connection, known.id, before, after)
    queue.make_due(connection, queue.Key("land", known.id))
    audit.add(connection, AuditEntry(now, "go-live", actor, known.id, detail=", ".join(before.pending)))
    return before.pending
