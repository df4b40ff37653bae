"""A check of ours stays green only as long as its reason lasts."""

import pytest
from sqlalchemy import delete, update

from bot.demo.github import Refusal
from bot.service.checks import withdrawals
from bot.store import tables
from bot.store.tables import check_verdicts
from tests.e2e.test_shadow import restart
from tests.support.call_counts import calls_during, is_snapshot
from tests.support.stage import RULE_FILE
from tests.support.waiting import until

RULES = """
    review: {approvals: 1}
    land: {check: gates}
"""


async def approved(stage, rules=RULES, **setup):
    await stage.set_up(rules, **setup)
    number = await stage.open()
    await stage.approve(number)
    assert (await stage.states(number))["gates"] == "success"
    return number


async def becomes(stage, number, state):
    async def shown():
        return (await stage.states(number))["gates"] == state

    await until(shown, f"the check to be {state}")


async def as_the_last_release_left_it(stage):
    def forget(connection):
        connection.execute(delete(check_verdicts))
        connection.execute(update(tables.pulls).values(settled_at=None))

    await stage.service.db.run(forget)


def check_writes(stage, since):
    return [call for call in stage.writes(since) if "check-runs" in call.path]


async def test_pull_requests_on_one_commit_pass_together_or_not_at_all(stage):
    first = await approved(stage)
    stage.github.protect(stage.repo, "main", ["gates"])
    second = await stage.copy(first)
    assert await stage.states(first) == {"gates": "queued"}
    with pytest.raises(Refusal):
        await stage.maintainer.merge(stage.repo, first)

    async def events_change_no_check():
        since = len(stage.github.calls)
        for number in (first, second):
            await stage.say(stage.colleague, number, "Interesting.")
        assert check_writes(stage, since) == []

    await events_change_no_check()
    await stage.approve(second)
    assert await stage.states(first) == {"gates": "success"}
    await events_change_no_check()
    await as_the_last_release_left_it(stage)
    await events_change_no_check()

    await stage.say(stage.maintainer, second, "/hold")
    assert await stage.states(first) == {"gates": "queued"}
    await stage.maintainer.edit_pull(stage.repo, second, state="closed")
    await stage.settle()
    assert await stage.states(first) == {"gates": "success"}


async def test_a_contributor_can_sign_on_either_pull_request_and_a_push_ends_the_wait(stage):
    await stage.set_up(RULES + "    cla: {agreement: acme}\n")
    first = await stage.open()
    author = stage.outsider
    shared = await stage.head(first)
    second = await stage.copy(first)
    await stage.say(author, first, "/cla sign")
    await stage.approve(first)
    assert await stage.states(first) == {"cla/pullwright": "success", "gates": "queued"}

    await stage.push(second, {"more.txt": "More\n"})
    await stage.settle()
    assert await stage.states(first, shared) == {"cla/pullwright": "success", "gates": "success"}


@pytest.mark.parametrize("noticed_by", ["webhook", "next event", "next event, through REST", "sweep"])
async def test_an_approver_who_loses_access_takes_the_pass_with_them(stage, noticed_by):
    number = await approved(stage)
    stage.github.faults.hides_collaborators = "REST" in noticed_by
    calls = await calls_during(stage, stage.colleague.comment(stage.repo, number, "Interesting."))
    assert [is_snapshot(call) for call in calls] == ([True, False] if "REST" in noticed_by else [True])

    if noticed_by != "webhook":
        stage.github.faults.drop_webhooks("member")
    stage.github.set_role(stage.repo, stage.maintainer, "triage" if noticed_by == "next event" else None)
    if noticed_by == "sweep":
        await stage.wait(3601)
        await stage.look_again()
    elif noticed_by != "webhook":
        await stage.colleague.comment(stage.repo, number, "Still interesting.")
    await stage.settle()
    assert await stage.states(number) == {"gates": "queued"}
    assert "0 of 1" in await stage.status(number)


async def test_a_code_owner_who_leaves_the_team_takes_the_pass_with_them(stage):
    stage.github.add_team("acme/core", [stage.maintainer])
    files = {".github/CODEOWNERS": "* @acme/core\n"}
    number = await approved(
        stage, "review: {approvals: 1, code_owners: true}\nland: {check: gates}", files=files
    )
    stage.github.add_team("acme/core", [stage.colleague])
    await stage.settle()
    assert await stage.states(number) == {"gates": "queued"}


