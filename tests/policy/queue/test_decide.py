"""What the merge queue tests, lands and removes."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.queue.decision import BaseState, FailedPull
from bot.model.runs import RunResult
from tests.policy.queue.world import MINUTE, PASS, PREEMPTED, START, UNIT, World, failure, rules_of

BY_PATH = {
    "unit": {"accelerator": "v6e-8", "when": {"paths": ["src/**", "kernels/**"]}},
    "slice": {"accelerator": "v6e-32", "when": {"paths": ["kernels/**"], "exclude_paths": ["*.md"]}},
}


def src(*numbers):
    return [f"src/{number}.py" for number in numbers]


@pytest.mark.parametrize(
    ("faults", "story", "removed"),
    [
        ([], ["batch 1 2 3 4"], []),
        ([src(1)], ["batch 1 2 3 4", "split 1 2", "split 1", "repeat 1", "batch 2 3 4"], [1]),
        ([src(2)], ["batch 1 2 3 4", "split 1 2", "split 1", "repeat 2", "batch 3 4"], [2]),
        ([src(4)], ["batch 1 2 3 4", "split 1 2", "split 3", "repeat 4"], [4]),
        ([src(1, 3)], ["batch 1 2 3 4", "split 1 2", "split 3", "repeat 3", "batch 4"], [3]),
    ],
)
def test_a_failed_batch_is_split_and_only_the_culprit_leaves(faults, story, removed):
    world = World(faults=faults)
    world.ran()
    world.join_all(1, 2, 3, 4).settle()
    assert world.story == story
    assert [removal.number for removal in world.removed] == removed
    assert world.landed == [number for number in (1, 2, 3, 4) if number not in removed]


def test_a_lone_pull_request_on_an_unmoved_base_costs_no_run():
    world = World().join(1)
    world.ran(1)
    world.step()
    assert (world.landed, world.story) == ([1], [])


def removed(world):
    return [(removal.number, removal.reason) for removal in world.removed]


def green(*args, **keys):
    """A world whose tip has passed."""
    world = World(*args, **keys)
    for job in world.rules.all_jobs:
        world.ran(job=job)
    return world


@pytest.mark.parametrize(
    ("moved", "story"),
    [
        ("docs/a.md", []),
        ("kernels/README.md", ["batch 1"]),
        ("src/other.py", ["batch 1"]),
        ("kernels/other.py", ["batch 1", "batch 1 slice"]),
    ],
)
def test_a_job_is_repeated_only_if_the_base_moved_in_its_paths(moved, story):
    world = World(BY_PATH).join(1, "kernels/dot.py")
    world.ran(1), world.ran(1, job="slice")
    world.push(moved)
    world.settle()
    assert (world.landed, sorted(world.story)) == ([1], story)


@pytest.mark.parametrize(
    "own", [{"trusted": False}, {"result": PREEMPTED}, {"result": replace(PASS, skipped=True)}]
)
def test_a_pass_that_proves_nothing_spares_no_run_on_another_tree(own):
    world = World(BY_PATH).join(1)
    world.ran(1, **own)
    world.push("docs/a.md")
    world.settle()
    assert world.story == ["batch 1"]


def test_an_own_run_that_is_under_way_is_waited_for_and_never_cancelled():
    world = World().join_all(1, 2)
    world.ran(1, result=None)
    assert not world.step().start
    del world.members[1]
    assert not world.step().cancel


def test_a_run_under_another_triggers_timeout_counts():
    world = World({"unit": {"timeouts": {"queue": "3h"}}}).join(1)
    world.ran(1)
    world.step()
    assert (world.landed, world.story) == ([1], [])


@pytest.mark.parametrize(
    ("event", "batch"),
    [
        (lambda world: world.members.pop(2), "batch 1 3"),
        (lambda world: world.join(2, "src/new.py"), "batch 1 3 2"),
        (lambda world: world.push("src/outside.py"), "batch 1 2 3"),
        (lambda world: world.join(4, prioritised_at=START), "batch 4"),
        (lambda world: setattr(world, "rules", rules_of({"unit": {"run": "other"}})), "batch 1 2 3"),
        (lambda world: setattr(world, "rules", rules_of(UNIT, batch=2)), "batch 1 2"),
    ],
    ids=["hold", "push", "outside push", "priority", "new job", "smaller batches"],
)
def test_a_change_voids_the_candidate_at_once(event, batch):
    world = World().join_all(1, 2, 3)
    [first] = world.step().start
    event(world)
    assert world.step().cancel == (first.key,)
    assert world.story[1:] == [batch]


def test_a_newcomer_does_not_disturb_the_batch():
    world = World().join_all(1, 2)
    world.step()
    plan = world.join(3).step()
    assert (plan.start, plan.cancel, world.states) == ((), (), {1: "testing", 2: "testing", 3: "waiting"})


def test_a_pause_starts_lands_and_removes_nothing_but_stops_what_no_longer_counts():
    world = World().join_all(1, 2)
    world.step()
    world.facts["paused"] = True
    assert not world.step().cancel
    world.join(2, "README").ran(1)
    plan = world.step()
    assert (len(plan.cancel), plan.start, plan.land, plan.remove) == (1, (), None, ())
    assert world.states == {1: "held", 2: "held"}


@pytest.mark.parametrize(
    ("results", "story"),
    [
        ([PREEMPTED, PREEMPTED], ["batch 1"] * 3),
        ([RunResult("failure", "The budget is spent.")] * 2, ["batch 1"] * 3),
        ([RunResult("cancelled")], ["batch 1"] * 2),
        ([failure("a")], ["batch 1", "repeat 1"]),
        ([failure("a"), failure("b")], ["batch 1", "repeat 1", "repeat 1"]),
        ([failure("a"), PREEMPTED], ["batch 1", "repeat 1", "repeat 1"]),
    ],
)
def test_the_machines_and_chance_blame_nobody(results, story):
    world = green().join(1)
    world.step()
    for result in results:
        world.finish(result)
    world.settle()
    assert (world.story, world.landed) == (story, [1])


def test_a_job_with_retries_has_ruled_out_chance_by_itself():
    world = green({"unit": {"retries": 1}}).join(1)
    world.step()
    world.finish(failure("a", retries=1))
    assert (world.story, removed(world)) == (["batch 1"], [(1, "failed")])


def test_a_member_whose_runs_keep_dying_lets_the_others_by():
    world = World().join_all(1, 2)
    world.step()
    plan = [world.finish(PREEMPTED) for _ in range(3)][-1]
    assert (world.states, plan.wake_at) == ({1: "stalled", 2: "stalled"}, world.now + 5 * MINUTE)
    assert plan.positions[0].run_id == world.started[-1].key
    world.now = plan.wake_at
    world.step()
    for _ in range(3):
        world.finish(PREEMPTED)
    world.finish()
    assert world.story[3:7] == ["batch 1"] * 3 + ["batch 2"]
    assert (world.landed, world.removed) == ([2], [])

    world.now += timedelta(hours=1)
    world.join(3)
    world.members[3] = replace(world.members[3], ready_at=START)
    assert [position.number for position in world.plan().positions] == [3, 1]
    world.members[1] = replace(world.members[1], prioritised_at=world.now)
    assert [position.number for position in world.plan().positions] == [1, 3]


@pytest.mark.parametrize(
    ("repeatable", "hours", "story"),
    [
        (True, 1, ["batch 1", "repeat 1"]),
        (True, None, ["batch 1", "base", "repeat 1"]),
        (True, 25, ["batch 1", "base", "repeat 1"]),
        (False, 1, ["batch 1", "base", "repeat 1"]),
    ],
)
def test_the_base_is_ruled_out_before_anyone_is_blamed(repeatable, hours, story):
    world = World(faults=[src(1)])
    world.repeatable = repeatable
    if hours:
        world.ran()
        world.now += timedelta(hours=hours)
    world.join(1).settle()
    assert (world.story, removed(world)) == (story, [(1, "failed")])


def test_the_base_is_tested_again_when_a_second_member_fails_in_the_same_test():
    world = green(batch=1).join_all(1, 2)
    world.step()
    for _ in range(5):
        plan = world.finish(failure("a"))
    assert (world.story[2:], plan.base.state) == (["batch 2", "base", "base"], "red")
    assert removed(world) == [(1, "failed")]


def test_an_outage_that_ends_blames_nobody():
    world = World().join(1)
    world.repeatable = False
    world.ran()
    world.step()
    while world.live:
        plan = world.finish(failure())
    assert (plan.base.state, world.states) == ("red", {1: "held"})
    world.now = plan.wake_at
    world.step()
    world.finish(PASS)
    world.finish(failure())
    world.settle()
    assert (world.landed, world.removed) == ([1], [])


def test_the_author_learns_the_failing_tests_and_what_landed_since_its_pass():
    world = World(BY_PATH, faults=[src(1, 2)])
    world.push("src/before.py")
    world.join_all(1, 2).ran(2)
    world.push("src/outside.py")
    world.push("docs/a.md")
    world.settle()
    [removal] = world.removed
    assert (removal.number, removal.job, removal.tests) == (2, "unit", ("src/1.py+src/2.py",))
    assert [change.files for change in removal.clashes_with] == [("src/1.py",), ("src/outside.py",)]
    assert removal.clashes_with[0].head == (1, "1:src/1.py")


def test_a_log_for_members_names_no_test():
    world = green().join(1)
    world.step()
    for _ in range(2):
        world.finish(failure("secret", log_is_private=True))
    assert [removal.tests for removal in world.removed] == [()]


def test_joining_again_forgives_the_earlier_failures():
    world = green(faults=[src(1)]).join(1)
    world.settle()
    world.faults.clear()
    world.join(1).settle()
    assert world.landed == [1]


def red_world():
    world = green(BY_PATH, faults=[["src/bad.py"]])
    world.push("src/bad.py")
    world.ran(result=failure("src/bad.py"))
    return world


def test_a_red_base_holds_the_queue_and_lets_its_fix_through():
    world = red_world().join(1).join(2, "docs/a.md")
    assert world.step().base == BaseState("checking", ("unit",))
    plan = world.settle()
    assert (plan.base.state, plan.base.tests) == ("red", ("src/bad.py",))
    assert (world.story, world.states) == (["base", "fix 1"], {1: "held", 2: "held"})
    plan = world.join(3, "-src/bad.py").settle()
    assert (world.landed, world.removed, plan.base.state) == ([3, 1, 2], [], "green")


def test_two_fixes_for_two_faults_land_together():
    world = red_world()
    world.faults.append({"src/worse.py"})
    world.push("src/worse.py")
    world.join(1, "-src/bad.py").join(2, "-src/worse.py").settle()
    assert sorted(world.landed) == [1, 2]


def test_a_push_onto_a_red_base_is_not_taken_for_its_fix():
    world = red_world()
    world.settle()
    world.push("docs/b.md")
    assert world.join(1, "docs/a.md").settle().base.state == "red"
    assert not world.landed


def test_those_that_failed_on_a_red_base_are_tested_again_once_it_is_green():
    world = red_world()
    before, during = FailedPull(7, "a", "unit", "c0"), FailedPull(8, "b", "unit", "c1")
    told, other_job = FailedPull(9, "c", "unit", "old", True), FailedPull(10, "d", "slice", "c1")
    world.facts["failed"] = (before, during, told, other_job, FailedPull(11, "e", "unit", "c2"))
    assert world.settle().retest == ()
    assert world.join(1, "-src/bad.py").settle().retest == (during, told)


def test_a_job_that_gates_no_landing_cannot_make_the_base_red():
    world = World(UNIT | {"extra": {"required": False}, "deploy": {"triggers": ["landed"]}})
    for job in ("extra", "deploy") * 2:
        world.ran(result=failure(), job=job)
    world.join(1, jobs=("unit",)).settle()
    assert world.landed == [1]


def test_an_untested_tip_is_tested_first():
    world = World().join(1)
    world.facts["tip_is_untested"] = True
    assert (world.step().base.state, world.states) == ("checking", {1: "held"})
    assert (world.finish().base.state, world.story) == ("green", ["base", "batch 1"])


def test_a_conflict_waits_for_those_ahead_and_leaves_only_if_they_land():
    world = World().join(1).join(2, "src/1.py#other").join(3)
    position = world.step().positions[1]
    assert (position.state, position.blocked_by, position.files) == ("conflicts", (1,), ("src/1.py",))
    world.settle()
    assert (world.story, removed(world)) == (["batch 1 3"], [(2, "conflict")])
    assert [change.head[0] for change in world.removed[0].clashes_with] == [1]

    world = green(faults=[src(1)]).join(1).join(2, "src/1.py#other")
    world.settle()
    assert world.landed == [2]


def test_a_change_that_is_already_there_blocks_nothing():
    world = World().join(1, "README").join(2).join(3, "src/2.py")
    world.step()
    assert world.states == {2: "testing", 3: "duplicate"}
    world.settle()
    assert (world.landed, removed(world)) == ([2], [(1, "empty"), (3, "empty")])


@pytest.mark.parametrize(
    ("job", "second", "batches"),
    [
        ({}, {}, [((1, 2, 3), True)]),
        ({}, {"trusted": False}, [((1, 2, 3), False)]),
        ({"secrets": ["token"]}, {"trusted": False}, [((1,), True), ((2,), False), ((3,), True)]),
        ({}, {"alone": True}, [((1,), True), ((2,), True), ((3,), True)]),
    ],
)
def test_who_shares_a_batch_and_whether_it_is_trusted(job, second, batches):
    world = World({"unit": job}).join(1).join(2, **second).join(3)
    world.settle()
    assert [(each.candidate.numbers, each.candidate.trusted) for each in world.started] == batches


@pytest.mark.parametrize(
    ("facts", "story"),
    [
        ({"spare_chips": 16}, ["batch 1 2", "speculation 1 2 3 4"]),
        ({"spare_chips": None}, ["batch 1 2", "speculation 1 2 3 4"]),
        ({"spare_chips": 15}, ["batch 1 2"]),
        ({"spare_chips": 64, "others_wait": True}, ["batch 1 2"]),
    ],
)
def test_speculation_takes_only_spare_chips(facts, story):
    world = World(batch=2, parallel=2).join_all(1, 2, 3, 4, 5)
    world.facts = facts
    world.step()
    assert world.story == story


def test_speculation_that_has_no_chips_yet_gives_way():
    world = World(batch=1, parallel=2).join_all(1, 2)
    _, ahead = world.step().start
    world.facts["others_wait"] = True
    assert not world.plan().cancel
    world.runs[ahead.key] = replace(world.runs[ahead.key], state="queued")
    assert world.plan().cancel == (ahead.key,)


def test_the_next_batch_is_tested_while_a_suspect_is_confirmed():
    world = green(faults=[src(1)], batch=1, parallel=2).join_all(1, 2)
    world.settle()
    assert (world.story[2:], world.landed) == (["repeat 1", "speculation 2"], [2])


def test_a_copy_of_the_suspect_is_not_tested_beside_it():
    world = green(parallel=2).join(1).join(2, "src/1.py")
    world.step()
    world.finish(failure())
    assert world.story == ["batch 1", "repeat 1"]


def after_failures(count, jobs=UNIT):
    world = green(jobs, faults=[src(number) for number in range(100, 100 + count)], batch=12)
    for number in range(100, 100 + count):
        world.join(number).settle()
    world.started.clear()
    return world


def test_batches_shrink_as_failures_grow_common():
    plans = [after_failures(count).join_all(*range(1, 13)).step() for count in (0, 2, 20)]
    assert [len(plan.start[0].candidate.heads) for plan in plans] == [12, 3, 1]


def test_a_dear_job_waits_for_a_cheap_one_only_where_failures_are_common():
    for failures, first in ((0, ["batch 1", "batch 1 slice"]), (3, ["batch 1"])):
        world = after_failures(failures, BY_PATH).join(1, "kernels/dot.py")
        world.step()
        assert sorted(world.story) == first
        world.settle()
        assert (len(world.story), world.landed) == (2, [1])


def test_a_split_tests_the_failed_job_first_and_only_among_those_that_need_it():
    world = green({"unit": {}, "slice": {"when": {"paths": ["kernels/**"]}}})
    world.join_all(1, 2).join(3, "kernels/a.py").join(4, "kernels/b.py")
    world.step()
    world.end(next(run.id for run in world.live if run.job == "slice"), failure())
    assert len(world.step().cancel) == 1
    assert (world.story[2:], set(world.states.values())) == (["split 1 2 3 slice"], {"splitting"})


def test_a_job_gets_what_it_needs_from_the_same_tree():
    world = World({"build": {"required": False}, "unit": {"needs": ["build"]}}).join(1)
    world.settle()
    build, unit = world.started
    assert (build.job, unit.needs) == ("build", (("build", build.key),))


def test_a_need_that_may_fail_is_run_anew_for_each_attempt_at_the_job_that_judges_it():
    world = green({"tests": {"required": False}, "unit": {"needs": ["tests"], "if": "always()"}}).join(1)
    world.step()
    world.finish(failure())
    world.finish(failure())
    world.settle()
    assert (world.story, world.landed) == (["batch 1 tests", "batch 1", "repeat 1 tests", "repeat 1"], [1])


def test_an_outside_check_must_pass_on_the_candidate():
    world = World(checks=["lint"]).join(1)
    world.ran(1)
    [wanted] = world.step().start
    assert (wanted.job, wanted.outside_check, world.landed) == ("lint", True, [])
    world.finish(RunResult("success"))
    assert world.landed == [1]


@pytest.mark.parametrize(
    ("change", "internal", "files", "runs"),
    [
        ("src/other.py", True, ("src/2.py",), 1),
        ("src/other.py", False, ("src/2.py",), 2),
        ("src/other.py", True, ("src/2.py", "src/other.py"), 2),
        ("src/other.py", True, None, 2),
    ],
)
def test_an_internal_commit_voids_a_candidate_only_if_it_touches_its_files(change, internal, files, runs):
    world = World().join(1).join(2, files=files)
    world.step()
    world.push(change, internal=internal)
    world.push("src/later.py", internal=True)
    world.settle()
    assert (world.story, world.landed) == (["batch 1 2"] * runs, [1, 2])


def test_an_own_run_from_before_an_internal_commit_does_not_count():
    world = World().join(1)
    world.ran(1)
    world.push("src/other.py", internal=True)
    world.settle()
    assert world.story == ["batch 1"]


def test_places_and_estimates():
    world = World(batch=2).join(1)
    assert world.step().positions[0].lands_at is None
    world.finish()
    world.join_all(2, 3, 4).join(5, prioritised_at=START).step()
    started = world.now
    world.now += 5 * MINUTE
    assert [
        (p.number, p.place, p.ahead, (p.lands_at - started) / MINUTE) for p in world.plan().positions
    ] == [
        (5, 1, (), 20),
        (2, 2, (5,), 40),
        (3, 3, (5, 2), 40),
        (4, 4, (5, 2, 3), 60),
    ]


def test_a_member_that_crashes_its_machines_is_tried_once_a_day_however_often_the_base_moves():
    world, crashed = World().join(1), replace(PREEMPTED, chip_hours=2)
    for hour in range(10 * 24):
        world.now = START + timedelta(hours=hour + 1)
        world.push(f"docs/{hour}.md")
        world.step()
        while world.live and world.now < START + timedelta(hours=hour + 2):
            world.finish(crashed)
    late = [run for run in world.runs.values() if run.created_at > START + timedelta(days=5)]
    assert len(late) in (4, 5) and not world.removed


@pytest.mark.parametrize(("trusted", "story"), [(True, ["batch 1"]), (False, ["batch 1", "speculation 1 2"])])
def test_no_chips_go_to_a_speculation_that_will_not_count_for_want_of_trust(trusted, story):
    world = World(batch=1, parallel=2).join(1, trusted=False).join(2, trusted=trusted)
    world.step()
    assert world.story == story


def test_a_skipped_run_does_not_rule_out_the_base():
    world = World(faults=[["src/bad.py"]])
    world.push("src/bad.py")
    world.ran(result=replace(PASS, skipped=True))
    assert (world.join(1).settle().base.state, world.removed) == ("red", [])


def test_an_override_lands_on_a_red_base_that_no_candidate_can_mend():
    world = red_world().join(1)
    world.settle()
    world.join(2, "rules.yaml", jobs=(), overridden=("unit",)).settle()
    assert (world.landed, world.states) == ([2], {1: "held"})


@pytest.mark.parametrize(("fault", "named"), [(src(1, 2), [1]), (src(1), [])])
def test_without_a_pass_of_its_own_the_author_learns_what_landed_since_it_forked(fault, named):
    world = World(BY_PATH, faults=[fault])
    world.push("src/before.py")
    world.join_all(1, 2).push("docs/a.md")
    world.settle()
    [removal] = world.removed
    assert [change.head[0] for change in removal.clashes_with] == named and removal.never_passed


@pytest.mark.parametrize(
    ("anyone_waits", "minutes", "moves", "runs"),
    [(True, 59, False, 1), (True, 60, False, 2), (True, 0, True, 2), (False, 600, False, 1)],
)
def test_a_run_of_the_base_that_the_operator_cancels_is_put_off(anyone_waits, minutes, moves, runs):
    world = World().join(1) if anyone_waits else World()
    world.ran(result=failure("a"))
    world.step()
    [run] = world.live
    world.runs[run.id] = replace(run, cancelled=True, stopped_by_operator=True)
    assert not world.step().start
    world.end(run.id, RunResult("cancelled"))
    assert world.step().wake_at == (world.now + 60 * MINUTE if anyone_waits else None)
    world.now += minutes * MINUTE
    if moves:
        world.push("src/other.py")
    world.step()
    assert world.story == ["base"] * runs
