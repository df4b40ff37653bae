"""Decides which commit a hunt tests next, or how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from bot.model.culprits import BisectResult, Ending, Outcome
from bot.policy.culprits.odds import Odds, Result

# How likely a culprit must be before it is named. A short search can afford to confirm it; a long one stops
# sooner, unless there is reason for doubt.
CONFIDENCE = 0.97
CONFIDENCE_IF_SHORT = 0.998
CONFIDENCE_IN_DOUBT = 0.9995
SHORT_RUNS = 6
_CONFIDENCE_OF_RANGE = _CONFIDENCE_OF_CHANCE = 0.99
MAX_RUNS = 30
"""Runs on CPUs cost no chip-hours, so the budget alone would not end a hunt."""
_MAX_VOID = 3


@dataclass(frozen=True)
class Search:
    commits: Sequence[str]
    """The last green commit first, and the red one last. They may be one and the same."""
    trials: Sequence[BisectResult]
    """Oldest first. The stored ones include the two runs that began the hunt."""
    hints: Sequence[BisectResult] = ()
    """Results that may not be about this failure. They show where to look first, and prove nothing."""
    can_narrow: bool = False
    """Whether the failing tests' names are known."""
    is_paired: bool = False
    """Whether each run measures the green commit too, as a benchmark does."""
    is_flaky: bool = False
    """Whether the job often fails by chance."""
    will_revert: bool = False
    """Whether the rules open the revert of what is found."""


@dataclass(frozen=True)
class SearchStep:
    """The range that is left, and either an ending or a commit to test."""

    passes: int
    fails: int
    ending: Ending | None = None
    commit: str = ""
    narrowed: bool = False


class _Evidence:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._numbers = {commit: number for number, commit in enumerate(search.commits)}
        self.fresh = [trial for trial in search.trials if not trial.is_stored]

    def count(self, number: int, *outcomes: Outcome) -> int:
        """Count the hunt's own runs on a commit that ended so."""
        commit = self._search.commits[number]
        return sum(trial.commit == commit and trial.outcome in outcomes for trial in self.fresh)

    def results(self, trials: Sequence[BisectResult]) -> list[Result]:
        clear = (trial for trial in trials if trial.outcome in ("pass", "fail"))
        return [(self._numbers[trial.commit], trial.outcome == "fail") for trial in clear]

    def untestable(self) -> set[int]:
        """The commits that cannot be built, keep losing their machines, or fail in another way."""
        return {
            self._numbers[trial.commit]
            for trial in self._search.trials
            if trial.outcome == "skip"
            or (trial.outcome == "unclear" and not trial.is_narrowed)
            or (trial.outcome == "void" and self.count(self._numbers[trial.commit], "void") > 1)
        } - {number for number, _ in self.results(self.fresh)}

    def narrows(self, number: int) -> bool:
        """Tell whether the failing tests alone will do on a commit.

        They may fail only after other tests, and a commit that is older than they are cannot run them.
        """
        narrowed, red = [trial for trial in self.fresh if trial.is_narrowed], self._search.commits[-1]
        return self._search.can_narrow and not any(
            (trial.outcome == "pass" and trial.commit == red)
            or (trial.outcome == "unclear" and self._numbers[trial.commit] >= number)
            for trial in narrowed
        )


def _check_ends(search: Search, evidence: _Evidence) -> int | Ending | None:
    """Rule out chance and the outside world. Returns a commit to test, an ending, or None if both are out."""
    red = len(search.commits) - 1
    if not evidence.count(red, "fail"):
        if evidence.count(red, "pass", "skip", "unclear") < 2:
            return red
        return "chance" if evidence.count(red, "pass") else "unsure"
    if not red:
        return "outside"
    if search.is_paired or evidence.count(0, "pass"):
        return None
    if evidence.count(0, "fail") > 1:
        return "outside"
    return "baseline" if evidence.count(0, "skip", "unclear") > 1 else 0


def _confidence(search: Search, evidence: _Evidence, suspect: int) -> float:
    has_passed_since = any(
        number >= suspect and not failed for number, failed in evidence.results(search.trials)
    )
    if search.will_revert or search.is_flaky or has_passed_since:
        return CONFIDENCE_IN_DOUBT
    return CONFIDENCE_IF_SHORT if len(evidence.fresh) < SHORT_RUNS else CONFIDENCE


def _bisect(search: Search, evidence: _Evidence, odds: Odds) -> int | SearchStep:
    red, results = len(search.commits) - 1, evidence.results(search.trials)
    results += [(0, False)] if search.is_paired else []
    testable = sorted(set(range(red + 1)) - evidence.untestable() | {0, red})
    passes, fails = max(pairwise(testable), key=lambda ends: odds.between(*ends))
    if odds.of_none >= _CONFIDENCE_OF_CHANCE:
        return SearchStep(0, red, "chance")
    is_likely = odds.between(passes, fails) >= _confidence(search, evidence, fails)
    if not is_likely or odds.of_none >= 1 - _CONFIDENCE_OF_CHANCE:
        return odds.most_telling(testable[1:] if search.is_paired else testable)
    # Nobody is blamed on odds alone: the commit must have failed, and the one before it must have passed.
    for number, failed in ((fails, True), (passes, False)):
        if (number, failed) not in results:
            return number
    return SearchStep(passes, fails, "found" if fails - passes == 1 else "skipped")


def next_step(search: Search) -> SearchStep:
    """Decide how a hunt goes on, once all of its runs have ended."""
    evidence, red = _Evidence(search), len(search.commits) - 1
    left, choice = (0, red), _check_ends(search, evidence)
    if choice is None:
        odds = Odds(red, evidence.results(search.trials), evidence.results(search.hints), search.is_flaky)
        if isinstance(found := _bisect(search, evidence, odds), SearchStep):
            return found
        left, choice = odds.likely_range(_CONFIDENCE_OF_RANGE), found
    if isinstance(choice, str):
        return SearchStep(*left, choice)
    if sum(trial.outcome == "void" for trial in evidence.fresh[-_MAX_VOID:]) == _MAX_VOID:
        return SearchStep(*left, "machines")
    if len(evidence.fresh) >= MAX_RUNS:
        return SearchStep(*left, "unsure")
    return SearchStep(*left, None, search.commits[choice], evidence.narrows(choice))