async def test_checks_that_leave_the_rules_stop_passing_and_a_replaced_head_keeps_none_waiting(stage):
    skipped = "    jobs: {docs: {run: 'true', when: {paths: ['*.md']}}}\n"
    number = await approved(stage, RULES + skipped)
    await as_the_last_release_left_it(stage)
    await stage.set_rules(RULES.replace("gates", "ready"))
    assert await stage.states(number) == {"gates": "cancelled", "docs": "cancelled", "ready": "success"}

    replaced = await stage.push(number, {"a.txt": "a\n"})
    await stage.settle()
    await stage.push(number, {"a.txt": "b\n"})
    await stage.wait()
    assert await stage.states(number, replaced) == {"ready": "cancelled"}

    await stage.approve(number)
    await stage.admin.push(stage.repo, "main", {RULE_FILE: None})
    await stage.settle()
    assert await stage.states(number) == {"ready": "cancelled"}


@pytest.mark.parametrize(
    ("entry", "upgraded"),
    [
        ("shadow", True),
        ("off", False),
        ("off", True),
        ({"mode": "live", "features": {"landing": "off"}}, False),
    ],
)
async def test_leaving_live_withdraws_the_pass_once(stage, entry, upgraded):
    number = await approved(stage)
    if upgraded:
        await as_the_last_release_left_it(stage)
    since = len(stage.github.calls)
    await restart(stage, entry)
    assert await stage.states(number) == {"gates": "cancelled"}
    assert len(check_writes(stage, since) if isinstance(entry, dict) else stage.writes(since)) == 1

    since = len(stage.github.calls)
    await stage.say(stage.colleague, number, "Interesting.")
    await stage.look_again()
    assert (stage.calls(since) if entry == "off" else stage.writes(since)) == []


@pytest.mark.parametrize("trouble", ["GraphQL", "every read", "rate limit"])
async def test_a_hold_that_cannot_be_read_does_not_hide_behind_a_pass(stage, monkeypatch, trouble):
    monkeypatch.setattr(withdrawals, "TOLERATED_FAILURES", 1)
    number, faults = await approved(stage), stage.github.faults
    if trouble == "rate limit":
        faults.primary_rate_limit("POST", "/graphql", reset_in=600)
    else:
        faults.fail("POST", "/graphql", 503, times=None)
    if trouble == "every read":
        faults.fail("GET", "", 503, times=None)
    await stage.colleague.comment(stage.repo, number, "/hold")
    await becomes(stage, number, "queued")
    assert "could not be read" in (await stage.checks(number))["gates"]["output"]["title"]


async def test_a_blip_changes_no_check_and_a_withdrawn_pass_comes_back(stage, monkeypatch):
    monkeypatch.setattr(withdrawals, "TOLERATED_FAILURES", 1)
    number, faults = await approved(stage), stage.github.faults
    since, blip = len(stage.github.calls), faults.fail("POST", "/graphql", 503)
    await stage.say(stage.colleague, number, "Interesting.")
    assert (blip.hits, stage.writes(since)) == (1, [])

    faults.fail("POST", "/graphql", 503, times=None, body_contains=f'"number": {number + 1}')
    second = await stage.copy(number, settle=False)
    await becomes(stage, number, "queued")
    await stage.look_again("pull", number, failing=True)
    assert await stage.states(number) == {"gates": "queued"}

    await stage.maintainer.edit_pull(stage.repo, second, state="closed")
    await becomes(stage, number, "success")


async def test_a_pull_request_past_a_limit_loses_its_pass_at_once(stage, monkeypatch):
    number = await approved(stage)
    monkeypatch.setattr("bot.github.timelines.MAX_ENTRIES", 1)
    await stage.colleague.comment(stage.repo, number, "One too many.")
    await stage.settle(failing=True)
    assert await stage.states(number) == {"gates": "queued"}
    calls = await calls_during(stage, stage.colleague.comment(stage.repo, number, "And another."))
    assert [call.path for call in calls if call.path != "/graphql"] == []
