"""What a pull request is told when it is too large to work on."""

from bot.text.status import STATUS_MARK


def over_limit(reason: str) -> str:
    """Write the status comment of a pull request that is too large. `reason` is our wording of the limit."""
    return (
        f"{STATUS_MARK}\n### Too large for the bot\n\n"
        f"The bot has stopped working here, because {reason}. It obeys no commands on this pull request, "
        "passes none of its checks, and will not land it.\n\n"
        "The author can open a new pull request for the change, with a new commit at its head. "
        "The bot also goes on here once this one is back under the limit."
    )


def in_short(reason: str) -> str:
    """Write the dashboard's line for a pull request that is too large."""
    return f"Too large for the bot: {reason}"
