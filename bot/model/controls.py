"""Defines the operator's pauses, and the entries of the audit trail."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

# `import` is all that a mirror writes inward, and `export` all that it writes in public.
Part = Literal["repo", "landing", "import", "export", "pool"]
EVERY_REPO = 0
EVERY_POOL = ""


@dataclass(frozen=True)
class Target:
    """What one pause stops. A pool belongs to no repository."""

    part: Part
    repo_id: int = EVERY_REPO
    pool: str = EVERY_POOL


@dataclass(frozen=True)
class Pause:
    target: Target
    actor: str
    reason: str
    """Why it is paused. This text is public, and not yet escaped."""
    since: datetime


@dataclass(frozen=True)
class Pauses:
    """All that is paused at one moment."""

    all: tuple[Pause, ...] = ()

    def stopping(self, repo_id: int, *parts: Part) -> Pause | None:
        """Return the pause of the whole repository, or else that of the first paused part."""
        found = {pause.target: pause for pause in self.all}
        targets = (Target(part, id) for part in ("repo", *parts) for id in (repo_id, EVERY_REPO))
        return next((found[target] for target in targets if target in found), None)

    def of_pool(self, pool: str) -> Pause | None:
        targets = (Target("pool", pool=pool), Target("pool"))
        return next((pause for pause in self.all if pause.target in targets), None)


@dataclass(frozen=True)
class AuditEntry:
    """One entry of the audit trail.

    It is for admins alone, as `detail` may be internal. No field is escaped.
    """

    at: datetime
    action: str
    """`grant`, `override`, `revoke`, `merge`, `import`, `export`, `pause`, `resume`, or another verb."""
    actor: str = ""
    """A GitHub login, or `terminal:USER`. Empty for the bot itself."""
    repo_id: int | None = None
    pull: int | None = None
    commit: str = ""
    subject: str = ""
    """What was acted on, such as a kind of grant, a branch or a pool."""
    detail: str = ""
    actor_id: int | None = None
    serial: int = 0
    """Its place in the trail, once it is stored."""
