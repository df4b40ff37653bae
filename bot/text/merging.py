"""Why GitHub has not merged a pull request, and what becomes of one that landed and stayed open."""

from bot.model.records import Landing
from bot.text.escape import code

STACKED = (
    "This pull request is part of a stack, and Pullwright does not merge stacks, since GitHub would "
    "merge those below it too. Take it out of the stack, or merge the stack by hand."
)
_TOO_EARLY = "The merge has to wait: "
_STILL_COMPUTING = "GitHub is still working out whether the change merges cleanly."


def is_undecided(message: str, merge_state: str) -> bool:
    return "not mergeable" in message.lower() and merge_state != "blocked"


def too_early(message: str, merge_state: str) -> str:
    """Say why GitHub would not merge yet. Its own "not mergeable" would read as a conflict."""
    return _TOO_EARLY + (
        _STILL_COMPUTING if is_undecided(message, merge_state) else f"GitHub said: {message}"
    )


def is_too_early(reason: str) -> bool:
    return reason.startswith(_TOO_EARLY)


def waiting(reason: str) -> tuple[str, str]:
    """The landing gate's summary and next step."""
    return _TOO_EARLY + code(
        reason.removeprefix(_TOO_EARLY), 600
    ), "It goes on by itself once GitHub allows it."


def landed_but_open(record: Landing) -> str:
    usual = "GitHub did not mark this pull request as merged, which it promises only for the default branch"
    return (
        f"{record.commit} has landed on {code(record.base)}.\n\n"
        f"{record.reason or usual}, so Pullwright is closing it. There is nothing left for you to do."
    )
