"""Which waiting runs start now, and why the others wait. No I/O, no clock, no randomness.

Each pool has one line. Authors take turns in it by how little they have had of the pool, and nobody is
passed over for long. Chips are kept for the first run that does not fit, and a run behind it starts only
if that cannot delay it.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from bot.model.scheduling import Booking, Capacity, PoolRequest, Reason, Usage, Wait, band, chip_hours
from bot.policy.budgets import BudgetTracker

MEMORY = timedelta(hours=24)
"""How long a run that has ended counts against its author's share."""
PATIENCE = timedelta(hours=1)
"""An author who has waited this long with no run admitted goes ahead of those who have had less."""
OVERDUE = 2 * PATIENCE
"""A run that has waited this long for chips is no longer passed by its own author's later runs."""
QUIET = timedelta(minutes=1)
"""The least time between two changes of what a check says about the wait."""

_Party = tuple[str, int]


@dataclass
class Decision:
    start: list[str] = field(default_factory=list)
    waits: dict[str, Wait] = field(default_factory=dict)
    refusals: dict[str, Wait] = field(default_factory=dict)


def _party(of: PoolRequest | Usage) -> _Party:
    return ("branch", of.repo_id) if of.author_id is None else ("author", of.author_id)


def _weight(ticket: PoolRequest) -> float:
    return chip_hours(max(1, ticket.chips), ticket.timeout)


class _Line:
    """One pool's waiting runs, in the order of their turns."""

    def __init__(self, tickets: Sequence[PoolRequest], recent: Sequence[Usage], now: datetime) -> None:
        self._now = now
        self._waiting = sorted((t for t in tickets if not t.admitted_at), key=lambda t: t.since)
        self._shares: defaultdict[_Party, float] = defaultdict(float)
        # A run without chips is no turn at the chips, nor the other way round.
        self._served: dict[tuple[_Party, bool], datetime] = {}
        for usage in recent:
            self._count(_party(usage), usage.chip_hours > 0, usage.share, usage.last_admitted)
        for ticket in tickets:
            if ticket.admitted_at:
                self._count(_party(ticket), ticket.chips > 0, _weight(ticket), ticket.admitted_at)

    def _count(self, party: _Party, with_chips: bool, share: float, at: datetime) -> None:
        self._shares[party] += share
        self._served[party, with_chips] = max(at, self._served.get((party, with_chips), at))

    def take_turn(self, ticket: PoolRequest) -> None:
        """Call it before asking for the next ticket. A run that a budget holds back uses up no turn."""
        self._count(_party(ticket), ticket.chips > 0, _weight(ticket), self._now)

    def _rank(self, ticket: PoolRequest) -> tuple[int, float, datetime, _Party]:
        party = _party(ticket)
        passed_over_since = max(ticket.since, self._served.get((party, ticket.chips > 0), ticket.since))
        if self._now - passed_over_since >= PATIENCE:
            return 0, 0, passed_over_since, party
        return 1, self._shares[party], ticket.since, party

    def __iter__(self) -> Iterator[PoolRequest]:
        urgent = (ticket for ticket in self._waiting if ticket.prioritised_at)
        yield from sorted(urgent, key=lambda ticket: ticket.prioritised_at or self._now)
        own: defaultdict[_Party, deque[PoolRequest]] = defaultdict(deque)
        for ticket in self._waiting:
            if not ticket.prioritised_at:
                own[_party(ticket)].append(ticket)
        ranks = sorted(self._rank(tickets[0]) for tickets in own.values())
        while ranks:
            tickets = own[heapq.heappop(ranks)[-1]]
            yield tickets.popleft()
            if tickets:
                heapq.heappush(ranks, self._rank(tickets[0]))


class _Room:
    """What one pool has free, and what it keeps for the first run that did not fit."""

    def __init__(self, capacity: Capacity, tickets: Sequence[PoolRequest], now: datetime) -> None:
        self._capacity, self._now = capacity, now
        self._held = [(t.admitted_at + t.timeout, t.chips) for t in tickets if t.admitted_at]
        self._kept_until: datetime | None = None
        self._spare = 0
        self._overdue: set[_Party] = set()

    def _keep_for(self, ticket: PoolRequest, free: int) -> None:
        """Find when it fits at the latest, going by the timeouts, and how many chips it then leaves over."""
        self._kept_until = self._now
        for ends_at, chips in sorted(self._held):
            if free >= ticket.chips:
                break
            self._kept_until, free = ends_at, free + chips
        self._spare = free - ticket.chips

    def admit(self, ticket: PoolRequest) -> Reason | None:
        """None if the run now holds its place; otherwise why it cannot."""
        reason = self._take(ticket)
        # Each later run of its author that slipped past it would start the author's wait anew, for ever.
        if reason in ("chips", "behind") and self._now - ticket.since >= OVERDUE:
            self._overdue.add(_party(ticket))
        return reason

    def _take(self, ticket: PoolRequest) -> Reason | None:
        full = len(self._held) >= self._capacity.slots
        if self._capacity.chips is not None and ticket.chips:
            free = self._capacity.chips - sum(chips for _, chips in self._held)
            if ticket.chips > free:
                if self._kept_until is None:
                    self._keep_for(ticket, free)
                return "chips"
            if not full and _party(ticket) in self._overdue and not ticket.prioritised_at:
                return "behind"
            if not full and self._kept_until and self._now + ticket.timeout > self._kept_until:
                if ticket.chips > self._spare:
                    return "behind"
                self._spare -= ticket.chips
        if full:
            return "slots"
        self._held.append((self._now + ticket.timeout, ticket.chips))
        return None


def schedule(
    tickets: Sequence[PoolRequest],
    capacities: Mapping[str, Capacity],
    recent: Sequence[Usage],
    purse: BudgetTracker,
    now: datetime,
) -> Decision:
    """`tickets` are those that wait and those admitted before. `recent` is the usage within `MEMORY`."""
    decision, by_pool = Decision(), defaultdict[str, list[PoolRequest]](list)
    for ticket in tickets:
        by_pool[ticket.pool].append(ticket)
        if ticket.admitted_at:
            purse.set_aside(ticket)
    for pool, claims in by_pool.items():
        line = _Line(claims, [usage for usage in recent if usage.pool == pool], now)
        room, position = _Room(capacities[pool], claims, now), 0
        for ticket in line:
            if objection := purse.objection(ticket):
                wait, refused = objection
                (decision.refusals if refused else decision.waits)[ticket.id] = wait
                continue
            line.take_turn(ticket)
            if reason := room.admit(ticket):
                position += 1
                decision.waits[ticket.id] = Wait(reason, position)
            else:
                purse.set_aside(ticket)
                decision.start.append(ticket.id)
    return decision


def worth_showing(booking: Booking, wait: Wait, now: datetime, siblings: int = 1) -> bool:
    """Whether the check should change. A move within a band of positions is not worth a write to GitHub.

    `siblings` is how many runs of its pull request wait. They share its hourly writes, which results need.
    """

    def coarse(wait: Wait) -> Wait:
        # These two alternate whenever chips come free, so a check has one sentence for both.
        reason = "chips" if wait.reason == "behind" else wait.reason
        return replace(wait, reason=reason, position=wait.position and band(wait.position)[0])

    if booking.shown is None or booking.shown_at is None:
        return True
    return coarse(booking.shown) != coarse(wait) and now - booking.shown_at >= QUIET * siblings
