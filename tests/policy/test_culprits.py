"""The search for a culprit, on a branch in memory whose commits are numbered from the last green one."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.culprits import World, score
from bot.config.rules.jobs import JobRule
from bot.config.rules.schema import Rules
from bot.model.culprits import Hunt, HuntFinding
from bot.model.runs import Benchmark, FailedTest, Rehearsal, Run, RunResult
from bot.model.subjects import BranchTip
from bot.policy.culprits.breakages import job_health
from bot.policy.culprits.hunts import HuntSnapshot, decide_hunt
from bot.text import culprits as text

NOW = datetime(2026, 1, 1, tzinfo=UTC)
PASS = RunResult("success", ran_on="tpu", chip_hours=1)
FAIL = RunResult("failure", ran_on="tpu", chip_hours=1, failed_tests=(FailedTest("multiplies", ""),))
OTHER = replace(FAIL, failed_tests=(FailedTest("adds", ""),))
BOTH = replace(FAIL, failed_tests=(*OTHER.failed_tests, *FAIL.failed_tests))
CRASH = replace(FAIL, failed_tests=())
UNBUILT = replace(CRASH, is_unbuilt=True)
LOST = RunResult("failure", infrastructure=True)
SLOWER = replace(
    CRASH, benchmarks=(Benchmark("a.py:f", "unchanged"), Benchmark("a.py:g", "slower", regressed=True))
)
JOB = {"run": "true", "accelerator": "v6e-8", "schedule": "0 3 * * *", "timeout": "15m"}


def run_on(commit, result, job=JOB, id=None, name="nightly", needs=()):
    request = JobRule.model_validate(job).run_request(
        id or f"{name} {commit}", name, BranchTip("schedule"),
        commit=str(commit), base="main", base_commit=str(commit), trusted=True, needs=needs,
    )  # fmt: skip
    return Run(request, 1, None, "done" if result else "queued", NOW, result=result)


def hunt_of(red, commits=(), finding=None):
    finding = finding or HuntFinding(None, "0", red.request.commit, len(commits) - 1)
    return Hunt("hunt", "nightly", "main", red.request.id, red.request.commit, commits, commits, NOW, finding)


def play(world, failure=FAIL, job=JOB, length=16, culprits=None, build=None, **known):
    """Hunt to the end. `world` gives a request's result. Returns the finding and all the requests."""
    job = job | ({"needs": "build"} if build else {})
    jobs = {"nightly": job} | ({"build": build} if build else {})
    rules = Rules.model_validate({"version": 1, "jobs": jobs, "culprits": culprits or {}})
    red = run_on(length, failure, job)
    history = [
        run_on(0, known.pop("before", PASS), known.pop("green_job", job)),
        *known.pop("between", ()),
        red,
    ]
    hunt, runs = hunt_of(red, tuple(map(str, range(length + 1)))), []
    hunt = replace(hunt, known=tuple(test.name for test in history[0].result.failed_tests))
    needs = [run_on(length, PASS, build, name="build").request] if build else []
    while (plan := decide_hunt(HuntSnapshot(hunt, red, needs, runs, history, **known), rules)).runs:
        runs += [Run(request, 1, None, "done", NOW, result=world(request)) for request in plan.runs]
        assert len({run.request.id for run in runs}) == len(runs)
    return plan.finding, [run.request for run in runs]


def broken_at(culprit, failure=FAIL, **at):
    """A world in which commits fail from `culprit` on. `c7=UNBUILT` is an exception for commit 7."""
    return lambda asked: at.get(f"c{asked.commit}", failure if int(asked.commit) >= culprit else PASS)


def new_test(asked):
    """The culprit adds the failing test, so asking an earlier commit for it alone is an error."""
    return FAIL if int(asked.commit) >= 5 else CRASH if asked.bisect.tests else PASS


def only_after_other_tests(asked):
    return FAIL if int(asked.commit) >= 5 and not asked.bisect.tests else PASS


