"""Ids that are stored or shown on GitHub. Release a26d6fc computed the expected values: never update one."""

from datetime import UTC, datetime
from enum import StrEnum
from types import SimpleNamespace
from typing import NamedTuple, get_args

import pytest

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.job_checks import expand
from bot.jobs.artifacts import folders
from bot.jobs.kubernetes.sweep import Site
from bot.model.cla import Agreement, entry_id
from bot.model.digests import Tagged, digest
from bot.model.people import Account
from bot.model.plan import Check, Plan
from bot.model.problems import Place, Problem
from bot.model.pulls import Event, Repo
from bot.model.records import OutboxItem
from bot.model.writes import (
    AddLabels,
    DeleteComment,
    MoveCard,
    PutCheck,
    PutComment,
    RemoveLabel,
    Write,
    write_kind,
)
from bot.policy.branches.runs import after_landing, on_schedule
from bot.policy.difference import check_writes, state_writes
from bot.text import gates, status
from tests.policy.cases import snapshot_of

RULES = b"""version: 1
jobs:
  nightly:
    run: make test
    env: {A: b}
    schedule: 17 3 * * *
    triggers: [landed, schedule]
    when: {not: {paths: [docs/]}}
"""
FILES = RuleFiles("rules.yaml", RULES, (("acme/shared:a.yaml", b"\xff'"), ("acme/shared:b.yaml", None)))
PROBLEM = Problem(Place("core/dot.py", 2, 5), '6 isn\'t "7"\n\N{CHECK MARK}')
FAILED = Check("test", "completed", "failure", "1 failed", "It's `red`", (PROBLEM,), "https://bot.example/1")
AGREEMENT = Agreement("acme", "2", "Text", "ab", ("1",), {"Corp": ("corp.example",), "Other": None})
REPO = Repo(7, "acme/library", default_commit="a" * 40)
BOT = Account(9, snapshot_of().bot_login)
NOW = datetime(2026, 1, 2, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (Check("test", "queued", None, "Waiting", ""), "3:42810f7868424c20c4eac11a"),
        (FAILED, "3:12e170cde0530d315cc21909"),
    ],
)
def test_a_check_keeps_its_external_id(check, expected):
    assert [write.external_id for write in check_writes([check], 3, "a" * 40, [])] == [expected]


@pytest.mark.parametrize(
    ("released", "present"),
    [
        ("Every gate holds", status.headline(snapshot_of().pull, [])),
        ("The rules' condition for landing holds", gates.CONDITION_MET[0]),
        (
            "`aaaaaaa` is in internal review. The head replaces it there once every gate holds.",
            gates.earlier_landing(SimpleNamespace(state="in_review", commit="a" * 40)),
        ),
    ],
)
def test_rewording_rewrites_no_check_and_no_status_comment(released, present):
    check = Check("ready", "completed", "success", present, present)
    as_released = dict(vars(check), title=released, summary=released)
    assert digest(check.for_digest) == digest(Tagged("Check", **as_released))

    def writes(shown):
        comment = Event("1", "comment", NOW, BOT, text=f"{status.STATUS_MARK} {shown}", comment_id=1)
        plan = Plan(status=f"{status.STATUS_MARK} {present}")
        return state_writes(snapshot_of(timeline=(comment,)), build_rules(RuleFiles("r", RULES)), plan)

    assert writes(released) == []
    assert writes("Blocked by 1 gate") == [PutComment(f"{status.STATUS_MARK} {present}", 1)]


def test_plain_values_keep_their_digests():
    assert digest(7, "é'", None, True, 1.5, ("a",), ["b"], {"c": ("d",)}) == "dda6607a37b8e901a374ecef"
    assert entry_id("acme", "sign", 12, None, "1") == "6741c8a1925e673a0b99bc2fd9a9bfe9"


def test_rule_files_and_agreements_keep_their_digests():
    assert FILES.digest == "ff86b3f46469c43be60a6698a0b0fb9109000ff61e09dd02a41f226a3e9a78d9"
    assert digest((AGREEMENT.for_digest,)) == "7fea73a3569f8ea5e61b4820"


def test_branch_runs_and_schedules_keep_their_ids_and_definitions():
    jobs = expand(build_rules(RuleFiles("rules.yaml", RULES)).jobs)
    marks = {"schedule:db536da1b8593bffa012dcc9": NOW.replace(hour=1)}
    [scheduled] = on_schedule(REPO, jobs, marks, (), NOW).requests
    [landed] = after_landing(REPO, jobs, ())
    assert (scheduled.id, landed.id) == ("00e1ff871daa1a02b9473c38", "eda1ca7639f6e5a0df4b60e1")
    assert landed.definition == (
        '{"run":"make test","when":{"not":{"paths":["docs/"]}},"env":{"A":"b"},'
        '"triggers":["landed","schedule"],"schedule":"17 3 * * *"}'
    )


def test_clusters_and_run_folders_keep_their_keys():
    site = Site("https://bot.example", "ci", None, "main")
    assert (site.key, site.owner) == ("cluster-14f89a8e4bfd9489717d55de", "360c4796cd03c74971e09244")
    assert folders.run_key("Not/Safe") == "3df7bb61a813c44e989845a8"


def test_writes_keep_their_metric_labels():
    expected = {
        AddLabels(()): "AddLabels",
        RemoveLabel("bug"): "RemoveLabel",
        PutCheck(FAILED, "a" * 40, "3:x", None): "PutCheck",
        PutComment("Hello"): "PutComment",
        DeleteComment(1): "DeleteComment",
        MoveCard(1, "Status", "Done"): "MoveCard",
        OutboxItem("id", "comment"): "Errand",
    }
    assert {write: write_kind(write) for write in expected} == expected
    assert set(map(type, expected)) == set(get_args(Write))


class Colour(StrEnum):
    RED = "red"


class Point(NamedTuple):
    x: int


@pytest.mark.parametrize(
    "value", [FAILED, Colour.RED, Point(1), {"a", "b"}, [{"key": PROBLEM}], Tagged("Tag", at=NOW)]
)
def test_a_value_whose_text_could_change_between_releases_is_refused(value):
    with pytest.raises(TypeError, match="give its values"):
        digest(value)
