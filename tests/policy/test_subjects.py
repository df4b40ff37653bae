"""What a run's subject decides."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from bot.config.rules.jobs import JobRule
from bot.git import Remote
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.request import Work
from bot.jobs.source import commits_of
from bot.model.runs import Run
from bot.model.subjects import BranchTip, PullHead

HEAD, BASE = "a" * 40, "b" * 40


@pytest.mark.parametrize(
    ("subject", "pull", "check", "merged_into", "cache_written"),
    [
        (PullHead(7), 7, "test", BASE, "pull-7-trusted"),
        (BranchTip("landed"), None, "test / landed", HEAD, "branch-"),
        (BranchTip("schedule"), None, "test / scheduled", HEAD, "branch-"),
    ],
)
def test_a_subject_decides_the_check_the_merge_and_the_cache(
    subject, pull, check, merged_into, cache_written
):
    request = JobRule(run="true").run_request(
        "id", "test", subject, commit=HEAD, base="main", base_commit=BASE, trusted=True, needs=()
    )
    run = Run(request, 1, pull, "queued", datetime(2026, 1, 1, tzinfo=UTC))
    work = Work(request, 1, "acme/widgets", "", pull, Remote(""))
    assert (run.subject, work.subject, run.check_name) == (subject, subject, check)
    assert commits_of(work) == ((HEAD,) if merged_into == HEAD else (merged_into, HEAD))
    assert JobFiles(Path("data")).caches(work, "pip")[0].parent.name.startswith(cache_written)
