"""The work queue: one leased row for each thing that is due to be worked on.

An event raises the row's generation. A worker clears only the generation that it read, so whatever arrives
meanwhile makes the row due again. Times are the database's, so that all processes agree on them.
"""

from bot.store.work_queue.claiming import Turns, claim, has_suspect, oldest_due, waits
from bot.store.work_queue.enqueue import make_due
from bot.store.work_queue.failures import PARK_AFTER, PARK_AFTER_LAPSES, Stuck, backlog, failing, retry
from bot.store.work_queue.keys import KINDS, Key, Kind
from bot.store.work_queue.lease import (
    LEASE_SECONDS,
    Claim,
    excuse,
    has_lease,
    note_stall,
    note_well,
    put_back,
    release,
    renew,
)

__all__ = [
    "KINDS",
    "LEASE_SECONDS",
    "PARK_AFTER",
    "PARK_AFTER_LAPSES",
    "Claim",
    "Key",
    "Kind",
    "Stuck",
    "Turns",
    "backlog",
    "claim",
    "excuse",
    "failing",
    "has_lease",
    "has_suspect",
    "make_due",
    "note_stall",
    "note_well",
    "oldest_due",
    "put_back",
    "release",
    "renew",
    "retry",
    "waits",
]  # fmt: skip
