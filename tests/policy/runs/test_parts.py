"""What becomes of a job's shards and attempts, and of a job whose needs have ended."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.config.rules.jobs import JobRule
from bot.model.runs import FailedTest, Run, RunResult
from bot.model.subjects import QueueCandidate
from bot.policy.runs.needs import result_without_running
from bot.policy.runs.parts import combined, first_attempts, next_attempt, shards_to_keep

RULE = JobRule(run="true", shards=2, retries=1)
PARENT = RULE.run_request(
    "1", "t", QueueCandidate(), commit="c", base="b", base_commit="", trusted=True, needs=()
)
PASS = RunResult("success", ran_on="tpu", tests=10, chip_hours=1, outputs={"code": "true"})
FAIL = replace(PASS, conclusion="failure", reason="No.", failures=1, failed_tests=(FailedTest("dot", ""),))
HANG = RunResult("timed_out", "Slow.", ran_on="tpu")
LOST = RunResult("failure", "No capacity.", infrastructure=True)
REFUSED, STOPPED = RunResult("failure", "No budget."), RunResult("cancelled", "Stopped.", ran_on="tpu")


def ended(request, result, cancelled=None):
    return Run(request, 1, None, "done", datetime(2026, 1, 1, tzinfo=UTC), cancelled, result)


def played(*shards):
    """End each shard's attempts with these results, which must be just those that it is allowed."""
    parts = []
    for request, results in zip(first_attempts(PARENT, RULE, [(), ()]), shards, strict=True):
        for result in results:
            parts.append(ended(request, result))
            request = next_attempt(request, result)
        assert request is None
    assert len({part.request.id for part in parts}) == len(parts)
    return combined(parts)


@pytest.mark.parametrize(
    ("first", "second", "conclusion", "reason", "flaky"),
    [
        ([PASS], [PASS], "success", "", None),
        ([PASS], [FAIL, PASS], "success", "", ("dot",)),
        ([PASS], [HANG, PASS], "success", "", ()),
        ([PASS], [LOST, PASS], "success", "", None),
        ([PASS], [REFUSED], "failure", "Shard 2 of 2: No budget.", None),
        ([PASS], [STOPPED], "cancelled", "Shard 2 of 2: Stopped.", None),
        ([STOPPED], [FAIL, HANG], "timed_out", "Shard 2 of 2: Slow.", None),
        ([LOST, LOST], [FAIL, FAIL], "failure", "Shard 2 of 2: No.", None),
        ([FAIL, PASS], [FAIL, FAIL], "failure", "Shard 2 of 2: No.", None),
        ([FAIL, REFUSED], [PASS], "failure", "Shard 1 of 2: No.", None),
        ([FAIL, LOST], [PASS], "failure", "Shard 1 of 2: No.", None),
        ([LOST, STOPPED], [PASS], "cancelled", "Shard 1 of 2: Stopped.", None),
    ],
)
def test_a_job_passes_only_if_every_shard_does(first, second, conclusion, reason, flaky):
    result = played(first, second)
    assert (result.conclusion, result.reason, result.flaky and result.flaky.tests) == (
        conclusion,
        reason,
        flaky,
    )
    assert not result.infrastructure


def test_every_attempt_is_charged_but_each_test_counts_once():
    result = played([FAIL, PASS], [FAIL, FAIL])
    assert (result.chip_hours, result.retries, result.tests, result.failures) == (4, 2, 20, 1)


def test_a_job_does_not_pass_without_a_shard_whose_result_is_gone():
    first, _ = first_attempts(PARENT, RULE, [(), ()])
    assert combined([ended(first, PASS)]).conclusion == "failure"


ON_PULL = replace(PARENT, trigger="pull_request")


