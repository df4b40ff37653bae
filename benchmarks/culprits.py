"""How often a hunt names the right commit, and in how many runs. It drives the real decision.

Run it as `python -m benchmarks.culprits [SEED]`. It exits with 1 if the first row misses a target.
"""

import random
import sys
from dataclasses import dataclass, replace
from functools import cache

from bot.model.culprits import BisectResult, Outcome
from bot.policy.culprits.search import Search, SearchStep, next_step

HUNTS = 1000
# For the rows whose figures are close to a target.
HUNTS_FOR_TARGETS = 20_000
# Most hunts begin alike, and the decision is pure.
_next_step = cache(next_step)


@dataclass(frozen=True)
class World:
    """A flaky run fails the very tests that the culprit does, so nothing but repeating tells them apart."""

    commits: int = 30
    flakes: float = 0.03
    """How often a sound commit fails."""
    misses: float = 0
    """How often a broken commit passes."""
    unbuildable: float = 0
    has_culprit: bool = True
    is_flaky: bool = False
    will_revert: bool = False


@dataclass(frozen=True)
class Score:
    right: float
    innocent: float
    runs: float

    @property
    def meets_targets(self) -> bool:
        return self.right >= 0.95 and self.innocent <= 0.01 and self.runs <= 9


def hunt(world: World, chance: random.Random) -> tuple[SearchStep, int | None, int]:
    """Play one hunt. Returns how it ended, the true culprit, and all the runs that it asked for."""
    commits = tuple(map(str, range(world.commits + 1)))
    culprit = chance.randint(1, world.commits) if world.has_culprit else None
    unbuildable = {one for one in commits[1:-1] if chance.random() < world.unbuildable}
    trials = [
        BisectResult(commits[0], "pass", is_stored=True),
        BisectResult(commits[-1], "fail", is_stored=True),
    ]
    search = Search(commits, (), is_flaky=world.is_flaky, will_revert=world.will_revert)
    while not (step := _next_step(replace(search, trials=tuple(trials)))).ending:
        is_broken = culprit is not None and int(step.commit) >= culprit
        fails = chance.random() < (1 - world.misses if is_broken else world.flakes)
        outcome: Outcome = "skip" if step.commit in unbuildable else "fail" if fails else "pass"
        trials.append(BisectResult(step.commit, outcome))
    return step, culprit, len(trials) - 2


def score(world: World, hunts: int = HUNTS, seed: int = 0) -> Score:
    chance = random.Random(seed)
    played = [hunt(world, chance) for _ in range(hunts)]
    named = [step.fails == culprit for step, culprit, _ in played if step.ending == "found"]
    return Score(sum(named) / hunts, named.count(False) / hunts, sum(runs for *_, runs in played) / hunts)


def main(seed: int = 0) -> int:
    usual = World()
    both_ways = replace(usual, misses=0.03)
    very_flaky = World(flakes=0.3, has_culprit=False)
    worlds = {
        "3% of sound runs fail": usual,
        "The same, with `culprits.revert`": replace(usual, will_revert=True),
        "3% of broken runs pass as well": both_ways,
        "Both ways, with `culprits.revert`": replace(usual, misses=0.03, will_revert=True),
        "10% of commits cannot be built": replace(usual, unbuildable=0.1),
        "The culprit fails only half of its runs": replace(usual, misses=0.5),
        "No culprit": replace(usual, has_culprit=False),
        "No culprit, and 30% of runs fail": very_flaky,
        "The same, once the job is known to be flaky": replace(very_flaky, is_flaky=True),
        "1 commit, which is the culprit": replace(usual, commits=1),
        "1 commit, no culprit, and 30% of runs fail": replace(very_flaky, commits=1),
        "4 commits, and the culprit fails half of its runs": replace(usual, commits=4, misses=0.5),
    }
    scores = {
        name: score(world, HUNTS_FOR_TARGETS if world in (usual, both_ways) else HUNTS, seed)
        for name, world in worlds.items()
    }
    print("| 30 commits | Culprit named | Innocent named | Mean runs |\n|---|---|---|---|")
    for name, one in scores.items():
        print(f"| {name} | {one.right:.1%} | {one.innocent:.1%} | {one.runs:.2f} |")
    return 0 if next(iter(scores.values())).meets_targets else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
