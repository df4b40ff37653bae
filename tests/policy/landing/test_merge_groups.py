"""What runs on a group of GitHub's own merge queue, and when a pull request leaves that queue."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.merge_groups import GroupContents, GroupMember, ListedEntry
from bot.model.records import Landing
from bot.model.runs import RunResult
from bot.model.snapshot import QueueEntry
from bot.policy.landing.merge_groups import contents_of, next_move
from bot.text.runs import BY_OPERATOR, stopped_early
from tests.policy.story import COLLEAGUE, OUTSIDER, Story, with_pull

RULES = "jobs: {unit: {run: 'true'}, docs: {run: 'true', when: {paths: [docs/]}}}"
AHEAD = GroupMember(99, "ahead", "main", ("docs",), ("unit", "docs"), trusted=True)


def in_group(story, ahead):
    """Put the pull request in a group behind #99, of which `ahead` is stored."""
    heads = ((99, "ahead"), (story.pull.number, story.head))
    entry = QueueEntry("group", (), GroupContents("tip", heads, (ahead,) if ahead else ()))
    story._snapshot = with_pull(replace(story._snapshot, queue_entry=entry), in_merge_queue=True)
    story.wait(0)
    return {run.request.job: run.request.trusted for run in story.runs if run.request.commit == "group"}


@pytest.mark.parametrize(
    ("author", "ahead", "runs", "checks"),
    [
        (COLLEAGUE, AHEAD, {"unit": True, "docs": True}, ["success", "success"]),
        (COLLEAGUE, replace(AHEAD, jobs=()), {"unit": True}, ["success", "skipped"]),
        (COLLEAGUE, replace(AHEAD, trusted=False), {"unit": False, "docs": False}, ["success", "success"]),
        (COLLEAGUE, replace(AHEAD, granted=("docs",)), {"docs": True}, [None, "success"]),
        (COLLEAGUE, replace(AHEAD, commit="older"), {}, [None, None]),
        (COLLEAGUE, None, {}, [None, None]),
        (OUTSIDER, AHEAD, {}, [None, None]),
    ],
)
def test_a_job_that_any_member_needs_runs_once_every_member_has_a_grant(author, ahead, runs, checks):
    story = Story(RULES, author)
    assert in_group(story, ahead) == runs
    assert [check.conclusion for check in story.plan.group_checks] == checks
    assert not any(run.request.has_caches for run in story.runs if run.request.commit == "group")


@pytest.mark.parametrize(
    ("reason", "runs"), [("The group was gone.", 2), (stopped_early("unit (2)"), 1), (f"{BY_OPERATOR}.", 1)]
)
def test_a_stopped_run_is_repeated_unless_the_operator_or_a_failed_matrix_entry_stopped_it(reason, runs):
    story = Story(RULES, COLLEAGUE)
    in_group(story, replace(AHEAD, jobs=()))
    *others, last = story.runs
    stopped = replace(last, cancelled=reason, result=RunResult("cancelled", reason))
    story._snapshot = replace(
        story._snapshot, records=replace(story._snapshot.records, runs=(*others, stopped))
    )
    story.wait(0)
    assert sum(run.request.commit == "group" for run in story.runs) == runs


@pytest.mark.parametrize(
    ("built_on", "heads"),
    [("g1", ((1, "h1"), (2, "h2"))), ("tip", ((2, "h2"),)), ("left", None), ("g2", None)],
)
def test_a_group_is_known_only_if_its_entries_lead_back_to_the_tip(built_on, heads):
    listed = [
        ListedEntry(1, "h1", "g1", "tip"),
        ListedEntry(2, "h2", "g2", built_on),
        ListedEntry(3, "h3", "", ""),
    ]
    contents = contents_of("g2", "tip", listed)
    assert (contents and contents.heads) == heads


@pytest.mark.parametrize(
    ("state", "pull", "ready", "age", "becomes", "dequeue"),
    [
        ("enqueued", {"in_merge_queue": True}, True, 99, None, False),
        ("enqueued", {"in_merge_queue": True}, False, 0, "withdrawn", True),
        ("withdrawn", {"in_merge_queue": True}, False, 0, None, True),
        ("enqueued", {}, True, 29, None, False),
        ("enqueued", {}, True, 30, "failed", False),
        ("enqueued", {"head": "newer"}, True, 0, "withdrawn", False),
        ("enqueued", {"state": "closed"}, False, 0, "withdrawn", False),
        ("enqueued", {"state": "merged"}, False, 0, "landed", False),
    ],
)
def test_a_landing_follows_githubs_queue(state, pull, ready, age, becomes, dequeue):
    snapshot = Story("")._snapshot
    landing = Landing(snapshot.pull.head, "main", state, snapshot.now - timedelta(seconds=age))
    move = next_move(with_pull(snapshot, **pull), landing, ready, is_paused=False)
    assert (move.landing and move.landing.state, move.dequeue) == (becomes, dequeue)
