"""Describes the state of a mirror at its last sync."""

from dataclasses import dataclass
from datetime import datetime

# With any other fault, both repositories were read.
_CUT_OFF = ("unreachable", "git", "github", "settings", "error")


@dataclass(frozen=True)
class Fault:
    kind: str
    """A `Refusal`, such as `drift` or `leak`; or `github`, or `error`."""
    public: str
    """The only part that may be shown in public."""
    detail: str
    since: datetime

    @property
    def cuts_off(self) -> bool:
        """Whether the two repositories could not be compared, so that neither lag nor drift is known."""
        return self.kind in _CUT_OFF


@dataclass(frozen=True)
class Flow:
    """One direction of a mirrored branch."""

    behind: int = 0
    """How many commits wait to be synced. For exports, this number and their age are internal."""
    behind_since: datetime | None = None
    ok_at: datetime | None = None
    """When a sync last ended with nothing refused."""
    carried_at: datetime | None = None
    """When a commit was last carried to the other side."""
    fault: Fault | None = None


@dataclass(frozen=True)
class MirrorStatus:
    repo_id: int
    branch: str
    """The public branch. Empty if the mirror's settings could not be used at all."""
    checked_at: datetime
    outward: Flow = Flow()
    inward: Flow = Flow()
    pending: Fault | None = None
    """Why a pending internal change is not shown as a pull request."""

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(filter(None, (self.outward.fault, self.inward.fault, self.pending)))

    @property
    def is_cut_off(self) -> bool:
        faults = filter(None, (self.outward.fault, self.inward.fault))
        return not self.branch or any(fault.cuts_off for fault in faults)

    @property
    def drift(self) -> Fault | None:
        return next((fault for fault in self.faults if fault.kind == "drift"), None)

    @property
    def leak(self) -> Fault | None:
        return next((fault for fault in self.faults if fault.kind == "leak"), None)
