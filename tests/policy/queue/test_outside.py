"""What the reports on a pushed candidate mean to the merge queue."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.config.rules.queue import QueueRules
from bot.model.pulls import ReportedCheck
from bot.model.queue.candidate_branches import CandidateBranch
from bot.model.queue.decision import Candidate, QueueRun
from bot.policy.queue import outside

START = datetime(2026, 1, 1, tzinfo=UTC)
RULES = QueueRules.model_validate({"checks": [{"name": "lint*", "app": "ci"}]})
RUN = QueueRun("id", "lint*", "", "tree", "base", ((1, "head"),), START, "running")
BRANCH = CandidateBranch(
    "main",
    "commit",
    Candidate("base", RUN.heads, "tree"),
    START,
    "",
    outside.checks_digest(RULES),
    runs=(RUN,),
)


@pytest.mark.parametrize(
    ("reports", "minutes", "outcome", "trouble"),
    [
        ([], 9, None, ""),
        ([], 10, None, "has not reported"),
        ([], 60, "lost", "has not reported"),
        ([("other", "success")], 1, None, ""),
        ([("ci", None)], 59, None, ""),
        ([("ci", None)], 60, "lost", "within 60 minutes"),
        ([("ci", "success"), ("ci", None)], 1, None, ""),
        ([("ci", "success"), ("ci", "skipped")], 90, "success", ""),
        ([("ci", "failure"), ("ci", None)], 1, "failure", ""),
        ([("ci", "error")], 1, "failure", ""),
        ([("ci", "success"), ("ci", "cancelled")], 1, "lost", "ended as cancelled"),
    ],
)
def test_only_the_named_apps_verdict_counts_and_silence_is_told(reports, minutes, outcome, trouble):
    reported = [
        ReportedCheck(f"lint {index}", "completed" if conclusion else "queued", conclusion, app)
        for index, (app, conclusion) in enumerate(reports)
    ]
    branch = outside.with_reports(BRANCH, RULES, reported, START + timedelta(minutes=minutes))
    result = branch.runs[0].result
    assert (result and ("lost" if result.infrastructure else result.conclusion)) == outcome
    told = outside.trouble([branch], RUN.heads)
    assert trouble in told and bool(told) == bool(trouble)
    assert outside.trouble([branch], [(2, "another")]) == ""


def test_a_result_is_void_once_the_rules_name_another_app():
    other = QueueRules.model_validate({"checks": [{"name": "lint*", "app": "other"}]})
    assert [bool(outside.runs_of(BRANCH, rules)[0].definition) for rules in (RULES, other)] == [False, True]
