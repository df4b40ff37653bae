"""A git host that hangs or fails, while GitHub's API is well."""

import pytest

from bot.git import fetcher, repository
from bot.service.runs import source
from bot.store import work_queue
from tests.support.jobs import reaches, rules, summary
from tests.support.waiting import until

GIT = r"^/acme/library\.git/"
JOB = rules({"tests": {"run": "true"}}, land={"check": "gates"})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(fetcher, "PATIENCE_SECONDS", 0.1)


async def test_a_hold_is_taken_while_the_fetch_hangs_and_the_pass_ends_once_it_answers(stage, monkeypatch):
    await stage.set_up("review: {approvals: 1}\nland: {check: gates}")
    number = await stage.open()
    await stage.approve(number)
    await stage.admin.push(stage.repo, "main", {"other.py": "other\n"})
    # No retry comes in time, so only the end of the fetch can start the last pass.
    monkeypatch.setattr("bot.service.runtime.workers.back_off", lambda _failures: 600)
    stage.github.faults.delay(3600, None, GIT, times=None)
    await stage.push(number, {"core/new.py": "changed\n"}, start="upstream/main", force=True)
    await stage.say(stage.maintainer, number, "/hold", failing=True)
    assert "`/unhold`" in await stage.status(number)
    [stuck] = await stage.service.db.run(work_queue.failing)
    assert stuck.key.pull == number and "git host" in stuck.error

    stage.github.faults.clear()
    await stage.settle()


@pytest.mark.parametrize("trouble", ["hangs", "fails"])
async def test_a_job_waits_out_its_git_host_and_leaves_its_slot_to_other_repositories(stage, trouble):
    pool = {"runner": "local", "accelerators": ["cpu"], "repos": ["acme/*"], "sandbox": False, "slots": 1}
    files = {".github/pullwright.yaml": "version: 1\n" + JOB}
    calm, faults = await stage.github.add_repo("acme/calm", files), stage.github.faults
    stage.github.set_role(calm, stage.colleague, "write")
    await stage.set_up(JOB, server={"pools": {"here": pool}, "reuse_for": "0s"})
    if trouble == "hangs":
        fault = faults.delay(3600, None, GIT, times=None)
    else:
        fault = faults.fail(None, GIT, 502, times=None)
    number = await stage.open(author=stage.colleague, settle=False)
    await until(lambda: fault.hits)

    head = await stage.colleague.push(calm, "fix", {"fix.py": "fixed\n"})
    await stage.colleague.open_pull(calm, calm, "fix", "Fix it")

    async def conclusion():
        return (await stage.colleague.checks(calm, head)).get("tests", {}).get("conclusion")

    assert await until(conclusion) == "success"
    assert (await stage.states(number))["tests"] == "queued"
    faults.clear()
    await reaches(stage, number, "tests", "success")


async def test_a_fetch_whose_connection_has_gone_dead_starts_again(stage, monkeypatch):
    monkeypatch.setattr(repository, "SILENT_SECONDS", (1, 60))
    await stage.set_up(JOB)
    fault = stage.github.faults.delay(3600, None, GIT)
    number = await stage.open(author=stage.colleague)
    assert (fault.hits, (await stage.states(number))["tests"]) == (1, "success")


async def test_a_host_that_stays_down_is_not_blamed_on_the_author(stage, monkeypatch):
    monkeypatch.setattr(source, "OUTAGE_SECONDS", 0)
    await stage.set_up(JOB)
    stage.github.faults.fail(None, GIT, 502, times=None)
    number = await stage.open(author=stage.colleague)
    assert "the git host stayed down" in summary((await stage.checks(number))["tests"])
    status = await stage.status(number)
    assert "The change is not at fault" in status and "pushes a fix" not in status
