"""What is said on GitHub after a restore from a backup."""

from bot.model.restores import Restore
from bot.text.phrases import moment

PAUSED = "It was restored from a backup, and waits for the operator to check that."
FROM_CHECK = "Pullwright was restored from a backup, and knows this run from its check alone."
BASE_IN_DOUBT = "Pullwright was restored from a backup, and cannot tell which base branch was tested."
IMPORT_FAILED = "Pullwright was restored from a backup, and knows of this failure from its check alone."
HELD_BY_LABEL = "Its label was still on when Pullwright was restored from a backup"
NOT_COMPARED = "Pullwright was restored from a backup, and cannot tell whether this run has ended."


def not_obeyed_again(restore: Restore) -> str:
    return (
        "Pullwright was restored from a backup. Approvals and commands that allow something, given between "
        f"{moment(restore.taken_at)} and {moment(restore.restored_at)}, no longer count. "
        "Give those that are still needed again."
    )
