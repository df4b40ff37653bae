"""Weighs which commit is the culprit, given runs that may each be wrong.

A plain bisection is lost after one flaky run. Here every run only shifts the odds, by Bayes' rule, between
"commit N broke it" and "nothing broke, the job is flaky". Commits are numbered from 0, the last green one.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

Result = tuple[int, bool]
"""A commit's number, and whether the run failed."""

FLAKE_RATE = 0.03
"""How often a sound commit is taken to fail."""
# How often a broken commit fails, each with its prior weight: nearly always, or now and then, as with a race.
_BROKEN = ((0.988, 0.096), (0.5, 0.004))
# How often every commit fails if none is to blame.
_UNBROKEN = ((FLAKE_RATE, 0.88), (0.35, 0.02))
_KNOWN_FLAKY = 25
"""How many times likelier it is that a job is just flaky, once it has been seen to be."""
# However many hints agree, they may all be beside the point.
_HINTS_HOLD = 0.9


def _entropy(chance: float) -> float:
    return -sum(part * math.log(part) for part in (chance, 1 - chance) if part > 0)


def _chance(rate: float, failed: bool) -> float:
    return rate if failed else 1 - rate


def _likelihoods(suspects: int, results: Sequence[Result], rate: float) -> list[float]:
    """For each suspect, the logarithm of the results' chance if it is the culprit."""
    steps = [0.0] * (suspects + 1)
    for number, failed in results:
        steps[0] += math.log(_chance(rate, failed))
        steps[number] += math.log(_chance(FLAKE_RATE, failed) / _chance(rate, failed))
    return list(accumulate(steps))[:suspects]


def _prior(suspects: int, hints: Sequence[Result]) -> list[float]:
    logs = _likelihoods(suspects, hints, _BROKEN[0][0])
    best = max(logs)
    hinted = [math.exp(one - best) for one in logs]
    total = sum(hinted)
    return [_HINTS_HOLD * one / total + (1 - _HINTS_HOLD) / suspects for one in hinted]


class Odds:
    """The chance of each explanation, after some results."""

    def __init__(
        self, suspects: int, results: Sequence[Result], hints: Sequence[Result], is_flaky: bool
    ) -> None:
        prior = _prior(suspects, hints)
        broken = {
            rate: [
                math.log(weight * share) + one
                for share, one in zip(prior, _likelihoods(suspects, results, rate), strict=True)
            ]
            for rate, weight in _BROKEN
        }
        unbroken = {
            rate: math.log(weight * (_KNOWN_FLAKY if is_flaky and rate > FLAKE_RATE else 1))
            + sum(math.log(_chance(rate, failed)) for _, failed in results)
            for rate, weight in _UNBROKEN
        }
        every = [*unbroken.values(), *(one for logs in broken.values() for one in logs)]
        best = max(every)
        scale = best + math.log(sum(math.exp(one - best) for one in every))
        self._unbroken = {rate: math.exp(one - scale) for rate, one in unbroken.items()}
        # For each commit, the chance that it is broken already.
        self._broken_by = {
            rate: [0.0, *accumulate(math.exp(one - scale) for one in logs)] for rate, logs in broken.items()
        }
        self._suspects = suspects

    @property
    def of_none(self) -> float:
        """The chance that no commit is to blame."""
        return sum(self._unbroken.values())

    def between(self, passes: int, fails: int) -> float:
        """The chance that the culprit is after `passes`, and no later than `fails`."""
        return sum(sums[fails] - sums[passes] for sums in self._broken_by.values())

    def likely_range(self, confidence: float) -> tuple[int, int]:
        """The commits between which the culprit lies, if there is one."""
        last, numbers = self._suspects, range(self._suspects + 1)
        tail = (1 - confidence) / 2 * self.between(0, last)
        passes = max(number for number in numbers[:-1] if self.between(0, number) <= tail)
        return passes, min(number for number in numbers[passes + 1 :] if self.between(number, last) <= tail)

    def _information(self, number: int) -> float:
        """What a run on this commit is expected to tell."""
        cases = list(self._unbroken.items())
        for rate, sums in self._broken_by.items():
            cases += [(rate, sums[number]), (FLAKE_RATE, sums[-1] - sums[number])]
        fails = sum(rate * weight for rate, weight in cases)
        return _entropy(fails) - sum(_entropy(rate) * weight for rate, weight in cases)

    def most_telling(self, numbers: Iterable[int]) -> int:
        return max(numbers, key=self._information)
