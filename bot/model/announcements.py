"""Changes that are known to have happened on GitHub, whose API can take seconds to show them."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Kind = Literal[
    "entry", "diff_entry", "edit", "deletion", "dismissal", "label", "field", "check", "status", "push",
    "own_edit", "own_check",
]  # fmt: skip


@dataclass(frozen=True)
class Announcement:
    """One change on GitHub, as a webhook or the reply to a write reported it.

    The bot waits until the API shows the change, and never takes the announcement itself as state.

    kind                  subject                               value
    entry, diff_entry     a new comment's or review's node id
    edit                  the node id                           the new text's fingerprint
    deletion, dismissal   the node id
    label                 its name in lower case                `labeled` or `unlabeled`
    field                 such as `head` or `draft`             its new value
    check                 the run's id and name                 its conclusion, if it has ended
    status                its context                           its state
    push                  the branch                            the old and the new tip
    own_edit              the node id                           the old text's fingerprint
    own_check             the run's id and name                 its old external id
    """

    about: str
    """What changed: a pull request's number, a commit's id, or a branch's full ref."""
    kind: Kind
    subject: str
    value: str = ""
    at: datetime | None = None
    """When it happened by GitHub's clock, in whole seconds."""
    own: bool = False
    """Whether the bot made this comment or check, and so would make it again if a read did not show it."""


@dataclass(frozen=True)
class StoredAnnouncement:
    announcement: Announcement
    age: float
    """The seconds since it was stored."""


def fingerprint(text: str) -> str:
    """Return a short digest of a text. It ignores white space, on which webhooks and the API may differ."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]
