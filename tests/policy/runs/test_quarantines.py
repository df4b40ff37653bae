"""A finished run counts under today's quarantines, on a pull request and in the merge queue."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.config.rules.quarantine import QuarantineRule
from bot.model.runs import FailedTest, RunResult
from tests.policy.queue.world import World
from tests.policy.story import COLLEAGUE, Story, with_records

DAY = 86400
RACY, OTHER = FailedTest("racy", "unlucky"), FailedTest("other", "")
EXCUSED = RunResult("success", ran_on="cpu", tests=2, quarantined=(RACY,))
FAILED = RunResult("failure", ran_on="cpu", tests=2, failures=1, failed_tests=(RACY,))
RULES = """
    review: {approvals: 1}
    land: {check: ready}
    jobs: {unit: {run: sleep}, docs: {run: "true"}}
"""


def quarantined(rules, until, **keys):
    return rules.model_copy(update={"quarantine": {"racy": QuarantineRule(until=str(until), **keys)}})


def ended_with(result, in_quarantine):
    story = Story(RULES, COLLEAGUE)
    if in_quarantine:
        story.rules = quarantined(story.rules, story._snapshot.now.date() + timedelta(days=1))
    runs = tuple(run if run.result else replace(run, state="done", result=result) for run in story.runs)
    story._snapshot = with_records(story._snapshot, runs=runs)
    story.wait(1)
    return story


def end_quarantine(story, how):
    assert story.states["unit"] == "success"
    if how == "lapsed":
        story.wait((story.plan.wake_at - story._snapshot.now).total_seconds() - 1)
        assert story.states["unit"] == "success"
    elif how == "lifted":
        story.rules = story.rules.model_copy(update={"quarantine": {}})
    else:
        story.rules = quarantined(story.rules, "9999-12-31", jobs=["docs"])
    story.wait(1)


@pytest.mark.parametrize("how", ["lapsed", "lifted", "narrowed"])
@pytest.mark.parametrize("is_approved", [False, True])
def test_a_pass_ends_with_its_quarantine_and_only_an_approved_change_is_run_again(how, is_approved):
    story = ended_with(EXCUSED, in_quarantine=True)
    if is_approved:
        story.approve()
        assert story.states["ready"] == "success"
    end_quarantine(story, how)
    assert story.states["ready"] == "queued"
    if not is_approved:
        assert (story.states["unit"], story.counts["unit"]) == ("failure", 1)
        assert "a quarantine that has since ended" in story.status
        story.say(COLLEAGUE, "/retest")
    assert (story.states["unit"], story.counts) == ("in_progress", {"unit": 2, "docs": 1})


def test_a_renewed_quarantine_brings_the_pass_back_without_a_run():
    story = ended_with(EXCUSED, in_quarantine=True)
    end_quarantine(story, "lapsed")
    story.rules = quarantined(story.rules, "9999-12-31")
    story.wait(DAY)
    assert (story.states["unit"], story.counts["unit"]) == ("success", 1)


def test_an_expired_pass_of_a_members_only_job_names_no_test():
    story = ended_with(replace(EXCUSED, log_is_private=True), in_quarantine=True)
    end_quarantine(story, "lifted")
    assert story.states["unit"] == "failure" and "racy" not in repr(story.plan.checks) + story.status


@pytest.mark.parametrize(
    ("result", "would_pass"),
    [
        (FAILED, True),
        (replace(FAILED, failed_tests=(), members_failed_tests=(RACY,), log_is_private=True), True),
        (replace(FAILED, failures=2, failed_tests=(RACY, OTHER)), False),
        (replace(FAILED, failures=2), False),
        (replace(FAILED, conclusion="timed_out"), False),
        (replace(FAILED, failed_despite_quarantine=True), False),
    ],
)
def test_a_failure_that_a_new_quarantine_would_excuse_says_so_and_is_run_again_on_approval(
    result, would_pass
):
    story = ended_with(result, in_quarantine=False)
    story.rules = quarantined(story.rules, "9999-12-31")
    story.wait(1)
    assert story.gates["unit"] == "failed" and ("put in quarantine since" in story.status) == would_pass
    story.approve()
    assert story.counts["unit"] == 1 + would_pass


@pytest.mark.parametrize("whose", ["own", "queue"])
@pytest.mark.parametrize(("days", "lands"), [(0, True), (2, False)])
def test_the_queue_tests_again_a_tree_whose_pass_has_expired(whose, days, lands):
    world = World().join(1)
    world.rules = quarantined(world.rules, world.now.date() + timedelta(days=1))
    if whose == "own":
        world.ran(1, EXCUSED)
    else:
        world.step()
        world.end(world.live[0].id, EXCUSED)
    world.now += timedelta(days=days)
    world.step()
    assert (world.landed, len(world.live)) == (([1], 0) if lands else ([], 1))
