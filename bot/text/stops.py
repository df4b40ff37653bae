"""Answers to a command that is written where it cannot work, or that has nothing to stop."""

from bot.model.people import Account

NEEDS_OWN_PARAGRAPH = "it must start a line of a plain paragraph. Send it in a comment of its own."
NOT_FROM_AN_EDIT = "it is never taken from an edited comment. Send it in a new one."
NOT_FROM_THE_DESCRIPTION = "it is never taken from the description. Send it in a comment."
EDITED_BY_ANOTHER = "more than one person has written this text. Send it in a new comment."
MAY_BE_AN_EXAMPLE = (
    "in a fold, in code or after other words, it may be only an example. Send it in a comment of its own."
)
IN_AN_OBJECTION = "it is part of a review that requests changes."
ALREADY_MERGED = "the pull request had been merged by the time it was read. Only a revert undoes that."
OBJECTION = "your request for changes"


def objection_is_an_opinion(account: Account) -> str:
    return (
        f"@{account.login}: under these rules, only someone who may approve can stop a pull request by "
        "requesting changes. To stop this one, comment `/hold`."
    )
