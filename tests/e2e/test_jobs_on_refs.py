"""Runs on release branches, on tags, by hand, and for `/try`."""

import re

import aiohttp
import pytest

from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.controls import invoke, operate, trail
from tests.support.jobs import Latch, branch_runs, rules
from tests.support.stage import RULE_FILE

SAYS = 'echo "$PULLWRIGHT_TRIGGER $PULLWRIGHT_BRANCH$PULLWRIGHT_TAG ${TOKEN:+secret}" | tee -a $CACHE/said'
JOB = {"run": f"{SAYS}; cp $CACHE/said .", "secrets": "hub", "caches": "pip", "artifacts": "said"}


@pytest.fixture
def server(stage):
    (stage.folder / "hub").write_text("a-secret-value")
    return {
        "secrets": {"hub": {"file": "hub", "env": "TOKEN", "repos": ["acme/*"]}},
        "caches": {"pip": {"env": "CACHE", "repos": ["acme/*"]}},
    }


async def said(stage, run, name="said"):
    async with aiohttp.request("GET", f"{stage.url}/runs/{run.request.id}/artifacts/{name}") as reply:
        return [line.strip() for line in (await reply.text()).splitlines()]


async def test_a_backport_and_a_new_tag_are_tested_once_and_old_ones_never(stage, server):
    jobs = {"test": {**JOB, "triggers": ["landed", "tag"], "branches": "release/*"}}
    await stage.set_up(rules(jobs), server=server, start=False)
    person, repo = stage.maintainer, stage.repo
    first = repo.tip("main")
    old = await person.push(repo, "release/0.9", {"old": "x"})
    await person.push_tag(repo, "v0.9", old)
    await person.push(repo, "main", {"more": "x"})
    await stage.start()

    stage.github.faults.drop_webhooks("push")
    backport = await person.push(repo, "release/1.0", {"fix": "x"})
    await person.push_tag(repo, "stray", backport)
    await person.push_tag(repo, "v1.0", first, "The first release")
    await stage.look_again()
    assert await stage.states(None, backport) == {"test / landed": "success", "test / tag stray": "success"}
    assert await stage.states(None, first) == {"test / tag v1.0": "success"}
    assert await stage.states(None, old) == {}
    runs = [*await branch_runs(stage, backport), *await branch_runs(stage, first)]
    assert [await said(stage, run) for run in runs] == [
        ["landed release/1.0 secret"],
        ["tag stray"],
        ["tag v1.0 secret"],
    ]

    # A tag that is newer than the backup may have been published already.
    await stage.stop()
    await person.push_tag(repo, "v1.1", first)
    invoke(stage.environment, "db", "mark-restored", "2026-01-01T00:00:00Z")
    calls = len(stage.github.calls)
    await stage.start()
    assert stage.writes(calls) == []
    assert len(operate(stage, "runs", "list", "--ended", 10)) == 3


async def test_the_operator_starts_a_job_and_a_forks_commit_gets_no_secret_or_cache(stage, server):
    job = {**JOB, "run": JOB["run"] + '; echo "$INPUT_TEST_FILTER" > input', "artifacts": ["said", "input"]}
    job |= {"triggers": "manual", "inputs": {"test-filter": {"default": "all"}}}
    await stage.set_up(rules({"soak": job}), server=server)
    fork = await stage.outsider.fork(stage.repo)
    theirs = await stage.outsider.push(fork, "main", {"theirs": "x"})
    hostile = "$(echo ran) `id` ${{ matrix.x }} \"'"

    async def start(*words):
        assert operate(stage, "runs", "start", "acme/library", "soak", "--wait", 0, *words) == []
        await stage.look_again("branch")

    await start("--input", f"test-filter={hostile}")
    await start("--ref", theirs)
    await start("--ref", "main")
    await start("--ref", "mian")
    (one, two), [forked] = await branch_runs(stage), await branch_runs(stage, theirs)
    assert (await said(stage, one, "input"), await said(stage, two, "input")) == ([hostile], ["all"])
    assert await said(stage, two) == ["manual main secret"] * 2
    assert await said(stage, forked) == ["manual"]
    assert await stage.states(None, theirs) == {"soak / manual": "success"}
    assert [entry["detail"].split("; ")[1] for entry in trail(stage, "start")] == [
        "trusted",
        "untrusted",
        "trusted",
        "refused: the repository has no branch, tag or commit called `mian`",
    ]
    mistyped = invoke(stage.environment, "runs", "start", "acme/library", "saok", status=1)
    assert "did you mean `soak`?" in mistyped.output


async def test_those_who_may_test_start_and_cancel_a_job_on_the_dashboard(stage):
    job = {"run": Latch(stage).script, "triggers": "manual", "inputs": {"rounds": {"type": "number"}}}
    await start_with_sign_in(stage, rules({"soak": job}))
    url, typed = f"{stage.url}/repos/acme/library/jobs", {"job": "soak", "token": "one", "input:rounds": "3"}

    async def send(client, **fields):
        [csrf] = set(re.findall('name="csrf" value="([^"]+)"', (await fetch(client, url)).page))
        return await fetch(client, url, "POST", data={"csrf": csrf, **fields})

    for person, status in ((stage.outsider, 404), (stage.triager, 403)):
        async with visiting(stage, person) as client:
            assert (await send(client, **typed)).status == status
    async with visiting(stage, stage.maintainer) as client:
        assert (await fetch(client, url, "POST", data=typed)).status == 403
        wrong = await send(client, **typed | {"input:rounds": "<b>"})
        assert (wrong.status, 'value="&lt;b&gt;"' in wrong.page, "<b>" in wrong.page) == (400, True, False)
        for _ in range(2):
            await send(client, **typed)
            await stage.settle(runs=False)
        [run] = await branch_runs(stage)
        assert run.request.author.login == "maintainer"
        await send(client, cancel=run.request.start)
        await stage.settle()
        assert "Cancelled soak" in text_of((await fetch(client, url)).page)
    assert [(entry["action"], entry["actor"]) for entry in trail(stage)] == [
        ("start", "maintainer"),
        ("cancel", "maintainer"),
    ]


async def test_a_pull_requests_own_definition_is_tried_beside_the_old_one(stage, server):
    job = {**JOB, "when": {"fork": True, "first_time": False}}
    await stage.set_up(rules({"test": job}), server=server)
    changed = rules({"test": job | {"run": "PULLWRIGHT_TAG=new; " + JOB["run"]}})
    number = await stage.open({RULE_FILE: "version: 1\n" + changed}, stage.colleague)
    command = f"/try test {await stage.head(number)}"
    assert command in await stage.status(number)
    await stage.say(stage.maintainer, number, command)
    await stage.maintainer.rerun_check(stage.repo, (await stage.checks(number))["test / try"]["id"])
    await stage.settle()
    assert [await said(stage, run) for run in await stage.runs(number)] == [
        ["pull_request  secret"],
        ["pull_request new secret"],
        ["pull_request new secret"],
    ]
    assert (await stage.states(number))["test / try"] == "success"
    assert [entry["subject"] for entry in trail(stage, "grant")] == ["test", "try test", "try test"]
