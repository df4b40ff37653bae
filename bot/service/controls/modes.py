"""Enforces the operator's modes. A stricter mode applies at once; going live waits for `shadow go-live`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from bot.config.rules.features import WITH_CHECKS
from bot.config.server.modes import RepoModes, entry_for
from bot.model.controls import AuditEntry
from bot.model.modes import FEATURES, EffectiveModes, Feature, Mode
from bot.service.controls import mode_store
from bot.service.runtime.context import Clock
from bot.service.runtime.guards import checked, without
from bot.service.runtime.workers import TryAgain
from bot.store import audit, replicas, repos, work_queue
from bot.store.database import Database
from bot.store.repos import KnownRepo
from bot.store.work_queue import Key
from bot.text import shadow as text

log = structlog.get_logger()
CleanUp = Callable[[Connection, int, EffectiveModes, EffectiveModes], None]
"""What a feature does when a repository's modes change. It gets the id, and the modes before and after."""


class NotLive(TryAgain):
    """A write was not sent, as its feature is not live. The next reconcile uses the new modes."""


def following(stored: EffectiveModes, entry: RepoModes, now: datetime) -> EffectiveModes:
    """Return the modes that are in force once the server file says `entry`."""
    pending = tuple(one for one in FEATURES if entry.of(one) == "live" and not stored.is_live(one))
    modes: dict[Feature, Mode] = {one: "shadow" if one in pending else entry.of(one) for one in FEATURES}
    held: dict[Feature, Mode] = {feature: mode for feature, mode in modes.items() if mode != "live"}
    return replace(
        stored,
        held=held,
        survey=stored.survey if held == stored.held else None,
        pending=pending,
        shadow_since=(stored.shadow_since or now.replace(microsecond=0))
        if "shadow" in modes.values()
        else None,
        previewed_at=stored.previewed_at if pending == stored.pending else None,
    )


def _reconcile_all_again(connection: Connection, repo_id: int) -> None:
    """Queue a sweep that treats the rules as changed, and so makes every open pull request due."""
    repos.set_swept_rules(connection, repo_id, "")
    work_queue.make_due(connection, Key("sweep", repo_id))


def change(
    connection: Connection,
    repo_id: int,
    before: EffectiveModes,
    after: EffectiveModes,
    clean_ups: Iterable[CleanUp],
) -> None:
    """Store new modes, and let each feature tidy up in the same transaction. Call `mode_store.lock` first."""
    mode_store.put(connection, repo_id, after)
    if (before.held, before.trial_rules) != (after.held, after.trial_rules):
        _reconcile_all_again(connection, repo_id)
    for clean_up in clean_ups:
        clean_up(connection, repo_id, before, after)


def allow_withdrawal(repo_id: int) -> AbstractContextManager[None]:
    """In this block, writes are sent though no feature is live.

    It is only for withdrawing what the bot gave while live: a passed check, or a place in GitHub's queue.
    """
    return without((repo_id, FEATURES))


@dataclass(frozen=True)
class ModeControl:
    """Keeps the stored modes in line with this replica's server file, and stops writes that they forbid."""

    db: Database
    configured: Mapping[str, RepoModes]
    """The server file's `modes`."""
    replica_id: str
    clock: Clock
    clean_ups: Sequence[CleanUp]

    def _wanted(self, connection: Connection, stored: EffectiveModes, entry: RepoModes) -> EffectiveModes:
        """Return the modes that should be stored.

        In a rolling deploy the newer replica's file decides, and an older replica can only take `live` away.
        """
        now, me = self.clock(), self.replica_id
        if (effective := following(stored, entry, now)) == stored:
            return stored
        rivals = [one.id for one in replicas.live(connection) if one.id in (me, stored.set_by)]
        if not rivals or rivals[-1] == me:
            return replace(effective, set_by=me)
        held = {one: entry.of(one) for one in FEATURES if entry.of(one) != "live"} | stored.held
        since = stored.shadow_since or (effective.shadow_since if "shadow" in held.values() else None)
        return replace(stored, held=held, shadow_since=since)

    def in_force(
        self, connection: Connection, known: KnownRepo, stored: EffectiveModes | None = None
    ) -> EffectiveModes:
        """Return a repository's modes, after bringing the stored ones in line with the server file.

        Pass `stored` to save reading them again.
        """
        entry, now = entry_for(self.configured, known.name), self.clock()
        stored = stored or mode_store.find(connection, known.id)
        if self._wanted(connection, stored, entry) == stored:
            return stored
        stored = mode_store.lock(connection, known.id)
        change(
            connection, known.id, stored, effective := self._wanted(connection, stored, entry), self.clean_ups
        )
        for mode in ("off", "shadow"):
            if moved := [one for one in effective.features(mode) if stored.mode(one) != mode]:
                audit.add(
                    connection, AuditEntry(now, "mode", "", known.id, subject=mode, detail=", ".join(moved))
                )
        # A repository that was never swept is new, and was live in name only.
        if known.swept_rules is not None:
            for warning in text.going_back(stored.features("live"), effective.features("live"), WITH_CHECKS):
                log.warning("features are no longer live", repo=known.name, mind=warning)
        return effective

    async def read(self, known: KnownRepo) -> EffectiveModes:
        """Return the modes in force on a repository."""
        return await self.db.run(self.in_force, known)

    def live_on(self, connection: Connection, repo_id: int, *features: Feature) -> bool:
        """Tell whether any of the features may write now, even where the App is uninstalled."""
        found = repos.find_with_modes(connection, repo_id)
        effective = self.in_force(connection, *found) if found else mode_store.find(connection, repo_id)
        return any(map(effective.is_live, features))

    def only_if_live(self, repo_id: int, *features: Feature) -> AbstractContextManager[None]:
        """In this block, a write raises NotLive unless one of the features is live at that moment."""

        def check(connection: Connection, write: str) -> NotLive | None:
            live = self.live_on(connection, repo_id, *features)
            return None if live else NotLive(f"{write} was not sent, as it is for a feature that is not live")

        # That some feature is live need not be asked beside a narrower question.
        return checked(self.db, check, (repo_id, features), implies=(repo_id, FEATURES))
