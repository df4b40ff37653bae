"""What Pullwright itself remembers about a pull request."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.model.cla import Listing, Signature
from bot.model.modes import FEATURES, Feature
from bot.model.people import Account, GrantKind
from bot.model.picks import Pick, PickKind, PickRequest
from bot.model.queue.decision import Removal
from bot.model.queue.places import PlaceInLine
from bot.model.queue.records import Ticket
from bot.model.restores import Restore
from bot.model.runs import Run
from bot.model.turns import Cause

# `started` is stored before the push or the merge, so that a landing which may have happened is never
# withdrawn unnoticed. `waiting` is a merge that GitHub refused as too early. A later reconcile asks again.
# `enqueued` is in GitHub's own merge queue.
LandingState = Literal[
    "wanted", "started", "waiting", "withdrawn", "in_review", "imported", "landed", "partly_landed", "failed",
    "enqueued",
]  # fmt: skip
# The states in which the change is on the branch that is the source of truth.
ON_THE_BRANCH: tuple[LandingState, ...] = ("imported", "landed", "partly_landed")
# The states in which the head may have left for the base branch, so that it is too late to change it.
LANDING_BEGUN: tuple[LandingState, ...] = ("started", "in_review", *ON_THE_BRANCH)
# Why the bot opened a pull request. `export` shows a pending internal change of a mirror.
Purpose = Literal["export"] | PickKind
BotPullState = Literal["open", "landed", "abandoned"]
FeedbackState = Literal["pending", "success", "failure"]
# `edit` rewrites a reply of the bot's. `retarget` changes the base branch from its first name to its second.
# `rebase` names a head and its base, and its text is the asker. That of `delete_branch` is the tip.
OutboxKind = Literal[
    "comment", "react", "label", "unlabel", "assign", "unassign", "cc", "uncc", "close", "reopen", "retitle",
    "edit", "retarget", "revert", "cherry-pick", "rebase", "delete_branch",
]  # fmt: skip


@dataclass(frozen=True)
class Grant:
    """A permission that one account gave for one commit on one base branch."""

    kind: GrantKind
    account: Account
    commit: str
    base: str
    at: datetime
    act: str
    """The id of the comment, review or label event that gave it."""
    right: str
    """The command whose right the account needed."""
    source: Literal["act", "trust", "rebase", "kept"] = "act"
    subject: str = ""
    """The one job or check that it covers, if not all."""
    reason: str = ""

    @property
    def id(self) -> str:
        return f"{self.act}:{self.kind}:{self.commit}:{self.subject}"


@dataclass(frozen=True)
class Hold:
    act: str
    account: Account
    at: datetime
    reason: str = ""


@dataclass(frozen=True)
class DecisionRecord:
    """The stored form of something that is decided only once. `bot.model.decisions` reads and writes it."""

    id: str
    outcome: str
    at: datetime
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class OutboxItem:
    """A one-time write, stored with the decision behind it and carried out until it has succeeded."""

    id: str
    kind: OutboxKind
    text: str = ""
    names: tuple[str, ...] = ()
    feature: Feature | None = None
    pick: PickRequest | None = None

    @property
    def features(self) -> tuple[Feature, ...]:
        """The features that this item is for. It is dropped once none of them is live."""
        return (self.feature,) if self.feature else FEATURES


@dataclass(frozen=True)
class Landing:
    commit: str
    base: str
    state: LandingState
    at: datetime
    reason: str = ""
    """The reason for this state, which is safe to show in public."""
    refusals: int = 0
    """How often GitHub has answered that it is too early to merge."""
    refused_in: str = ""
    """A digest of the circumstances of the last such answer."""
    ticket: Ticket | None = None
    """Its ticket for the merge queue. None where the rules require no job, so that it lands at once."""
    removal: Removal | None = None
    """Why the merge queue put it out, while its state is `failed` for that reason."""
    landed_as: str = ""
    """The branch's tip once it had landed, if that is known."""
    landed_on: str = ""
    """The branch's tip just before, if the merge queue landed it."""
    cause: Cause | None = None
    """Whose turn `reason` makes it. An earlier release stored none."""


@dataclass(frozen=True)
class BotPull:
    """A branch that the bot pushed, and the pull request that it opened for that branch."""

    number: int
    """The number of the change that it was made from, not its own. An export's branch is `test_NUMBER`."""
    branch: str
    base: str
    head: str
    """The newest commit that the bot is known to have put there."""
    state: BotPullState
    at: datetime
    """When it entered this state."""
    pull: int | None = None
    described: str = ""
    """The head whose title and description the pull request was last given."""
    foreign: str = ""
    """A head that was found not to be the bot's."""
    held_back: bool = False
    """Whether a newer revision was refused."""
    finished: bool = False
    """Whether the pull request is closed or merged, and the branch is removed."""
    purpose: Purpose = "export"
    """Why the bot opened it. The default is for records from before the purpose was stored."""
    pick: Pick | None = None
    """For a revert or cherry-pick, who asked for it and what is proven about `head`."""


@dataclass(frozen=True)
class Feedback:
    """The internal system's verdict on one commit. It has only what may be shown in public."""

    commit: str
    state: FeedbackState
    summary: str = ""
    url: str = ""


@dataclass(frozen=True)
class Records:
    live_since: datetime
    """When the bot went live on the repository. Earlier acts do nothing."""
    head_seen_at: datetime
    grants: tuple[Grant, ...] = ()
    holds: tuple[Hold, ...] = ()
    rulings: tuple[DecisionRecord, ...] = ()
    errands: tuple[OutboxItem, ...] = ()
    """The outbox: the one-time writes that are not yet carried out."""
    runs: tuple[Run, ...] = ()
    """The pull request's runs, oldest first."""
    landings: tuple[Landing, ...] = ()
    signatures: tuple[Signature, ...] = ()
    """The signatures of this pull request's people that are in force."""
    revoked: tuple[tuple[str, int], ...] = ()
    """The agreement and account id of each signature of theirs that stands revoked."""
    unbound: tuple[tuple[str, str], ...] = ()
    """The agreement and login of each imported entry that may be theirs, and has no account yet."""
    listings: tuple[Listing, ...] = ()
    """The entries on companies' lists that may cover this pull request's people."""
    column: str | None = None
    """Where the bot last put the card on the board."""
    export: BotPull | None = None
    """The record of a branch with the head branch's name. A name proves nothing: see `Snapshot.origin`."""
    feedback: Feedback | None = None
    """The internal system's report on the head."""
    restore: Restore | None = None
    """The last restore from a backup."""
    lifted: tuple[str, ...] = ()
    """The acts whose holds have been lifted."""
    upgraded_at: datetime | None = None
    """Until when this pull request was served by a release that read only paragraphs of unedited comments."""
    opened_with_head: bool = False
    """Whether GitHub announced the opening with this head, and has announced no push of it."""
    queue_place: PlaceInLine | None = None
    """Where it stands in the merge queue now."""
    shown_queue_place: PlaceInLine | None = None
    """The place that its status comment gives, which changes far less often."""
