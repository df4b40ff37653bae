"""Decides whether the budgets can pay for a run. No I/O, and no clock.

A run under way counts as if it will last until its timeout, so runs that start together cannot overspend.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from bot.config.server.schema import Budget
from bot.model.scheduling import BudgetLimit, Period, PoolRequest, Reason, Usage, Wait

# Sums of floats must not turn down a run that fits exactly.
_ROUNDING = 1e-6
_Account = tuple[int, int]


def period(per: Period, now: datetime) -> tuple[datetime, datetime]:
    """Return when the present day, week or month began, and when it ends."""
    midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if per == "month":
        first = midnight.replace(day=1)
        return first, (first + timedelta(days=32)).replace(day=1)
    start = midnight - timedelta(days=midnight.weekday() if per == "week" else 0)
    return start, start + timedelta(days=7 if per == "week" else 1)


class BudgetTracker:
    """What each budget has spent, and has reserved for runs under way, during one scheduling decision."""

    def __init__(
        self, budgets: Sequence[Budget], spent: Mapping[Period, Sequence[Usage]], now: datetime
    ) -> None:
        """Start from `spent`, which has the runs that have ended in each budget's period."""
        self._budgets, self._now = budgets, now
        self._covers: dict[str, list[bool]] = {}
        self._spent: defaultdict[_Account, float] = defaultdict(float)
        self._set_aside: defaultdict[_Account, float] = defaultdict(float)
        for per, usages in spent.items():
            for usage in usages:
                for account, budget in self._accounts(usage):
                    self._spent[account] += usage.chip_hours if budget.per == per else 0

    def _accounts(self, of: PoolRequest | Usage) -> Iterator[tuple[_Account, Budget]]:
        if of.repo not in self._covers:
            self._covers[of.repo] = [budget.allows(of.repo) for budget in self._budgets]
        for index, budget in enumerate(self._budgets):
            payer = of.repo_id if budget.each == "repository" else of.author_id
            counted = self._covers[of.repo][index] and (not budget.pools or of.pool in budget.pools)
            if counted and payer is not None and payer not in budget.exempt:
                yield (index, payer), budget

    def set_aside(self, request: PoolRequest) -> None:
        for account, _ in self._accounts(request):
            self._set_aside[account] += request.most_chip_hours

    def objection(self, request: PoolRequest) -> tuple[Wait, bool] | None:
        """Return the most serious reason why a budget blocks the run, or None if no budget does.

        The flag is True if the run is refused, and False if it is only delayed.
        """
        if not request.chips or request.prioritised_at:
            return None
        found: list[tuple[tuple[bool, bool, datetime], Wait]] = []
        for account, budget in self._accounts(request):
            room = budget.chip_hours + _ROUNDING - request.most_chip_hours
            reason: Reason
            if room < 0:
                reason, refused = "over_budget", True
            elif room < self._spent[account]:
                reason, refused = "budget_spent", budget.when_spent == "refuse"
            elif room < self._spent[account] + self._set_aside[account]:
                reason, refused = "budget_in_use", False
            else:
                continue
            renews_at = period(budget.per, self._now)[1]
            allowance = BudgetLimit(
                budget.each, budget.chip_hours, budget.per, renews_at, request.most_chip_hours
            )
            found.append(((refused, reason != "budget_in_use", renews_at), Wait(reason, None, allowance)))
        if not found:
            return None
        (refused, _, _), wait = max(found, key=lambda each: each[0])
        return wait, refused
