"""From a benchmark's paired timings to a change, its confidence interval and a verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from bot.model.runs import CONFIDENCE, Benchmark

# Two copies of equal code differ by up to about this much in every round, from where they lie in memory.
SMALLEST_CHANGE = 0.02


def _interval(differences: Sequence[float]) -> tuple[float, float, float]:
    """The Hodges-Lehmann estimate, between the limits that invert Wilcoxon's signed-rank test.

    Timings have outliers, and this assumes nothing of their spread: where the code is equal and the order is
    shuffled, a difference is as likely to have one sign as the other.
    """
    count = len(differences)
    averages = sorted((one + other) / 2 for one, other in combinations_with_replacement(differences, 2))
    spread = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
    reach = statistics.NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * spread
    outside = max(0, math.floor(len(averages) / 2 - reach - 0.5))
    return averages[outside], statistics.median(averages), averages[-1 - outside]


def compare(
    function: str, base: Sequence[float], head: Sequence[float], max_slowdown: float | None = None
) -> Benchmark:
    """Compare a function's times on the base and the head, round by round, so shared noise cancels."""
    ratios = [math.log(after / before) for before, after in zip(base, head, strict=True)]
    low, change, high = map(math.expm1, _interval(ratios))
    clear = (low > 0 or high < 0) and abs(change) >= SMALLEST_CHANGE
    compared = Benchmark(
        function, "unchanged" if not clear else "slower" if change > 0 else "faster",
        statistics.median(base), statistics.median(head), change, low, high, len(ratios),
    )  # fmt: skip
    return replace(compared, regressed=clear and max_slowdown is not None and low > max_slowdown)
