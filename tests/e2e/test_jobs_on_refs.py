"""Runs on release branches, on tags, by hand, and for `/try`."""

import re

import aiohttp
import pytest

from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.controls import invoke, operate, trail
from tests.support.jobs import Latch, branch_runs, reaches, rules
from tests.support.stage import RULE_FILE
from tests.support.waiting import until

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
    jobs = {"test": {**JOB, "triggers": ["landed", "tag"], "branches": "release/*", "tags": "v*"}}
    await stage.set_up(rules(jobs), server=server, start=False)
    person, repo = stage.maintainer, stage.repo
    first = repo.tip("main")
    old = await person.push(repo, "release/0.9", {"old": "x"})
    await person.push_tag(repo, "v0.9", old)
    await person.push(repo, "main", {"more": "x"})
    await stage.start()

    stage.github.faults.drop_webhooks("push")
    backport = await person.push(repo, "release/1.0", {"fix": "x"})
    await person.push_tag(repo, "v1.0.1", backport)
    unread = await person.push(repo, "feature", {"unread": "x"})
    await person.push_tag(repo, "v9", unread)
    await person.push_tag(repo, "v1.0", first, "The first release")
    await stage.look_again()
    assert await stage.states(None, backport) == {"test / landed": "success", "test / tag v1.0.1": "success"}
    assert await stage.states(None, first) == {"test / tag v1.0": "success"}
    assert await stage.states(None, old) == {}
    runs = [run for commit in (backport, first, unread) for run in await branch_runs(stage, commit)]
    assert [await said(stage, run) for run in runs] == [
        ["landed release/1.0 secret"],
        ["tag v1.0.1 secret"],
        ["tag v1.0 secret"],
        ["tag v9"],
    ]
    await person.push_tag(repo, "v1.0-again", first)
    await stage.look_again("branch")
    assert await said(stage, (await branch_runs(stage, first))[-1]) == ["tag v1.0-again secret"], (
        "a shared cache"
    )

    # A tag that is newer than the backup may have been published already.
    await stage.stop()
    await person.push_tag(repo, "v1.1", first)
    invoke(stage.environment, "db", "mark-restored", "2026-01-01T00:00:00Z")
    operate(stage, "resume", "repo", "--all")
    calls = len(stage.github.calls)
    await stage.start()
    assert stage.writes(calls) == []
    assert len(operate(stage, "runs", "list", "--ended", 10)) == 5


async def test_nobody_gets_round_a_protected_default_branch_by_naming_another(stage, server):
    job = {**JOB, "triggers": ["landed", "tag"], "branches": "release/*", "schedule": "0 * * * *"}
    await stage.set_up(rules({"publish": job}), server=server)
    person, repo = stage.maintainer, stage.repo
    stage.github.protect(repo, "main")
    stage.github.add_ruleset(repo, "releases", "release/1.*", ["creation", "update"], [person])
    own = await stage.colleague.push(repo, "release/mine", {"steal": "x"})
    await stage.colleague.push_tag(repo, "v9", own)
    real = await person.push(repo, "release/1.0", {"fix": "x"})
    await person.push_tag(repo, "v1.0", real)
    await stage.wait(3600)
    await stage.look_again("branch")
    for commit, withheld in ((own, ("hub",)), (real, ())):
        found = {run.request.trigger: run.result.withheld for run in await branch_runs(stage, commit)}
        assert found == dict.fromkeys(("landed", "tag", "schedule"), withheld)


async def test_a_tag_that_comes_with_its_rule_is_released_and_an_older_one_is_not(stage):
    await stage.set_up(rules({"test": {"run": "true"}}))
    person, repo = stage.maintainer, stage.repo
    await person.push_tag(repo, "v0.9", old := repo.tip("main"))
    await stage.stop()
    jobs = rules({"publish": {"run": "true", "triggers": "tag"}})
    tip = await person.push(repo, "main", {RULE_FILE: "version: 1\n" + jobs})
    await person.push_tag(repo, "v1.0", tip, "The first release")
    await stage.start()
    assert [await stage.states(None, one) for one in (old, tip)] == [{}, {"publish / tag v1.0": "success"}]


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


async def test_a_strangers_commit_reaches_no_outside_system_or_our_network_by_hand(stage):
    jobs = {"release": {"workflow": "release.yml"}, "soak": {"run": "true", "network": "host"}}
    server = {"networks": {"host": {"share_host": True, "repos": ["acme/*"]}}}
    await stage.set_up(
        rules({name: job | {"schedule": "0 3 1 6 *"} for name, job in jobs.items()}), server=server
    )
    theirs = await stage.outsider.push(await stage.outsider.fork(stage.repo), "main", {"theirs": "x"})
    ours = await stage.maintainer.push(stage.repo, "feature", {"ours": "x"})
    operate(stage, "pause", "repo", "acme/library", "--reason", "repairs")
    for job, ref in (("release", theirs), ("soak", theirs), ("soak", "feature")):
        assert operate(stage, "runs", "start", "acme/library", job, "--ref", ref) == []
    await stage.look_again("branch")
    assert not await branch_runs(stage, ours)
    operate(stage, "resume", "repo", "acme/library")
    await stage.look_again("branch")
    refused = [
        "takes no untrusted author's code" in run.result.reason for run in await branch_runs(stage, theirs)
    ]
    assert (refused, await stage.states(None, ours)) == ([True, True], {"soak / manual": "success"})


async def test_a_failed_matrix_entry_stops_none_of_another_start(stage):
    latch = Latch(stage)
    job = {"run": f"test $INPUT_BAD != ${{{{ matrix.n }}}}; {latch.script}", "inputs": {"bad": {}}}
    job |= {"triggers": "manual", "matrix": {"n": ["1", "2"]}, "fail_fast": True}
    await stage.set_up(rules({"t": job}))
    operate(stage, "pause", "repo", "acme/library", "--reason", "So that both are queued at once")
    for name, bad in (("t", 1), ("t (2)", 0)):
        operate(stage, "runs", "start", "acme/library", name, "--input", f"bad={bad}")
    operate(stage, "resume", "repo", "acme/library")

    async def one_has_failed():
        return any(run.result for run in await branch_runs(stage))

    await until(one_has_failed, "the first start to fail")
    latch.open()
    await stage.settle()
    assert [run.result.conclusion for run in await branch_runs(stage)] == ["failure", "cancelled", "success"]


async def test_a_trial_that_was_running_in_a_backup_does_not_run_again(stage):
    latch = Latch(stage)
    await stage.set_up(rules({"soak": {"run": latch.script, "triggers": "manual"}}))
    number = await stage.open(author=stage.colleague)
    await stage.maintainer.comment(stage.repo, number, f"/try soak {await stage.head(number)}")
    await reaches(stage, number, "soak / try", "in_progress")
    await stage.stop()
    invoke(stage.environment, "db", "mark-restored", "2026-01-01T00:00:00Z")
    operate(stage, "resume", "repo", "--all")
    latch.open()
    await stage.start()
    assert [run.result.conclusion for run in await stage.runs(number)] == ["cancelled"]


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
    other = {"run": "true", "triggers": "manual"}
    await stage.set_up(rules({"test": job, "other": other}), server=server)
    changed = rules({"test": job | {"run": "PULLWRIGHT_TAG=new; " + JOB["run"]}, "other": other})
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

    newer = rules({"test": job, "other": other | {"run": "echo newer"}})
    await stage.maintainer.push(stage.repo, "main", {RULE_FILE: "version: 1\n" + newer})
    await stage.look_again("pull", number)
    assert "adds or changes `test`, which" in await stage.status(number)
