"""The decision that follows a restore from a backup."""

from bot.model.decisions.base import Marker
from bot.model.restores import Restore


class RestoreCompared(Marker):
    """The pull request, or the default branch, has been compared with GitHub since this restore."""

    outcome = "compared"

    def __init__(self, restore: Restore) -> None:
        self.id = f"restored:{restore.restored_at.timestamp():.0f}"
