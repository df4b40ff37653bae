"""The two ways to put a commit on a branch: GitHub's merge, and the mirror's import.

A lander only writes. Its caller decides what may land, holds the repository's lease, and sets the guards
that are checked before each write.
"""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

from bot.github import merge_queue
from bot.github.errors import Refused
from bot.github.merging import NeedsRebase, Overtaken, Stacked, TooEarly
from bot.github.writer import Writer
from bot.mirror import Imported, ImportState, Mirror, MirrorError, PullChange
from bot.mirror.conflicts import NeedsSettling
from bot.model.pulls import Pull, Repo
from bot.model.records import Landing, LandingState
from bot.model.turns import Cause
from bot.policy.landing import merge_waits
from bot.service.runtime.context import RepoContext
from bot.service.sync.lookup import Mirrored
from bot.text import merging

Action = Literal["merge", "import", "enqueue"]
_IMPORT_STATES: dict[ImportState, LandingState] = {
    ImportState.IN_REVIEW: "in_review",
    ImportState.PUBLIC_ONLY: "landed",
}


@dataclass(frozen=True)
class LandingOutcome:
    """The result of trying to land one commit."""

    state: LandingState
    reason: str = ""
    action: Action | None = None
    """What the bot did, for the audit log."""
    unconfirmed: bool = False
    """The bot had tried, and later found it done: GitHub's answer was lost, or somebody else was quicker."""
    record: Landing | None = None
    """The row to store, if more changes than its state and reason."""
    landed_as: str = ""
    landed_on: str = ""
    cause: Cause | None = None
    again_in: float = 0
    """If the landing is still under way, the seconds until it is tried again."""


class Lander(Protocol):
    async def land(self, pull: Pull, landing: Landing) -> LandingOutcome:
        """Land the commit that `landing` names.

        If this raises, the commit may have landed all the same, so mark the landing as started first.
        """


@dataclass(frozen=True)
class GitHubMerge:
    """Lands by asking GitHub to merge, squash or rebase the pull request, or to queue it where it must."""

    context: RepoContext
    repo: Repo
    method: str
    may_enqueue: bool = False

    async def land(self, pull: Pull, landing: Landing) -> LandingOutcome:
        try:
            if self.may_enqueue and pull.has_merge_queue:
                await merge_queue.enqueue(self.context.client, self.repo.name, pull, landing.commit)
                return LandingOutcome("enqueued", action="enqueue")
            tip = await Writer(self.context.client, self.repo, pull).merge(self.method, landing.commit)
        except Overtaken:
            raise
        except TooEarly as early:
            if again_in := merge_waits.hold_batch_for(landing, early.message, early.merge_state):
                under_way = replace(landing, state="started", refusals=landing.refusals + 1)
                return LandingOutcome("started", record=under_way, again_in=again_in)
            now = self.context.now()
            waiting = merge_waits.put_off(landing, pull, early.message, early.merge_state, now)
            return LandingOutcome("waiting", record=waiting)
        except Refused as refusal:
            reason = merging.STACKED if isinstance(refusal, Stacked) else f"GitHub said: {refusal.message}"
            cause = Cause.LANDING_NEEDS_REBASE if isinstance(refusal, NeedsRebase) else Cause.LANDING_FAILED
            return LandingOutcome("failed", reason, cause=cause)
        return LandingOutcome("landed", action="merge", landed_as=tip)


@dataclass(frozen=True)
class MirrorImport:
    """Lands by importing the commit into the internal repository. The sync exports it later."""

    mirrored: Mirrored

    async def land(self, pull: Pull, landing: Landing) -> LandingOutcome:
        change = PullChange(
            number=pull.number,
            commit=landing.commit,
            ref=f"refs/pull/{pull.number}/head",
            title=pull.title,
            body=pull.body,
            origin=f"{pull.head_owner}:{pull.head_branch}",
            url=pull.url,
            author=pull.author.login if pull.author else "",
        )
        imported = await self.mirrored.run(landing.base, lambda mirror: _import_or_hand_over(mirror, change))
        return LandingOutcome(_IMPORT_STATES.get(imported.state, "imported"), action="import")


def _import_or_hand_over(mirror: Mirror, change: PullChange) -> Imported:
    """Import a change. If only a maintainer can settle its conflicts, push it to a branch and raise."""
    try:
        return mirror.import_pull(change)
    except NeedsSettling as refusal:
        try:
            marked = mirror.import_pull(change, mark_conflicts=True)
        except MirrorError as error:
            raise MirrorError(
                refusal.kind, f"{refusal} (that failed: {error})", refusal.public_reason, cause=refusal.cause
            ) from None
        if not marked.conflicts:
            return marked
        detail = f"private text has no proven place; settle {marked.review_branch}, and land it"
        raise MirrorError(refusal.kind, detail, refusal.public_reason, cause=refusal.cause) from None