@pytest.mark.parametrize(
    ("before", "changes", "result", "hours", "repeats_all"),
    [
        (ON_PULL, {}, FAIL, 23, False),
        (ON_PULL, {}, STOPPED, 0, False),
        (ON_PULL, {}, FAIL, 24, True),
        (ON_PULL, {}, PASS, 0, True),
        (ON_PULL, {"base_commit": "moved"}, FAIL, 0, True),
        (ON_PULL, {"definition": '{"run":"other"}'}, FAIL, 0, True),
        (ON_PULL, {"needs": (("build", "again"),)}, FAIL, 0, True),
        (ON_PULL, {"trusted": False}, FAIL, 0, True),
        (replace(ON_PULL, definition='{"run":"true","reuse":false}'), {}, FAIL, 0, True),
        (PARENT, {}, FAIL, 0, True),
    ],
)
def test_a_retest_keeps_the_passed_shards_of_the_very_same_run(before, changes, result, hours, repeats_all):
    pull = 1 if before.trigger == "pull_request" else None
    last = replace(ended(before, result), pull=pull)
    again = replace(last, request=replace(before, id="2", **changes), result=None)
    parts = list(map(ended, first_attempts(before, RULE, [(), ()]), (PASS, result)))
    now = last.created_at + timedelta(hours=hours)
    assert shards_to_keep(again, last, parts, timedelta(days=1), now) == ([] if repeats_all else parts[:1])


ASKS = "needs.a.outputs.code == 'true'"


@pytest.mark.parametrize(
    ("condition", "need", "outcome"),
    [
        (None, ended(PARENT, PASS), None),
        (None, ended(PARENT, FAIL), "cancelled"),
        (None, ended(PARENT, RunResult("success", skipped=True)), "skipped"),
        (ASKS, ended(PARENT, PASS), None),
        (ASKS, ended(PARENT, replace(PASS, outputs={})), "skipped"),
        (ASKS, ended(PARENT, replace(FAIL, outputs={})), "cancelled"),
        (ASKS, ended(PARENT, RunResult("success", "Known only from its check.")), "failure"),
        (f"always() && {ASKS}", ended(PARENT, replace(FAIL, outputs={})), "cancelled"),
        (f"always() && {ASKS}", ended(PARENT, STOPPED, cancelled="By the author."), "cancelled"),
        (f"always() && {ASKS}", ended(PARENT, replace(PASS, outputs={})), "skipped"),
        (f"failure() && {ASKS}", ended(PARENT, replace(FAIL, outputs={})), "skipped"),
        ("always() && needs.a.result == 'success'", ended(PARENT, FAIL), "cancelled"),
        ("always() && needs.a.result == 'skipped'", ended(PARENT, FAIL), "skipped"),
        ("failure()", None, None),
        ("failure()", ended(PARENT, RunResult("cancelled", "It needs b to pass.")), None),
        ("failure()", ended(PARENT, STOPPED, cancelled="By the operator."), "skipped"),
    ],
)
def test_a_job_is_never_skipped_for_an_output_that_is_lost_or_from_a_failure(condition, need, outcome):
    rule = JobRule.model_validate({"run": "true", "needs": "a", "if": condition})
    result = result_without_running(rule, {"a": need})
    assert (result and ("skipped" if result.skipped else result.conclusion)) == outcome


@pytest.mark.parametrize(("condition", "runs"), [(ASKS, True), ("failure()", False)])
def test_the_queues_check_of_its_base_is_not_skipped_because_nothing_changed(condition, runs):
    rule = JobRule.model_validate({"run": "true", "needs": "a", "if": condition})
    needs = {"a": ended(PARENT, replace(PASS, outputs={}))}
    assert (result_without_running(rule, needs, checks_base=True) is None) == runs


@pytest.mark.parametrize(("quarantine", "kept"), [({"racy"}, 1), (set(), 0)])
def test_a_retest_keeps_a_shard_only_while_the_quarantine_that_excused_it_holds(quarantine, kept):
    last = replace(ended(ON_PULL, FAIL), pull=1)
    again = replace(last, request=replace(ON_PULL, id="2"), result=None)
    excused = replace(PASS, quarantined=(FailedTest("racy", ""),))
    parts = list(map(ended, first_attempts(ON_PULL, RULE, [(), ()]), (excused, FAIL)))
    assert shards_to_keep(again, last, parts, timedelta(days=1), last.created_at, quarantine) == parts[:kept]