@pytest.mark.parametrize(
    ("world", "how", "ending", "left"),
    [
        (broken_at(1), {}, "found", "0..1"),
        (broken_at(16), {}, "found", "15..16"),
        (broken_at(1), {"length": 1}, "found", "0..1"),
        (broken_at(5, c8=UNBUILT, c7=OTHER, c9=LOST), {}, "found", "4..5"),
        (broken_at(5, UNBUILT), {"failure": UNBUILT}, "found", "4..5"),
        (broken_at(5, CRASH), {"failure": CRASH}, "found", "4..5"),
        (new_test, {}, "found", "4..5"),
        (only_after_other_tests, {}, "found", "4..5"),
        (broken_at(5, c4=UNBUILT, c5=UNBUILT), {}, "skipped", "3..6"),
        (broken_at(9, c5=OTHER, c6=OTHER, c7=OTHER, c8=OTHER), {}, "skipped", "4..9"),
        (lambda _: PASS, {}, "chance", "0..16"),
        (lambda _: FAIL, {}, "outside", "0..16"),
        (lambda _: FAIL, {"length": 0}, "outside", "0..0"),
        (lambda _: FAIL, {"green_job": JOB | {"run": "older"}}, "definition", "0..16"),
        (broken_at(5, c0=UNBUILT), {}, "baseline", "0..16"),
        (lambda _: OTHER, {}, "unsure", "0..16"),
        (lambda _: LOST, {}, "machines", "0..16"),
        (broken_at(5), {"culprits": {"chip_hours": 0}}, "budget", "0..16"),
        (broken_at(5), {"job": JOB | {"secrets": "pypi"}}, "side_effects", "0..16"),
        (broken_at(5), {"build": {"run": "true", "identity": "uploader"}}, "side_effects", "0..16"),
        (broken_at(5), {"job": {"workflow": "deploy.yml"}}, "side_effects", "0..16"),
        (broken_at(5), {"job": JOB | {"secrets": "hub", "bisect": True}}, "found", "4..5"),
        (broken_at(5), {"job": JOB | {"bisect": False}}, "stopped", "0..16"),
    ],
)
def test_how_a_hunt_ends_and_the_range_that_it_leaves(world, how, ending, left):
    finding, asked = play(world, **how)
    assert (finding.ending, f"{finding.passes}..{finding.fails}") == (ending, left)
    assert bool(asked) == (ending not in ("budget", "side_effects", "stopped"))
    assert ("was not found" in text.verdict(finding)) == (ending != "found")
    assert (f"`{left}`" in text.verdict(finding)) == (ending not in ("found", "chance", "outside"))


def test_the_failure_is_repeated_and_the_green_commit_is_tried_before_any_other():
    _, asked = play(broken_at(5), job=JOB | {"retries": 2})
    assert [one.commit for one in asked[:2]] == ["16", "0"]
    assert {(one.bisect.tests, one.reusable, "retries" in one.definition) for one in asked} == {
        (("multiplies",), False, False)
    }


def test_tests_from_a_members_log_reach_the_script_and_no_text():
    private = replace(FAIL, failed_tests=(), members_failed_tests=FAIL.failed_tests, log_is_private=True)
    finding, asked = play(broken_at(5, private), private)
    assert asked[0].bisect.tests == ("multiplies",) and "multiplies" not in repr(finding)


@pytest.mark.parametrize("accelerator", ["v6e-8", "custom/next"])
def test_even_runs_that_hang_stay_within_the_budget_and_blame_nobody(accelerator):
    def hangs_after_the_first_two(asked):
        most = 8 * 2 * JobRule.model_validate_json(asked.definition).timeout / timedelta(hours=1)
        return (
            broken_at(5)(asked)
            if asked.commit in ("0", "16")
            else RunResult("timed_out", ran_on="tpu", chip_hours=most)
        )

    job, added = JOB | {"shards": 2, "accelerator": accelerator}, {"custom/next": 8}
    finding, _ = play(hangs_after_the_first_two, job=job, culprits={"chip_hours": 5}, custom_chips=added)
    assert finding.ending == "budget" and 4.9 < finding.chip_hours <= 5


def test_a_budget_that_runs_out_leaves_a_narrower_range_with_the_culprit_in_it():
    finding, asked = play(broken_at(5), culprits={"chip_hours": 6.5}, length=64)
    assert (finding.ending, len(asked)) == ("budget", 6)
    assert int(finding.passes) < 5 <= int(finding.fails) < 64


