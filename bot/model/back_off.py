"""Computes how long to wait before trying again."""

import math


def exponential_wait(first: float, doublings: int, longest: float = math.inf) -> float:
    """Return `first`, doubled so many times, and at most `longest`. A caller adds any jitter itself."""
    return min(first * 2.0 ** min(max(0, doublings), 20), longest)
