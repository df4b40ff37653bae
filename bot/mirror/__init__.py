"""Syncs a public repository with a folder of an internal one, in both directions, using only git."""

from bot.mirror.errors import MirrorError
from bot.mirror.mirror import Mirror, default_cache_dir
from bot.model.mirror import (
    Exported,
    Imported,
    ImportState,
    Landed,
    Pending,
    PendingState,
    PullChange,
    Refusal,
    Revert,
    Stage,
    Synced,
)

__all__ = [
    "Exported",
    "ImportState",
    "Imported",
    "Landed",
    "Mirror",
    "MirrorError",
    "Pending",
    "PendingState",
    "PullChange",
    "Refusal",
    "Revert",
    "Stage",
    "Synced",
    "default_cache_dir",
]
