"""Tracks GitHub's clock, by which our JWTs are judged, our tokens expire and every act is dated."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime

import structlog

log = structlog.get_logger()
_TOLERANCE = 2.0


class Clock:
    def __init__(self) -> None:
        self.skew = 0.0
        """The seconds by which GitHub is ahead of this machine. Zero unless a reply proves otherwise."""

    def __call__(self) -> float:
        return time.time() + self.skew

    def learn(self, date: str, sent: float, received: float) -> None:
        """Correct the skew from a reply's Date header.

        The header is in whole seconds, and was stamped between our own clock's `sent` and `received`.
        """
        try:
            at = parsedate_to_datetime(date)
        except (ValueError, OverflowError):
            return
        stamped = at.replace(tzinfo=at.tzinfo or UTC).timestamp()
        least, most = stamped - received, stamped + 1 - sent
        if not least - _TOLERANCE <= self.skew <= most + _TOLERANCE:
            self.skew = 0.0 if least <= 0 <= most else min(max(self.skew, least), most)
            log.warning("going by GitHub's clock", seconds_ahead_of_ours=round(self.skew))
