"""Defines the mirror's refusals, each with one text for the operator and another that is safe in public."""

from collections.abc import Sequence

from bot.model.mirror import Difference, Exported, Refusal
from bot.model.turns import Cause

_OPERATOR = "The mirror is waiting for its operator. There is nothing for you to change."
_AGAIN = "The mirror could not finish and will try again. There is nothing for you to change."
_RETRYABLE = {Refusal.UNREACHABLE, Refusal.REJECTED, Refusal.RACE, Refusal.HOOK, Refusal.GIT}
# A refusal that gives the public no reason of its own is the operator's, whatever its kind.
_CAUSES = {
    Refusal.CONFLICT: Cause.LANDING_NEEDS_REBASE,
    Refusal.HIDDEN_UNICODE: Cause.LANDING_REFUSED,
    Refusal.ROUND_TRIP: Cause.LANDING_REFUSED,
    Refusal.UNSUPPORTED: Cause.LANDING_REFUSED,
    Refusal.DRIFT: Cause.LANDING_FAILED,
    Refusal.WRONG_COMMIT: Cause.LANDING_FAILED,
}


class MirrorError(Exception):
    """The mirror refused or failed to do something.

    `str(error)` may name internal paths, hosts and text. Only `public_reason` may be shown in public.
    """

    def __init__(
        self,
        kind: Refusal,
        detail: str,
        public_reason: str | None = None,
        *,
        retryable: bool = False,
        cause: Cause | None = None,
    ) -> None:
        super().__init__(detail)
        self.kind = kind
        self.retryable = retryable or kind in _RETRYABLE
        self.public_reason = public_reason or (_AGAIN if kind in _RETRYABLE else _OPERATOR)
        usual = (
            _CAUSES.get(kind) if public_reason else Cause.LANDING_UNDER_WAY if kind in _RETRYABLE else None
        )
        self.cause = cause or usual or Cause.LANDING_NOT_SET_UP
        """Whose turn it is, if this keeps a pull request from landing."""
        self.exported = Exported()
        """What an export or `follow` pushed before it reached the commit that it refused."""
        self.differences: tuple[Difference, ...] = ()
        """The files for which `adopt` needs a side."""


class FutureBranch(MirrorError):
    """A branch is listed under `branches`, but neither repository has it yet."""

    def __init__(self, name: str) -> None:
        super().__init__(Refusal.SETTINGS, f"neither repository has the branch {name} yet")


def listing(names: Sequence[str], limit: int = 10) -> str:
    """Format names for a message, with control characters and stray bytes spelled out."""
    shown = [name if name.isprintable() else ascii(name) for name in names[:limit]]
    return ", ".join(shown) + (f" and {len(names) - limit} more" if len(names) > limit else "")
