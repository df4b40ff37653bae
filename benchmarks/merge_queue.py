"""The merge queue in the busy week: chip-hours, time from approval to landing, and hours of red main.

Pullwright's queue is the real `decide_queue`. `--sweep` tries other values of `land.queue`, and `--speed`
times a decision about 100 ready pull requests. Exits 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

import busy_week_workload as workload
import rival_queues
from busy_week import POLICIES, Week
from queue_week import WeekWithoutQueue, WeekWithQueue

from bot.policy.queue import decide_queue

EVERY_PUSH, CANCELLING, *_, TODAY = POLICIES
BASELINE, SERIAL, SPECULATIVE = "Cancel superseded runs, no queue", "Serial queue", "Speculative queue"
PLAIN, TWO_STEPS = "Pullwright's queue", "Pullwright's queue, two steps"
Weeks = Callable[[int, int], Week]
ROWS: dict[str, Weeks] = {
    "Run every push, no queue": partial(WeekWithoutQueue, EVERY_PUSH),
    BASELINE: partial(WeekWithoutQueue, CANCELLING),
    SERIAL: partial(WeekWithQueue, TODAY, decide=rival_queues.serial, two_steps=False),
    SPECULATIVE: partial(WeekWithQueue, TODAY, decide=rival_queues.speculative, two_steps=False),
    PLAIN: partial(WeekWithQueue, TODAY, decide=decide_queue, two_steps=False),
    f"{SERIAL}, two steps": partial(WeekWithQueue, TODAY, decide=rival_queues.serial, two_steps=True),
    f"{SPECULATIVE}, two steps": partial(
        WeekWithQueue, TODAY, decide=rival_queues.speculative, two_steps=True
    ),
    TWO_STEPS: partial(WeekWithQueue, TODAY, decide=decide_queue, two_steps=True),
}
SWEEP: dict[str, Weeks] = {
    f"batch {batch}, parallel {parallel}": partial(
        WeekWithQueue,
        replace(TODAY, queue={"batch": batch, "parallel": parallel}),
        decide=decide_queue,
        two_steps=True,
    )
    for batch, parallel in ((1, 1), (3, 1), (6, 1), (12, 1), (6, 2), (6, 3))
}


def mean_figures(weeks: Weeks, seeds: range, pulls: int) -> dict[str, float]:
    each = [weeks(seed, pulls).play().figures() for seed in seeds]
    keys = dict.fromkeys(key for week in each for key in week)
    return {key: statistics.mean(week.get(key, 0) for week in each) for key in keys}


def targets(rows: dict[str, dict[str, float]]) -> dict[str, bool]:
    share = rows[TWO_STEPS]["chip_hours"] / rows[BASELINE]["chip_hours"]
    cheapest_rival = min(rows[SERIAL]["chip_hours"], rows[SPECULATIVE]["chip_hours"])
    return {
        f"Two steps take {share:.1%} of the chip-hours of cancelling; at most 40%": share <= 0.4,
        "Main is never red": not (rows[PLAIN]["red_hours"] or rows[TWO_STEPS]["red_hours"]),
        "Plain jobs take fewer chip-hours than in both rival queues": rows[PLAIN]["chip_hours"]
        < cheapest_rival,
        "Plain jobs land no later than in the serial queue, by the median": (
            rows[PLAIN]["median_to_land"] <= rows[SERIAL]["median_to_land"]
        ),
    }


def speed() -> dict[str, bool]:
    """Time the decision when 100 pull requests are approved at once, after a week that fills the snapshot.

    A decision includes building the snapshot, and every round of questions.
    """
    week = WeekWithQueue(TODAY, 1, workload.PULLS, decide_queue, two_steps=False)
    week.play()
    week.now, week.events = max(run.created_at for run in week.seen.values()), []
    turn, week.turn = week.turn, lambda: None
    for story in workload.week(2, 100):
        push = replace(story.pushes[-1], at=week.now)
        week.push(replace(story, number=1000 + story.number, pushes=(push,), lands_after=None), push)
    week.play()
    for number in range(1001, 1101):
        week.land(week.changes[number])
    times = list[float]()

    def timed_turn() -> None:
        started = time.process_time()
        week.plan()
        times.append(1000 * (time.process_time() - started))
        turn()

    week.turn = timed_turn
    week.at(week.now + timedelta(seconds=1), timed_turn)
    week.play()
    said = f"{len(times)} decisions drain 100 pull requests: median {statistics.median(times):.0f} ms"
    return {f"{said}, slowest {max(times):.0f} ms; under 100 ms": max(times) < 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many weeks to average")
    parser.add_argument("--pulls", type=int, default=workload.PULLS, help="pull requests in a week")
    parser.add_argument("--sweep", action="store_true", help="compare values of land.queue, with two steps")
    parser.add_argument("--speed", action="store_true", help="time the decision")
    parser.add_argument("--json", action="store_true", help="print every figure, and judge no target")
    options = parser.parse_args()
    chosen = {} if options.speed else SWEEP if options.sweep else ROWS
    first = 101 if options.sweep else 1  # The defaults are not chosen on the weeks that judge them.
    seeds = range(first, first + options.seeds)
    rows = {name: mean_figures(weeks, seeds, options.pulls) for name, weeks in chosen.items()}
    if options.json:
        print(json.dumps(rows, indent=2))
        return
    for name, row in rows.items():
        print(
            f"{name:34}{row['chip_hours']:6.0f} chip-hours ({row.get('chip_hours_queue', 0):4.0f} queue), "
            f"to land {row['median_to_land']:4.0f} min (p90 {row['p90_to_land']:4.0f}), "
            f"red {row['red_hours']:4.1f} h, {row.get('innocent_thrown_out', 0):.1f} innocent thrown out"
        )
    met = speed() if options.speed else {} if options.sweep else targets(rows)
    for target, is_met in met.items():
        print(f"{'met   ' if is_met else 'MISSED'} {target}")
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    main()
