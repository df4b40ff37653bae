"""From a flaky test in a report to the dashboard, and through a quarantine."""

from datetime import timedelta

import pytest

from bot.config.rules.schema import RULE_FILE
from bot.service.landing.worker import LandingTurn
from tests.e2e.test_merge_queue import open_each, queue_together
from tests.support import quick
from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.jobs import rules, summary

CASE = "<testcase classname='dot' name='{}' time='1'>{}</testcase>"


def script(name):
    """Fails one test at the first attempt."""
    report = "<testsuite>" + CASE.format("sound", "") + CASE.format(name, "$failure") + "</testsuite>"
    return (
        'test "$PULLWRIGHT_ATTEMPT" = 2 || failure="<failure message=\'unlucky\'/>"\n'
        f'echo "{report}" > sponge_log.xml'
    )


async def test_trusted_flakes_are_ranked_and_a_members_only_job_stays_hidden(stage):
    jobs = {
        "open": {"run": script("&lt;b&gt;racy"), "retries": 1},
        "closed": {"run": script("secret"), "retries": 1, "logs": "members"},
    }
    await start_with_sign_in(stage, rules(jobs))
    await stage.open(author=stage.colleague)
    outside = await stage.open({"other.py": ""})
    await stage.say(stage.maintainer, outside, "/test open")
    assert (await stage.states(outside))["open"] == "success"
    address = f"{stage.url}/repos/acme/library/tests"
    for person, sees_all in ((None, False), (stage.maintainer, True)):
        async with visiting(stage, person) as client:
            page = (await fetch(client, address)).page
            history = (await fetch(client, f"{address}/history?job=closed&test=dot.secret")).page
        assert "dot.<b>racy open · flaked in 1 of 2 runs" in text_of(page) and "<b>racy" not in page
        assert ("secret" in page, "Flake rate 50.0%" in text_of(history)) == (sees_all, sees_all)


async def test_a_private_repositorys_tests_are_not_found(stage):
    await stage.set_up(private=True)
    async with visiting(stage) as client:
        for path in ("", "/history?job=a&test=b"):
            assert (await fetch(client, f"{stage.url}/repos/acme/library/tests{path}")).status == 404


async def test_only_the_default_branch_can_quarantine_and_only_until_the_date(stage):
    jobs = {"tests": {"run": script("racy"), "shards": 2}}
    await stage.set_up(rules(jobs))
    until = (stage.service.now() + timedelta(days=1)).date()
    lenient = rules(jobs, quarantine={"dot.racy": {"until": until}})
    number = await stage.open({RULE_FILE: f"version: 1\n{lenient}"}, author=stage.colleague)
    assert (await stage.states(number))["tests"] == "failure"

    await stage.set_rules(lenient)
    assert "put in quarantine since" in summary((await stage.checks(number))["tests"])
    await stage.say(stage.colleague, number, "/retest")
    check = (await stage.checks(number))["tests"]
    assert check["conclusion"] == "success" and "**In quarantine:** `dot.racy`" in summary(check)
    async with visiting(stage) as client:
        assert "unlucky" in (await fetch(client, check["details_url"])).page.partition("<h2>Quarantine")[2]

    await stage.wait(2 * 86400)
    await stage.look_again("pull", number)
    check = (await stage.checks(number))["tests"]
    assert check["conclusion"] == "failure" and "a quarantine that has since ended" in summary(check)
    await stage.say(stage.colleague, number, "/retest")
    check = (await stage.checks(number))["tests"]
    assert check["conclusion"] == "failure" and "has lapsed** for `dot.racy`" in summary(check)


@pytest.mark.skipif(quick.CHOSEN, reason="a long story; `make test ALL=1` runs it")
async def test_a_quarantine_holds_in_the_queue_on_the_branch_and_in_a_search(stage):
    failed = CASE.format("$name", "<failure/>")
    cases = f'$(for name in *.bug; do [ ! -e "$name" ] || echo "{failed}"; done)'
    job = {"run": f'echo "<testsuite>{CASE.format("sound", "")}{cases}</testsuite>" > sponge_log.xml'}
    jobs = {"batch": job | {"triggers": "queue"}, "after": job | {"triggers": "landed"}}
    gates = {"land": {"via": "merge"}, "review": {"approvals": 1}, "trust": {"test_on_approval": True}}
    await stage.set_up(rules(jobs, **gates))
    until = (stage.service.now() + timedelta(days=9)).date()
    lenient = rules(jobs, **gates, quarantine={"dot.old.bug": {"until": until}})
    both = {RULE_FILE: f"version: 1\n{lenient}", "old.bug": "x\n"}
    for_itself = await stage.open(both)
    await stage.approve(for_itself)
    assert not await stage.merged(for_itself) and "batch" in await stage.status(for_itself)
    await stage.say(stage.maintainer, for_itself, "/close")

    async def landed():
        await stage.settle()
        return (await stage.checks(None, stage.repo.tip("main")))["after / landed"]

    await stage.admin.push(stage.repo, "main", both)
    assert (await landed())["conclusion"] == "success"
    number = await stage.open({"one": "1\n"})
    await stage.approve(number)
    assert await stage.merged(number) and "In quarantine" in summary(await landed())
    culprit = await stage.admin.push(stage.repo, "main", {"new.bug": "x\n"})
    assert f"The culprit is `{culprit[:12]}`" in summary(await landed())


@pytest.mark.skipif(quick.CHOSEN, reason="a long story; `make test ALL=1` runs it")
async def test_a_quarantine_that_lapses_amid_a_batch_stops_the_rest(stage, monkeypatch):
    await stage.set_up()
    until = (stage.service.now() + timedelta(days=1)).date()
    gates = {"land": {"via": "merge"}, "review": {"approvals": 1}}
    jobs = {"tests": {"run": script("racy"), "triggers": "queue"}}
    await stage.set_rules(rules(jobs, **gates, quarantine={"dot.racy": {"until": until}}))
    land = LandingTurn.land

    async def land_slowly(*args):
        landing = await land(*args)
        stage.clock.ahead += 2 * 86400
        return landing

    monkeypatch.setattr(LandingTurn, "land", land_slowly)
    await queue_together(stage, numbers := await open_each(stage, "a", "b"))
    assert [await stage.merged(number) for number in numbers] == [True, False]
