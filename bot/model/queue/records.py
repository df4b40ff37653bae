"""What Pullwright stores about a merge queue. It is JSON, so a new field needs a default."""

from dataclasses import dataclass, field
from datetime import datetime

from bot.model.queue.decision import BaseState, Candidate, QueuePosition
from bot.model.queue.places import PlaceInLine


@dataclass(frozen=True)
class Ticket:
    """What the queue must know of a ready pull request. The pull request's own plan works it out."""

    jobs: tuple[str, ...] = ()
    """The check names of the required jobs that apply to it, and that nobody has overridden."""
    trusted: bool = False
    granted: bool = False
    """Whether any job may run on its commit. If not, only those in `jobs` may, and it is tested alone."""
    changes_rules: bool = False
    prioritised_at: datetime | None = None
    returns: int = 0
    """How often the commit has come back after the queue put it out."""
    overridden: tuple[str, ...] = ()
    cleared_at: datetime | None = None
    """When its turn to be merged came, so that `land.check` may pass. The queue sets it and takes it back."""


@dataclass(frozen=True)
class Batch:
    """A candidate that has passed, and whose members are being landed one after another."""

    candidate: Candidate
    onto: str
    """The branch's tip before the first of them."""
    trees: tuple[str, ...]
    """The tree that the branch must have before the first member, and after each."""
    rules: str
    """A digest of the rules under which it passed."""
    tickets: tuple[Ticket, ...]
    """Each member's ticket when it passed."""
    expires_at: datetime | None = None
    """When a quarantine lapses without which it would not have passed."""


@dataclass(frozen=True)
class QueueRecord:
    """One base branch's queue, as its last decision left it."""

    base: str
    decided_at: datetime
    tip: str = ""
    untested: str = ""
    """Why the tip must be tested before anything more lands, if it must."""
    red: str = ""
    """What fails on the branch, from when it is found to be red until it is known not to be."""
    export_awaited: str = ""
    """The tip at which it last waited for the mirror to export internal commits."""
    batch: Batch | None = None
    base_state: BaseState = field(default_factory=BaseState)
    candidates: tuple[Candidate, ...] = ()
    positions: tuple[QueuePosition, ...] = ()
    shown: tuple[PlaceInLine, ...] = ()
    """The places that the members' status comments give."""
    in_shadow: bool = False
    """Whether this is only what the queue would do."""
    outside_trouble: str = ""
    """Why outside systems give no result for its members, if they do not."""
    unrunnable: str = ""
    """Why a job that its members need cannot be started, if one cannot."""

    @property
    def is_idle(self) -> bool:
        """Whether nothing is under way, so that only a new member calls for another decision."""
        in_doubt = self.untested or self.base_state.state in ("checking", "red")
        return not (in_doubt or self.batch or self.candidates or self.positions)
