"""A two-way sync between a public repository and a folder of an internal one. Needs git alone."""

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
