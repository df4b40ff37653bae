"""Times the reconciles for a burst of events on one pull request: one at once, and one at its end."""

from dataclasses import dataclass

from bot.store.work_queue import Key

# Opening a pull request with ten labels sends eleven events, all but together.
TOGETHER_SECONDS = 0.05
# A burst is over after this much quiet. The queue makes sure that an endless one is still reconciled.
QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class Timing:
    delay: float
    postpones: bool = False
    """The work waits for this delay even if it was due sooner."""


class Bursts:
    """Remembers each pull request's current burst of events.

    This only saves work: a replica that forgot a burst, or never saw it, reconciles once more.
    """

    def __init__(self) -> None:
        self._spans: dict[Key, tuple[float, float]] = {}

    def timing(self, key: Key, now: float) -> Timing:
        first, last = self._spans.pop(key, (now, now))
        if now - last >= QUIET_SECONDS:
            first = now
        self._spans[key] = (first, now)
        if now - first < TOGETHER_SECONDS:
            return Timing(TOGETHER_SECONDS)
        return Timing(QUIET_SECONDS, postpones=True)

    def forget_old(self, now: float) -> None:
        """Drop the bursts that are over. `_spans` is ordered by last event, so they come first."""
        while self._spans and now - self._spans[oldest := next(iter(self._spans))][1] >= QUIET_SECONDS:
            del self._spans[oldest]