def test_a_failure_in_rehearsal_is_hunted_on_cpus_whatever_the_budget():
    rehearsed = replace(FAIL, ran_on="cpu", chip_hours=0, rehearsal=Rehearsal(False))
    job, world = JOB | {"rehearse": True}, broken_at(5, rehearsed)
    finding, asked = play(
        lambda one: replace(world(one), chip_hours=0), rehearsed, job, culprits={"chip_hours": 0}
    )
    assert finding.fails == "5" and all(one.rehearsal_only for one in asked)
    on_chips = replace(FAIL, rehearsal=Rehearsal(True))
    assert not any(one.rehearsal_only for one in play(broken_at(5, on_chips), on_chips, job)[1])


def test_a_commit_is_built_once_and_skipped_if_that_fails():
    def world(asked):
        if asked.job == "build":
            return CRASH if asked.commit == "8" else PASS
        return RunResult("cancelled") if asked.commit == "8" else broken_at(5)(asked)

    finding, asked = play(world, build={"run": "make"})
    builds = {one.id: one.commit for one in asked if one.job == "build"}
    assert finding.fails == "5" and len(set(builds.values())) == len(builds) and "8" in builds.values()
    assert all(builds[dict(one.needs)["build"]] == one.commit for one in asked if one.job == "nightly")


def test_stored_results_save_runs_and_misleading_ones_blame_nobody():
    plain = len(play(broken_at(5))[1])
    stored = [
        (str(commit), run_on(commit, result, id=f"queue {commit}"))
        for commit, result in ((4, PASS), (5, FAIL))
    ]
    found_already = replace(hunt_of(run_on(16, FAIL)), finding=HuntFinding("found", "4", "5", 1))
    for known in ({"on_trees": stored}, {"others": [found_already]}):
        finding, asked = play(broken_at(5), **known)
        assert (finding.fails, len(asked) < plain) == ("5", True)
    for known in ({"on_trees": stored}, {"others": [found_already]}):
        assert play(broken_at(11), **known)[0].fails == "11"
    with_pass, without = (
        sum(len(play(broken_at(culprit), between=between)[1]) for culprit in range(5, 17))
        for between in ([stored[0][1]], [])
    )
    assert with_pass < without


def test_a_revert_by_the_rules_takes_more_proof():
    usual, proven = (play(broken_at(5), culprits={"revert": revert}) for revert in (False, True))
    assert proven[0].fails == "5" and len(proven[1]) > len(usual[1])
    assert min(sum(one.commit == commit for one in proven[1]) for commit in "45") >= 2


def test_a_regression_is_hunted_with_only_its_benchmark_against_the_green_commit():
    job = JOB | {"benchmarks": {"functions": ["a.py:f", "a.py:g"], "max_slowdown": "5%"}}
    for culprit in (1, 5):
        finding, asked = play(broken_at(culprit, SLOWER), SLOWER, job)
        assert (finding.ending, finding.fails) == ("found", str(culprit))
        assert all(one.baseline == "0" != one.commit and "a.py:f" not in one.definition for one in asked)


@pytest.mark.parametrize(
    ("runs", "hunted", "new"),
    [
        ([(0, PASS), (1, FAIL), (2, FAIL)], {}, [("0", "1")]),
        ([(0, FAIL), (1, FAIL)], {}, []),
        ([(0, PASS), (1, FAIL), (2, PASS)], {}, []),
        ([(0, PASS), (1, FAIL), (1, PASS)], {}, []),
        ([(0, PASS), (0, FAIL)], {}, [("0", "0")]),
        ([(0, PASS), (1, LOST), (2, RunResult("cancelled"))], {}, []),
        ([(0, PASS), (1, LOST), (2, FAIL)], {}, [("0", "2")]),
        ([(0, PASS), (1, replace(PASS, skipped=True)), (2, FAIL)], {}, [("0", "2")]),
        ([(0, PASS), (1, None), (2, FAIL)], {}, []),
        ([(0, PASS), (1, FAIL), (2, None)], {}, [("0", "1")]),
        ([(0, PASS), (1, PASS), (0, FAIL)], {}, []),
        ([(0, PASS), (1, FAIL), (2, FAIL)], {1: "found"}, []),
        ([(0, PASS), (1, FAIL), (2, FAIL)], {1: "chance"}, [("1", "2")]),
        ([(0, PASS), (1, OTHER), (2, BOTH), (3, BOTH)], {}, [("0", "1"), ("1", "2")]),
        ([(0, OTHER), (1, BOTH)], {}, [("0", "1")]),
        ([(0, OTHER), (1, FAIL)], {}, []),
        ([(0, CRASH), (1, BOTH)], {}, []),
        ([(0, replace(OTHER, failures=99)), (1, BOTH)], {}, []),
        ([(0, BOTH), (1, OTHER), (2, BOTH)], {}, []),
        ([(0, OTHER), (1, None), (2, BOTH)], {}, []),
        ([(0, PASS), (1, SLOWER), (2, PASS)], {}, [("", "1")]),
        ([(0, PASS), (1, SLOWER), (1, SLOWER), (2, SLOWER)], {1: "found"}, [("", "2")]),
    ],
)
def test_which_runs_open_a_hunt(runs, hunted, new):
    history = [run_on(commit, result, id=str(at)) for at, (commit, result) in enumerate(runs)]
    hunts = [hunt_of(history[at], finding=HuntFinding(ending, "", "", 0)) for at, ending in hunted.items()]
    assert [(one.green, one.red.request.commit) for one in job_health(history, hunts).new] == new


