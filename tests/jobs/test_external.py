"""Jobs that run in an operator's endpoint, or in GitHub Actions."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.jobs.dispatch import Runners, Unrunnable
from bot.jobs.request import Outage, Timeouts
from bot.jobs.runners import external_systems
from bot.model.runs import WorkflowRun
from bot.service.doctor.pools import check_pools
from tests.jobs.project import Running, server
from tests.support.network import free_port
from tests.support.waiting import until

QUICK = Timeouts(outside_poll=0.02)
ENDPOINT = {"endpoint": "ci", "inputs": {"suite": "tpu"}}
WORKFLOW = {"workflow": "tpu.yml", "inputs": {"suite": "tpu", "commit": "not-this"}}


@pytest.fixture
async def ci(tmp_path, monkeypatch):
    ci = SimpleNamespace(puts=[], deletes=0, reads=0, status={"state": "queued"}, errors=[])

    async def handle(request):
        if request.headers.get("Authorization") != "Bearer ci-token":
            return web.Response(status=401)
        if ci.errors:
            return web.Response(status=ci.errors.pop(), headers={"Location": "/elsewhere"})
        ci.puts += [(request.match_info["run"], await request.json())] if request.method == "PUT" else []
        ci.deletes += request.method == "DELETE"
        ci.reads += request.method == "GET"
        return web.json_response(ci.status)

    app = web.Application()
    app.router.add_route("*", "/runs/{run}", handle)
    monkeypatch.setenv("CI_TOKEN", "ci-token")
    async with TestServer(app) as listening:
        endpoint = {"url": str(listening.make_url("/runs")), "token": {"from_env": "CI_TOKEN"}}
        ci.config = lambda **keys: server({"sandbox": False}, endpoints={"ci": endpoint | keys})
        ci.runners = lambda **keys: Runners(ci.config(**keys), tmp_path, None, timeouts=QUICK)
        yield ci


async def test_an_endpoint_is_given_the_granted_commit_and_followed_through_an_outage(ci, project):
    ci.errors = [503, 429]
    running = Running(ci.runners(), project.work(ENDPOINT, trusted=False))
    await until(lambda: ci.reads > 1)
    assert running.starts == 0
    ci.status = {"state": "running", "url": "https://ci.invalid/1"}
    await until(lambda: running.starts)
    ci.status = {"state": "failure", "summary": "3 tests failed", "more": "is ignored"}
    result = await running
    assert (result.conclusion, result.reason, result.details_url) == (
        "failure",
        "3 tests failed",
        "https://ci.invalid/1",
    )
    [(run_id, body)] = ci.puts
    assert (run_id, body["commit"], body["trusted"]) == (running.work.request.id, project.head, False)
    assert (body["inputs"], running.starts, ci.deletes) == ({"suite": "tpu"}, 1, 0)


@pytest.mark.parametrize(
    ("keys", "url"), [({"logs": "members"}, "https://ci.invalid/1"), ({}, "javascript:alert(1)")]
)
async def test_only_a_public_jobs_web_address_is_shown(ci, project, keys, url):
    ci.status = {"state": "failure", "url": url, "summary": "detail"}
    result = await Running(ci.runners(), project.work(ENDPOINT | keys))
    assert result.details_url is None and (result.reason == "detail") == (not keys)


@pytest.mark.parametrize(
    ("errors", "status", "keys", "conclusion", "reason"),
    [
        ([403], {}, {}, "failure", "HTTP 403"),
        ([307], {}, {}, "failure", "HTTP 307"),
        ([], {"state": "neutral"}, {}, "failure", "not a run's status"),
        ([], {"state": "success", "summary": "x" * (2 << 20)}, {}, "failure", "not a run's status"),
        ([], {"state": "queued"}, {"capacity_timeout": "0.1s"}, "failure", "never started"),
        ([], {"state": "running"}, {}, "timed_out", "past its timeout"),
    ],
)
async def test_an_unknown_outcome_is_no_pass_and_the_run_is_withdrawn(
    ci, project, errors, status, keys, conclusion, reason
):
    ci.errors, ci.status = list(errors), status
    result = await Running(ci.runners(**keys), project.work(ENDPOINT | {"timeout": "1s"}))
    assert (result.conclusion, ci.deletes) == (conclusion, 1) and reason in result.reason


async def test_a_cancellation_that_fails_is_made_again_by_the_sweep(ci, project):
    running = Running(ci.runners(), project.work(ENDPOINT))
    await until(lambda: ci.reads)
    ci.errors = [503] * 50
    running.stop.set()
    assert ((await running).conclusion, ci.deletes) == ("cancelled", 0)
    ci.errors = []
    for _ in range(2):
        await running.runners.reap([])
    assert ci.deletes == 1


async def test_after_a_restart_the_run_is_followed_not_started_again(ci, project):
    first = Running(ci.runners(), project.work(ENDPOINT))
    await until(lambda: ci.reads > 1)
    await first.shut_down()
    await ci.runners().reap([first.work.request.id])
    ci.status = {"state": "success"}
    assert (await Running(ci.runners(), first.work)).conclusion == "success"
    assert (len(ci.puts), ci.deletes) == (1, 0)


class FakeActions:
    def __init__(self, answer=11, findable=True):
        self.answer, self.findable = answer, findable
        self.dispatched, self.cancelled = [], []
        self.run = WorkflowRun("in_progress", None, "https://github.invalid/runs/11")

    async def dispatch(self, repo_id, repo, workflow, inputs):
        self.dispatched.append((repo, workflow, inputs))
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    async def find(self, repo_id, repo, workflow, text):
        return (
            11 if self.findable and any(inputs["run_id"] == text for *_, inputs in self.dispatched) else None
        )

    async def read(self, repo_id, repo, run):
        assert run == 11
        return self.run

    async def cancel(self, repo_id, repo, run):
        self.cancelled.append(run)


@pytest.fixture
def dispatch(project, tmp_path):
    return lambda actions: Running(
        Runners(server(), tmp_path, None, actions=actions, timeouts=QUICK), project.work(WORKFLOW)
    )


@pytest.mark.parametrize("answer", [11, None, ConnectionError()], ids=["its id", "204", "lost answer"])
async def test_a_workflow_is_dispatched_once_and_cancelled_when_superseded(dispatch, project, answer):
    actions = FakeActions(answer)
    running = dispatch(actions)
    await until(lambda: running.starts)
    running.stop.set()
    assert ((await running).conclusion, actions.cancelled) == ("cancelled", [11])
    [(repo, workflow, inputs)] = actions.dispatched
    assert (repo, workflow, inputs["commit"], inputs["suite"]) == (
        "acme/widgets",
        "tpu.yml",
        project.head,
        "tpu",
    )


@pytest.mark.parametrize(
    ("theirs", "ours"), [("success", "success"), ("skipped", "failure"), ("neutral", "failure")]
)
async def test_only_a_successful_workflow_passes(dispatch, theirs, ours):
    actions = FakeActions()
    actions.run = WorkflowRun("completed", theirs, actions.run.url)
    result = await dispatch(actions)
    assert (result.conclusion, result.details_url, result.ran_on) == (ours, actions.run.url, None)


@pytest.mark.parametrize(
    ("answer", "reason"), [(None, "`run-name`"), (Unrunnable("No such workflow."), "No such")]
)
async def test_a_workflow_that_is_refused_or_never_found_says_why(dispatch, monkeypatch, answer, reason):
    monkeypatch.setattr(external_systems, "_SECONDS_TO_APPEAR", 0.05)
    result = await dispatch(FakeActions(answer, findable=False))
    assert result.conclusion == "failure" and reason in result.reason


async def test_another_replica_follows_the_run(ci, project, replicas):
    one, other = (replicas.runners(name, ci.config(), timeouts=QUICK) for name in ("one", "other"))
    first = Running(one, project.work(ENDPOINT))
    await until(lambda: ci.puts and ci.reads > 2)
    await first.shut_down()

    async def live():
        return [first.work.request.id]

    await one.reap(live)
    ci.status = {"state": "success"}
    assert (await Running(other, first.work)).conclusion == "success"
    assert (len(ci.puts), ci.deletes) == (1, 0)


async def test_a_replica_whose_lease_has_run_out_dispatches_nothing(ci, project, replicas):
    runners = replicas.runners("one", ci.config())
    runners.store.journal.deadline = lambda: 0
    with pytest.raises(Outage):
        await Running(runners, project.work(ENDPOINT))
    assert not ci.puts


async def test_an_endpoint_is_checked_without_starting_anything(ci, monkeypatch):
    assert (await check_pools(ci.config(), None))["endpoint:ci"] is None
    monkeypatch.setenv("CI_TOKEN", "stale")
    assert "refuses the token" in (await check_pools(ci.config(), None))["endpoint:ci"].what
    closed = ci.config(url=f"http://127.0.0.1:{free_port()}")
    assert "does not answer" in (await check_pools(closed, None))["endpoint:ci"].what
    assert not ci.puts
