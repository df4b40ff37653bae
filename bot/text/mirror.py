"""What the public is told of the mirror. Nothing here takes internal text."""

from collections.abc import Sequence

from bot.model.records import BotPull, Feedback, Landing
from bot.text.escape import block, code
from bot.text.gates import Words
from bot.text.phrases import joined, short

NO_MIRROR = "The operator has set up no mirror for this repository."
RENAMED = "This repository was renamed. Its mirror is paused until the operator gives it the new name."
NAME_TAKEN = "The mirror under this name was set up for another repository. The operator has to look at it."
MIRROR_FILE_BROKEN = "The mirror is waiting for its operator. There is nothing for you to change."
GITHUB_TROUBLE = "GitHub did not answer as expected. There is nothing for you to change."
OWN_TROUBLE = "Pullwright met an error and logged it for its operator. There is nothing for you to change."
WOULD_DRIFT = (
    "This branch is exported from an internal repository, and a merge on GitHub would stop that. "
    "A maintainer sets land.via to mirror in the rule file."
)
REVIEW_DROPPED = "The internal review ended without this commit landing. Ask a maintainer why."
IMPORT_LOST = "The internal repository no longer holds this import. Ask a maintainer why."
EXPORT_SQUASHED = "GitHub cannot mark this pull request as merged, since its export was squashed or rebased"

PAST_RECALL = (
    "This commit was already in internal review, which Pullwright cannot call off. "
    "To stop it landing, a maintainer closes that review."
)
PAST_STOPPING = "This commit was already imported, so it lands unless a maintainer reverts it internally."
CLOSED_IN_REVIEW = f"Closing this pull request does not withdraw the change. {PAST_RECALL}"
CLOSED_AFTER_IMPORT = f"Closing this pull request does not withdraw the change. {PAST_STOPPING}"

OWN_EXPORT: Words = (
    "An internal change, shown here so that public tests run. It needs no agreement and no approval here, "
    "and shows as merged when it lands internally",
    "",
)
PROPOSED_EXPORT: Words = (
    "Changes that have landed internally. They need no agreement here, and a maintainer merges them",
    "",
)
FOREIGN_EXPORT: Words = (
    "The head is not a commit of the mirror's making, so it is not trusted and cannot land from here",
    "A maintainer deletes the branch, and the mirror opens it anew. Other work needs its own pull request.",
)
HELD_BACK = "A newer revision of this change could not be published. The mirror's operator has the reason."
PENDING_REFUSED = "A pending change could not be published. The mirror's operator has the reason."
_EXPORT_FOOTER = (
    "<sub>Pullwright opened this for a pending internal change, and force-pushes each revision. "
    "Please do not merge it or push to it.</sub>"
)


def export_body(description: str) -> str:
    return f"{description}\n\n{_EXPORT_FOOTER}".lstrip()


def export_ended(record: BotPull) -> str:
    if record.state == "landed":
        return f"The internal change landed as {record.head}."
    return "The internal change is no longer pending."


def what_landed(record: Landing, head: str, left: Sequence[str]) -> str:
    """Say which part of a pull request landed. `left` are its commits that came after the landed one."""
    parts = [f"{record.commit} has landed on {code(record.base)}."]
    if record.state == "partly_landed":
        parts.append("Its edits to files that exist only in public have not: they conflict with newer ones.")
    if head != record.commit:
        commits = joined([short(commit) for commit in left or [head]])
        parts.append(f"What was pushed after it was imported has not landed: {commits}.")
    step = "Merge the base branch in and settle the conflict. " if record.state == "partly_landed" else ""
    rest = f"{step}This pull request stays open, and the rest lands once its new head has passed the gates."
    return f"{' '.join(parts)}\n\n{rest}"


def reverted(head: str, revert: str, is_open: bool) -> str:
    step = (
        "This pull request is open: to try again, merge the base branch in and push the change anew."
        if is_open
        else "GitHub cannot reopen this pull request, so please open a new one to try again."
    )
    return f"This change ({short(head)}) was reverted by {revert}, whose message may say why.\n\n{step}"


def feedback(report: Feedback) -> tuple[str, str]:
    """Write the title and summary of the check that reports internal tests."""
    verb = {"pending": "are running", "success": "passed", "failure": "failed"}[report.state]
    parts = [f"The internal tests {verb} on {short(report.commit)}."]
    if report.summary:
        parts.append(block(report.summary))
    elif report.state == "failure":
        parts.append("No details were marked public. Ask a maintainer for them.")
    return f"Internal tests {verb}", "\n\n".join(parts)
