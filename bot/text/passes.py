"""What a check says when its pass has been withdrawn, or is kept back. Each is a title and a summary."""

from collections.abc import Sequence

from bot.text.gates import Words

_MAX_LISTED = 5

NOT_IN_RULES: Words = (
    "No longer in the rules",
    "The rules no longer give this pull request this check, so its earlier result does not count. "
    "If the branch still requires it, an admin of the repository must take it out of the branch's rules.",
)
NOT_LIVE: Words = (
    "No longer kept up to date",
    "The bot's operator has stopped the feature behind this check, so its pass was withdrawn. "
    "If the branch still requires it, an admin of the repository must take it out of the branch's rules.",
)
UNREADABLE: Words = (
    "The pull request could not be read",
    "The bot cannot tell whether this check still passes, so the pass was withdrawn. The bot keeps trying, "
    "and reports again once it has read the pull request. If that takes long, tell the bot's operator.",
)
OVER_LIMIT: Words = (
    "The pull request is too large to read",
    "It is past one of the bot's limits, so the bot cannot tell whether this check still passes, and the "
    "pass was withdrawn. Its author can open a new pull request for the change, and close this one.",
)
RIGHTS_UNKNOWN: Words = (
    "Waiting to confirm people's rights",
    "This check passes only while those who approved or overrode it have the right to, and GitHub did not "
    "say whether they still do. The bot keeps trying.",
)


def waits_for_others(number: int, others: Sequence[int]) -> Words:
    names = ", ".join(f"#{other}" for other in others[:_MAX_LISTED])
    if len(others) > _MAX_LISTED:
        names += " and others"
    return (
        f"Waiting for {names}, on the same commit",
        f"This check passes for #{number}, but not for {names}. GitHub shows one result for all pull "
        "requests on a commit, so it passes once it does for each of them. Closing those, or pushing a new "
        "commit to one branch alone, also ends the wait.",
    )
