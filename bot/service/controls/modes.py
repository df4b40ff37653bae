"""Keeping to the operator's modes. Less freedom holds at once; more waits for `shadow go-live`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from bot.config.rules.features import WITH_CHECKS
from bot.config.server.modes import RepoModes, entry_for
from bot.model.controls import AuditEntry
from bot.model.modes import FEATURES, EffectiveModes, Feature, Mode
from bot.service.controls import mode_store
from bot.service.pulls import records
from bot.service.runs import store as run_store
from bot.service.runtime.context import Service
from bot.service.runtime.guards import checked
from bot.service.runtime.workers import Handler, TryAgain
from bot.service.shadow import store as shadow_store
from bot.store import audit, queue, replicas, repos
from bot.store.queue import Key
from bot.store.repos import KnownRepo
from bot.text import shadow as text

log = structlog.get_logger()
KEEP_OBSERVATIONS = timedelta(days=90)
JOBS_NOT_LIVE = "The operator has stopped jobs for this repository"
_WITHDRAWING = ContextVar("withdrawing", default=False)


class NotLive(TryAgain):
    """A write was kept back. The next pass decides anew, under the modes as they are then."""


def following(stored: EffectiveModes, entry: RepoModes, now: datetime) -> EffectiveModes:
    """What is in force once the server file says `entry`."""
    pending = tuple(one for one in FEATURES if entry.of(one) == "live" and not stored.is_live(one))
    modes: dict[Feature, Mode] = {one: "shadow" if one in pending else entry.of(one) for one in FEATURES}
    return replace(
        stored,
        held={feature: mode for feature, mode in modes.items() if mode != "live"},
        pending=pending,
        shadow_since=(stored.shadow_since or now.replace(microsecond=0))
        if "shadow" in modes.values()
        else None,
        previewed_at=stored.previewed_at if pending == stored.pending else None,
    )


def _look_at_all_again(connection: Connection, repo_id: int) -> None:
    """The sweep then takes the rules for changed, and makes every open pull request due at its pace."""
    repos.set_swept_rules(connection, repo_id, "")
    queue.make_due(connection, Key("sweep", repo_id))


def change(connection: Connection, repo_id: int, before: EffectiveModes, after: EffectiveModes) -> None:
    """After `standings.lock`."""
    mode_store.put(connection, repo_id, after)
    if before.shadow_since != after.shadow_since:
        shadow_store.clear(connection, repo_id)
    if (before.held, before.trial_rules) != (after.held, after.trial_rules):
        _look_at_all_again(connection, repo_id)
    if before.held != after.held:
        records.drop_errands(connection, repo_id, after.held)
    if before.is_live("jobs") and not after.is_live("jobs"):
        for run in run_store.live(connection):
            if run.repo_id == repo_id:
                run_store.cancel(connection, run.request.id, JOBS_NOT_LIVE)
        queue.make_due(connection, Key("runs"))


def _wanted(
    connection: Connection, service: Service, stored: EffectiveModes, entry: RepoModes
) -> EffectiveModes:
    """In a rolling deploy the younger replica's file decides, and an older one only takes `live` away."""
    now, me = service.now(), service.replica.id
    if (standing := following(stored, entry, now)) == stored:
        return stored
    rivals = [one.id for one in replicas.live(connection) if one.id in (me, stored.set_by)]
    if not rivals or rivals[-1] == me:
        return replace(standing, set_by=me)
    held = {one: entry.of(one) for one in FEATURES if entry.of(one) != "live"} | stored.held
    since = stored.shadow_since or (standing.shadow_since if "shadow" in held.values() else None)
    return replace(stored, held=held, shadow_since=since)


def in_force(
    connection: Connection, service: Service, known: KnownRepo, stored: EffectiveModes | None = None
) -> EffectiveModes:
    """Brings what is stored in line with the server file. `stored` saves reading it again."""
    entry, now = entry_for(service.config.modes, known.name), service.now()
    stored = stored or mode_store.find(connection, known.id)
    if _wanted(connection, service, stored, entry) == stored:
        return stored
    stored = mode_store.lock(connection, known.id)
    change(connection, known.id, stored, standing := _wanted(connection, service, stored, entry))
    for mode in ("off", "shadow"):
        if moved := [one for one in standing.features(mode) if stored.mode(one) != mode]:
            audit.add(
                connection, AuditEntry(now, "mode", "", known.id, subject=mode, detail=", ".join(moved))
            )
    # A repository that was never swept is new, and was live in name only.
    if known.swept_rules is not None:
        for warning in text.going_back(stored.features("live"), standing.features("live"), WITH_CHECKS):
            log.warning("features are no longer live", repo=known.name, mind=warning)
    return standing


async def modes_of(service: Service, known: KnownRepo) -> EffectiveModes:
    return await service.db.run(in_force, service, known)


def live_on(connection: Connection, service: Service, repo_id: int, *features: Feature) -> bool:
    """Whether any of the features may write now. It also takes a repository that the App has left."""
    found = repos.find_with_modes(connection, repo_id)
    standing = in_force(connection, service, *found) if found else mode_store.find(connection, repo_id)
    return any(map(standing.is_live, features))


@contextmanager
def withdrawing() -> Iterator[None]:
    """For a write that withdraws a pass: the only kind that is sent for a feature that is not live."""
    token = _WITHDRAWING.set(True)
    try:
        yield
    finally:
        _WITHDRAWING.reset(token)


def only_if_live(service: Service, repo_id: int, *features: Feature) -> AbstractContextManager[None]:
    """Inside, a write to GitHub's API raises NotLive unless one of the features is live at that moment."""

    def check(connection: Connection, write: str) -> NotLive | None:
        live = _WITHDRAWING.get() or live_on(connection, service, repo_id, *features)
        return None if live else NotLive(f"{write} was not sent, as it is for a feature that is not live")

    # That some feature is live need not be asked beside a narrower question.
    return checked(service.db, check, (repo_id, features), implies=(repo_id, FEATURES))


def _on_sweep(connection: Connection, service: Service, known: KnownRepo, standing: EffectiveModes) -> None:
    shadow_store.prune(connection, known.id, service.now() - KEEP_OBSERVATIONS)
    files = entry_for(service.config.modes, known.name).rule_files()
    if (digest := files.digest if files else "") != standing.trial_rules:
        stored = mode_store.lock(connection, known.id)
        change(connection, known.id, stored, replace(stored, trial_rules=digest))
    if files:
        queue.make_due(connection, Key("branch", known.id))
    if standing.pending:
        log.warning(
            "set to live, and still in shadow",
            repo=known.name,
            features=", ".join(standing.pending),
            next_step=f"pullwright shadow preview {known.name}",
        )


def _before_work(connection: Connection, service: Service, key: Key) -> bool:
    if (found := repos.find_with_modes(connection, key.repo_id)) is None:
        return True
    known, standing = found[0], in_force(connection, service, *found)
    if key.kind == "sweep" and standing.shadow_since:
        _on_sweep(connection, service, known, standing)
    return not standing.is_off


def within_modes(handler: Handler, while_off: Handler | None = None) -> Handler:
    """For all work on a repository: only `while_off` where all is off, and no write where nothing is live."""

    async def kept(service: Service, key: Key) -> float | None:
        if not key.repo_id:
            return await handler(service, key)
        work = handler if await service.db.run(_before_work, service, key) else while_off
        with only_if_live(service, key.repo_id, *FEATURES):
            return await work(service, key) if work else None

    return kept
