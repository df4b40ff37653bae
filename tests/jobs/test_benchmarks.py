"""The statistics of a benchmark, on simulated timings."""

import random

import pytest

from bot.config.rules.jobs import Benchmarks
from bot.jobs.results.benchmarks import compare

ROUNDS = Benchmarks(functions=["bench.py:f"]).rounds


def trials(base, head, count=400, rounds=ROUNDS, spikes=0.0, **rule):
    chance = random.Random(48)

    def times(micros):
        slowed = (3 if chance.random() < spikes else 1 for _ in range(rounds))
        return [micros * 1e-6 * chance.gauss(1, 0.05) * factor for factor in slowed]

    return [compare("f", times(base), times(head), **rule) for _ in range(count)]


def share(results, holds):
    return sum(map(holds, results)) / len(results)


def test_with_5_percent_noise_it_finds_7943_against_7643_and_the_interval_holds_the_truth():
    results = trials(7943, 7643)
    assert share(results, lambda each: each.verdict == "faster") >= 0.90
    assert share(results, lambda each: each.low < 7643 / 7943 - 1 < each.high) >= 0.97
    assert (results[0].base_seconds, results[0].head_seconds) == pytest.approx((7943e-6, 7643e-6), rel=0.02)


@pytest.mark.parametrize("keys", [{}, {"spikes": 0.1}, {"rounds": 10}])
def test_equal_code_is_seldom_flagged(keys):
    assert share(trials(7943, 7943, **keys), lambda each: each.verdict != "unchanged") <= 0.05


def test_only_a_slowdown_that_is_surely_over_the_limit_is_a_regression():
    def regressed(head, **rule):
        return share(trials(1000, head, count=50, **rule), lambda each: each.regressed)

    assert regressed(1120, max_slowdown=0.05) == 1
    assert regressed(1040, max_slowdown=0.05) == regressed(800, max_slowdown=0) == regressed(2000) == 0


def test_a_machine_that_drifts_does_not_hide_a_change():
    base = [1 + index for index in range(ROUNDS)]
    compared = compare("f", base, [time * 1.03 for time in base])
    assert (compared.verdict, compared.change) == ("slower", pytest.approx(0.03))


def test_a_steady_difference_too_small_to_blame_on_the_code_is_shown_but_not_flagged():
    compared = compare("f", [1.0] * ROUNDS, [1.01] * ROUNDS, max_slowdown=0)
    assert (compared.verdict, compared.regressed, compared.low) == ("unchanged", False, pytest.approx(0.01))
