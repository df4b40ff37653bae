"""What a sweep does for a repository in shadow: drops old observations, and notices new local rules."""

from dataclasses import replace
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from bot.config.server.modes import entry_for
from bot.model.modes import EffectiveModes
from bot.service.controls import mode_store, modes
from bot.service.controls.modes import ModeControl
from bot.service.shadow import store as shadow_store
from bot.store import work_queue
from bot.store.repos import KnownRepo
from bot.store.work_queue import Key

log = structlog.get_logger()
KEEP_OBSERVATIONS = timedelta(days=90)


def on_sweep(
    connection: Connection, mode_control: ModeControl, known: KnownRepo, effective: EffectiveModes
) -> None:
    shadow_store.prune(connection, known.id, mode_control.clock() - KEEP_OBSERVATIONS)
    files = entry_for(mode_control.configured, known.name).rule_files()
    if (digest := files.digest if files else "") != effective.trial_rules:
        stored = mode_store.lock(connection, known.id)
        modes.change(
            connection, known.id, stored, replace(stored, trial_rules=digest), mode_control.clean_ups
        )
    if files:
        work_queue.make_due(connection, Key("branch", known.id))
    if effective.pending:
        log.warning(
            "set to live, and still in shadow",
            repo=known.name,
            features=", ".join(effective.pending),
            next_step=f"pullwright shadow preview {known.name}",
        )
