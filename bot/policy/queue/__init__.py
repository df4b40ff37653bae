"""Decides what a merge queue tests, lands and removes. No I/O, no clock, no randomness."""

from bot.policy.queue.decide import decide_queue

__all__ = ["decide_queue"]
