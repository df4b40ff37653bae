"""The week that `busy_week.py` plays. Every figure here is an assumption; none was measured on a project."""

import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
PULLS = 150
AUTHORS = 30  # The nth is 1/n as active as the first. Every fifth is an outsider.
AREAS = {"docs/page.md": 0.1, "src/model.py": 0.7, "kernels/dot.py": 0.2}
OPENED_AS_DRAFT = 0.4
DRAFT_PUSHES, READY_PUSHES = 5, 3  # Means of geometric distributions.
DRAFT_PUSHES_ASKED_FOR = 0.15
QUICK_FOLLOW_UPS, QUICK_MINUTES, OTHER_MINUTES = 0.3, 8, 120
SAME_CHANGE = 0.2  # A reworded commit, a squash or a clean rebase.
FAULTY, SEEN_IN_REHEARSAL = 0.25, 0.5
FLAKY, RETEST_AFTER = 0.03, timedelta(minutes=20)
LANDS, REVIEW_MINUTES = 0.85, 180
CLASHES = 0.05  # The share of pull requests to code that break one which is in review at the same time.

CHIPS, CPU_SLOTS = 64, 16
MINUTES = {"unit": 20, "multi-host": 15, "nightly": 60, "rehearsal": 10}  # Medians; a failure takes as long.
JOBS = {
    "unit": {
        "accelerator": "v6e-8",
        "timeout": "45m",
        "when": {"paths": ["src/**", "kernels/**"]},
        "triggers": ["pull_request", "landed"],
    },
    "multi-host": {"accelerator": "v6e-32", "timeout": "30m", "when": {"paths": ["kernels/**"]}},
    "nightly": {"accelerator": "v6e-64", "timeout": "2h", "schedule": "0 3 * * *"},
}


@dataclass(frozen=True)
class Push:
    at: datetime
    change: int
    """Pushes with the same number give the same tree when merged into the same base."""
    draft: bool
    asked: bool
    faulty: bool
    seen_in_rehearsal: bool


@dataclass(frozen=True)
class Story:
    number: int
    author: int
    path: str
    pushes: tuple[Push, ...]
    """The last is neither a draft nor faulty."""
    lands_after: timedelta | None
    """From when the last push has passed."""


def is_outsider(author: int) -> bool:
    return author % 5 == 0


def _geometric(dice: random.Random, mean: float) -> int:
    return 1 + int(math.log(1 - dice.random()) / math.log(1 - 1 / mean))


def _in_working_hours(at: datetime) -> datetime:
    """People work from 08:00 to 20:00. What falls later moves to the next morning."""
    return at if 8 <= at.hour < 20 else at + timedelta(hours=12)


def _story(dice: random.Random, number: int) -> Story:
    at = MONDAY + timedelta(days=dice.randrange(5), hours=dice.uniform(8, 20))
    drafts = _geometric(dice, DRAFT_PUSHES) if dice.random() < OPENED_AS_DRAFT else 0
    total, pushes = drafts + _geometric(dice, READY_PUSHES), list[Push]()
    for index in range(total):
        last, before = index == total - 1, pushes[-1] if pushes else None
        if before and dice.random() < SAME_CHANGE and not (last and before.faulty):
            change, faulty, seen = before.change, before.faulty, before.seen_in_rehearsal
        else:
            change, faulty = index, not last and dice.random() < FAULTY
            seen = faulty and dice.random() < SEEN_IN_REHEARSAL
        pushes.append(Push(at, change, index < drafts, dice.random() < DRAFT_PUSHES_ASKED_FOR, faulty, seen))
        quick = dice.random() < QUICK_FOLLOW_UPS
        gap = dice.expovariate(1 / QUICK_MINUTES) if quick else OTHER_MINUTES * dice.lognormvariate(0, 1)
        at = _in_working_hours(at + timedelta(minutes=gap))
    [author] = dice.choices(range(1, AUTHORS + 1), [1 / n for n in range(1, AUTHORS + 1)])
    [path] = dice.choices(list(AREAS), list(AREAS.values()))
    review = timedelta(minutes=REVIEW_MINUTES * dice.lognormvariate(0, 1))
    return Story(number, author, path, tuple(pushes), review if dice.random() < LANDS else None)


def week(seed: int, pulls: int = PULLS) -> list[Story]:
    dice = random.Random(seed)
    return [_story(dice, number) for number in range(1, pulls + 1)]


def clashes(seed: int, stories: list[Story]) -> list[tuple[int, int]]:
    """Return pairs of pull requests that pass alone and fail together. Their last pushes are neighbours."""
    dice = random.Random(repr((seed, "clashes")))
    code = sorted(
        (each for each in stories if each.path.endswith(".py")), key=lambda each: each.pushes[-1].at
    )
    return [(first.number, second.number) for first, second in pairwise(code) if dice.random() < CLASHES]


def fixed_at(seed: int, found_at: datetime, *which: object) -> datetime:
    """When the fix for a late fault or a clash is pushed. It takes as long as any push that is not quick."""
    minutes = OTHER_MINUTES * random.Random(repr((seed, "fix", which))).lognormvariate(0, 1)
    return _in_working_hours(found_at + timedelta(minutes=minutes))


def luck(seed: int, job: str, *which: object) -> tuple[timedelta, bool]:
    """How long a run takes, and whether it fails by chance. The same under every policy."""
    dice = random.Random(repr((seed, job, which)))
    return timedelta(minutes=MINUTES[job] * dice.lognormvariate(0, 0.2)), dice.random() < FLAKY
