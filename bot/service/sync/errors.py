"""Catches the errors of each landing and sync step, so that one failure does not stop the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog
from prometheus_client import Counter

from bot.github.errors import GitHubError, Gone, RateLimited
from bot.mirror import MirrorError
from bot.model.turns import Cause
from bot.service.controls.pauses import Paused
from bot.service.runtime.workers import TryAgain
from bot.store.database import StoreError
from bot.text import mirror

log = structlog.get_logger()
REFUSALS = Counter("pullwright_mirror_refusals", "Mirror steps that were refused or failed.", ["kind"])


@dataclass
class SyncStep:
    """How one step of a landing or a sync ended. All fields are empty if it succeeded."""

    reason: str = ""
    """Why it did not finish, in words that are safe in public."""
    refused: bool = False
    """The same step would fail again until someone acts."""
    kind: str = ""
    """What went wrong: a `Refusal`, `github` or `error`. Empty for a pause, which is no fault."""
    detail: str = ""
    """For the operator alone."""
    cause: Cause | None = None
    """Whose turn `reason` makes it, on a pull request that this step keeps from landing."""


class ErrorCollector:
    """Runs steps, and lists those that failed and are worth retrying.

    An error's details may be private. They go to the log and the mirror's status, and never to the queue.
    """

    def __init__(self) -> None:
        self.to_retry: list[str] = []

    @contextmanager
    def step(self, name: str, **about: object) -> Iterator[SyncStep]:
        """Describe the block's error in the yielded step. Errors that affect all steps are raised."""
        step = SyncStep()
        try:
            yield step
        except (RateLimited, Gone, StoreError, TryAgain):
            raise
        except Paused as paused:
            if paused.pause.target.part == "repo":
                raise
            step.reason, step.cause = str(paused), Cause.LANDING_DELAYED
        except MirrorError as error:
            REFUSALS.labels(error.kind.value).inc()
            log.warning(f"{name} failed", kind=error.kind.value, detail=str(error), **about)
            step.reason, step.refused = error.public_reason, not error.retryable
            step.kind, step.detail, step.cause = error.kind.value, str(error), error.cause
        except GitHubError as error:
            log.warning(f"{name} failed", detail=str(error), **about)
            step.reason, step.kind, step.detail = mirror.GITHUB_TROUBLE, "github", str(error)
        except Exception as error:
            log.exception(f"{name} failed", **about)
            step.reason, step.kind, step.detail = mirror.OWN_TROUBLE, "error", type(error).__name__
            step.cause = Cause.LANDING_DELAYED
        if step.kind and not step.refused:
            self.to_retry.append(name)
