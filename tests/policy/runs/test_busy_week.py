"""The simulation keeps working as the code that it drives changes."""

import json
import subprocess
import sys

from tests.support.pages import ROOT


def test_each_saving_lowers_the_chip_hours_and_every_landed_commit_is_tested():
    command = (sys.executable, ROOT / "benchmarks/busy_week.py", "--seeds", "1", "--pulls", "20", "--json")
    weeks = [week for [week] in json.loads(subprocess.check_output(command)).values()]
    costs = [week["chip_hours"] for week in weeks]
    assert costs == sorted(set(costs), reverse=True)
    assert all(week["landed_tested"] == week["landed"] == weeks[0]["landed"] > 0 for week in weeks)
    assert [bool(week["reused"]) for week in weeks] == [False, False, False, True, True]


def test_every_queue_lands_the_same_pull_requests_once_their_late_faults_are_mended():
    command = (sys.executable, ROOT / "benchmarks/merge_queue.py", "--seeds", "1", "--pulls", "8", "--json")
    weeks = json.loads(subprocess.check_output(command))
    assert len({week["landed"] for week in weeks.values()}) == 1
    late = [week for name, week in weeks.items() if name.endswith("two steps")]
    assert [(week["red_hours"], week["thrown_out"] > 0) for week in late] == [(0, True)] * 3