def test_a_second_breakage_is_hunted_by_its_own_tests_alone():
    finding, asked = play(lambda one: BOTH if int(one.commit) >= 11 else OTHER, BOTH, before=OTHER)
    assert (finding.ending, finding.fails) == ("found", "11")
    assert {one.bisect.tests for one in asked} == {("multiplies",)}
    assert "newly failing tests is `11`" in text.verdict(finding)


def test_a_flake_in_a_red_job_does_not_make_it_green():
    history = [run_on(commit, result) for commit, result in enumerate((PASS, OTHER, BOTH, OTHER))]
    flake = replace(hunt_of(history[2], finding=HuntFinding("chance", "", "", 0)), known=("adds",))
    found = job_health(history, [hunt_of(history[1]), flake])
    assert not found.new and len(found.red_runs) == 3


@pytest.mark.parametrize(("passes", "takes_more"), [(2, True), (30, False)])
def test_only_a_job_that_often_fails_by_chance_needs_more_proof(passes, takes_more):
    flake = run_on("old", FAIL)
    earlier = [flake, *(run_on(f"old {one}", PASS) for one in range(passes))]
    others = [hunt_of(flake, finding=HuntFinding("chance", "", "", 0))]
    finding, asked = play(broken_at(5), between=earlier, others=others)
    assert (finding.fails, len(asked) > len(play(broken_at(5))[1])) == ("5", takes_more)


def test_a_matrix_that_turns_red_shares_one_budget():
    ended = []
    for entry in range(20):
        finding, _ = play(broken_at(5), culprits={"chip_hours": 20}, others=ended)
        ended.append(replace(hunt_of(run_on(16, FAIL), finding=finding), job=f"entry {entry}"))
    assert 19 <= sum(hunt.finding.chip_hours for hunt in ended) <= 20
    assert [hunt.finding.ending for hunt in (ended[0], ended[1], ended[-1])] == ["found", "found", "budget"]
    elsewhere = [replace(hunt, red_commit="earlier") for hunt in ended]
    assert play(broken_at(5), culprits={"chip_hours": 20}, others=elsewhere)[0].ending == "found"


def test_the_targets_hold_among_30_commits_with_3_percent_of_flaky_runs():
    assert score(World(), hunts=10_000).meets_targets


def test_a_broken_commit_that_passes_by_luck_rarely_puts_the_blame_on_another():
    assert score(World(misses=0.03), hunts=1000).innocent <= 0.025


@pytest.mark.parametrize("culprit", [3, 7, 12])
def test_a_failure_that_comes_and_goes_is_not_blamed_on_a_later_commit_once_it_has_shown_that(culprit):
    runs = Counter()

    def every_other_run(asked):
        runs[asked.commit] += 1
        return FAIL if int(asked.commit) >= culprit and runs[asked.commit] % 2 == 0 else PASS

    finding, _ = play(every_other_run)
    assert finding.ending != "found" or int(finding.fails) == culprit
    assert int(finding.passes) < culprit <= int(finding.fails)
