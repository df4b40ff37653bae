"""Keeping one stuck pull request or branch from holding up the rest of a landing pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog
from prometheus_client import Counter

from bot.github.errors import GitHubError, Gone, RateLimited
from bot.mirror import MirrorError
from bot.store.database import StoreError
from bot.text import mirror

log = structlog.get_logger()
REFUSALS = Counter("pullwright_mirror_refusals", "Mirror steps that were refused or failed.", ["kind"])


@dataclass
class Step:
    reason: str = ""
    """Why it did not finish, in words that are safe in public."""
    refused: bool = False
    """The same step would fail again until someone acts."""


class Troubles:
    """Details go to the log alone, since the queue's own record of a failure is shown elsewhere."""

    def __init__(self) -> None:
        self.to_retry: list[str] = []

    @contextmanager
    def step(self, name: str, **about: object) -> Iterator[Step]:
        step = Step()
        try:
            yield step
        except (RateLimited, Gone, StoreError):
            raise
        except MirrorError as error:
            REFUSALS.labels(error.kind.value).inc()
            log.warning(f"{name} failed", kind=error.kind.value, detail=str(error), **about)
            step.reason, step.refused = error.public_reason, not error.retryable
        except GitHubError as error:
            log.warning(f"{name} failed", detail=str(error), **about)
            step.reason = mirror.GITHUB_TROUBLE
        except Exception:
            log.exception(f"{name} failed", **about)
            step.reason = mirror.OWN_TROUBLE
        if step.reason and not step.refused:
            self.to_retry.append(name)
