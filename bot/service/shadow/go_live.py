"""Takes features from shadow to live: previews their first writes, and stores the operator's confirmation."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.model.modes import EffectiveModes, Feature
from bot.model.shadow import PlannedAction
from bot.service.controls import mode_store, modes
from bot.service.pulls import records
from bot.service.pulls import store as pull_store
from bot.service.shadow import store as shadow_store
from bot.store import audit, queue
from bot.store.repos import KnownRepo

PREVIEW_LASTS = timedelta(hours=24)


class NotReady(Exception):
    """The repository cannot go live yet. The message says what to do first."""


@dataclass(frozen=True)
class Preview:
    """What going live would do. Actions are keyed by pull request, with 0 for the default branch."""

    modes: EffectiveModes
    features: tuple[Feature, ...]
    """The features that are set to live, or if there are none, all that are in shadow."""
    steps: dict[int, list[PlannedAction]]
    left_behind: dict[int, list[PlannedAction]]
    seen: int
    unseen: int | None
    """Open pull requests that the shadow has yet to observe. None until they have been listed."""


def preview(connection: Connection, known: KnownRepo) -> Preview:
    """Work out what going live would do, from the stored observations."""
    effective = mode_store.find(connection, known.id)
    features = effective.pending or effective.features("shadow")
    stored = sorted(shadow_store.newest(connection, known.id, True), key=lambda one: one.number)
    covered = [one for one in stored if set(features) <= set(one.previewed)]
    numbers = {one.number for one in covered} - {0}
    queued, sweep_is_due = shadow_store.awaited(connection, known.id)
    listed = known.swept_rules and (numbers or not sweep_is_due)

    def chosen(steps: tuple[PlannedAction, ...]) -> list[PlannedAction]:
        return [step for step in steps if step.feature in features]

    return Preview(
        effective,
        features,
        {one.number: steps for one in covered if (steps := chosen(one.first_steps))},
        {one.number: steps for one in covered if (steps := chosen(one.left_behind))},
        len(numbers),
        len({*pull_store.held_open(connection, known.id), *queued} - numbers) if listed else None,
    )


def note_seen(connection: Connection, repo_id: int, shown: Preview, now: datetime) -> None:
    """Record that the operator has seen the preview of the pending features."""
    if (effective := mode_store.lock(connection, repo_id)).pending and effective.pending == shown.features:
        mode_store.put(connection, repo_id, replace(effective, previewed_at=now))


def confirm(connection: Connection, known: KnownRepo, actor: str, now: datetime) -> tuple[Feature, ...]:
    """Take all pending features live together, since some need the others, and return them."""
    if not (before := mode_store.lock(connection, known.id)).pending:
        return ()
    if before.previewed_at is None or now - before.previewed_at > PREVIEW_LASTS:
        raise NotReady(
            f"Nobody has seen a full preview for {known.name} in the last day. "
            f"Run `pullwright shadow preview {known.name}` first."
        )
    # The terminal's clock may be behind the server's, and GitHub's times are whole seconds.
    latest = max([now, *(one.seen_at for one in shadow_store.newest(connection, known.id, True, 1))])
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
    # Going live stops nothing, so no run needs cancelling.
    modes.change(
        connection, known.id, before, after, [shadow_store.after_mode_change, records.after_mode_change]
    )
    queue.make_due(connection, queue.Key("land", known.id))
    audit.add(connection, AuditEntry(now, "go-live", actor, known.id, detail=", ".join(before.pending)))
    return before.pending
