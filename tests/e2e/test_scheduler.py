"""The line, budgets, the operator's commands and flaky tests, through the server."""

import json
from functools import partial

from click.testing import CliRunner

from bot.cli.main import main
from bot.github.errors import RateLimited
from bot.jobs.dispatch import Runners
from bot.model.runs import Benchmark, Rehearsal, RunResult
from bot.model.scheduling import RunFingerprint
from bot.service.runs.execution import RunWork
from tests.support.browser import fetch, visiting
from tests.support.jobs import FAILING_TESTS, Latch, branch_runs, counts, reaches, rules, summary
from tests.support.stage import RULE_FILE
from tests.support.waiting import until

LOCAL = {"runner": "local", "repos": ["acme/*"], "sandbox": False, "slots": 9}
POOLS = {"cpu": LOCAL | {"accelerators": ["cpu"]}, "tpu": LOCAL | {"accelerators": ["v6e"], "chips": 8}}
PASSING_TESTS = (
    "echo \"<testsuite><testcase name='adds'/><testcase name='multiplies'/></testsuite>\" > sponge_log.xml"
)


def on_chips(script, **keys):
    return {"accelerator": "v6e-8", "probe": False, "run": script, "timeout": "1h"} | keys


def budget(**keys):
    return {
        "pools": POOLS,
        "budgets": {"inner-name": {"repos": "acme/*", "per": "day", "chip_hours": 10} | keys},
    }


async def titled(stage, number, words, name="test"):
    async def check():
        return (await stage.checks(number)).get(name)

    async def there():
        return (found := await check()) and words in found["output"]["title"]

    await until(there, f"the title of {name} to say {words}")
    return await check()


def typed(stage, *args, status=0):
    done = CliRunner().invoke(main, ["runs", *args], env=stage.environment, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def operator(stage, *args):
    return json.loads(typed(stage, *args, "--json").stdout)


def early_in_a_day(stage):
    """So that no budget renews in the middle of a test."""
    stage.clock.ahead += 86400 - stage.clock() % 86400


async def test_authors_take_turns_and_the_operator_can_reorder_and_cancel(stage):
    latch, order = Latch(stage), stage.folder / "order"
    script = f"echo $KOKORO_GITHUB_PULL_REQUEST_NUMBER >> {order}; {latch.script}"
    await stage.set_up(rules({"test": on_chips(script)}), server={"pools": POOLS})
    first = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, first, "test", "in_progress")
    numbers = []
    for author, position in [
        (stage.colleague, 1),
        (stage.colleague, 2),
        (stage.colleague, 3),
        (stage.maintainer, 1),
    ]:
        numbers.append(await stage.open(author=author, message=f"Change {len(numbers)}", settle=False))
        check = await titled(stage, numbers[-1], f"Queued for v6e-8: position {position}")
    second, third, fourth, other = numbers
    assert "too few chips are free" in summary(check)

    await stage.wait(61, runs=False)
    await titled(stage, third, "position 3 to 5")
    await stage.settle(runs=False)
    assert "position" not in await stage.status(third)
    moved_within_its_band = [call for call in stage.writes() if "position 3 to 5" in str(call.request)]
    assert len(moved_within_its_band) == 2
    async with visiting(stage) as client:
        assert "Position 4" in (await fetch(client, (await stage.checks(fourth))["test"]["details_url"])).page

    listed = operator(stage, "list")
    assert [(row["pull"], row["position"]) for row in listed] == [
        (first, None), (other, 1), (second, 2), (third, 3), (fourth, 4),
    ]  # fmt: skip
    ids = {row["pull"]: row["id"] for row in listed}
    operator(stage, "prioritise", ids[second])
    operator(stage, "prioritise", "--undo", ids[second])
    assert [row["prioritised"] for row in operator(stage, "prioritize", ids[fourth][:8])] == [True]
    operator(stage, "cancel", ids[third], "--reason", "the pool is being drained")
    await reaches(stage, third, "test", "cancelled")
    latch.open()
    await stage.settle()
    assert order.read_text().split() == [str(number) for number in (first, fourth, other, second)]
    assert "the pool is being drained" in summary((await stage.checks(third))["test"])
    assert await counts(stage, third) == {"test": 1}


async def test_the_operator_sees_and_cancels_landed_and_scheduled_runs(stage):
    await stage.set_up(None, server={"pools": POOLS})
    job = on_chips(Latch(stage).script, triggers=["landed"])
    nightly = on_chips("true", schedule="0 * * * *")
    await stage.set_rules(rules({"test": job, "nightly": nightly}), runs=False)
    await stage.wait(3600, runs=False)
    await stage.look_again("branch", runs=False)

    async def waits():
        return any(run.booking.wait for run in await branch_runs(stage))

    await until(waits, "the scheduled run to wait")
    landed, scheduled = operator(stage, "list", "--repo", "ACME/library")
    assert (landed["trigger"], scheduled["trigger"], scheduled["waits_for"]) == (
        "landed",
        "schedule",
        "chips",
    )
    assert "knows no repository" in typed(stage, "list", "--repo", "acme/typo", status=1).stderr
    refusal = typed(stage, "cancel", landed["id"], "nonesuch", status=1)
    assert "no queued or running run has the id nonesuch" in refusal.stderr
    assert not any(run.cancelled for run in await branch_runs(stage))

    operator(stage, "cancel", landed["id"])
    await stage.settle()
    await stage.look_again("branch")
    checks = await stage.admin.checks(stage.repo, stage.repo.tip("main"))
    assert {name: check["conclusion"] for name, check in checks.items()} == {
        "test / landed": "cancelled",
        "nightly / scheduled": "success",
    }
    table = typed(stage, "list", "--ended", "5")
    assert "acme/library landed" in table.stdout
    assert table.stdout.count("chip-hours") == 2


async def spend_half_an_hour(stage, latch):
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "test", "in_progress")
    await stage.wait(1800, runs=False)
    latch.open()
    await stage.settle()
    assert "It took 4" in summary((await stage.checks(number))["test"])


async def test_an_author_past_the_budget_waits_for_its_renewal_even_across_a_restart(stage):
    early_in_a_day(stage)
    latch = Latch(stage)
    await stage.set_up(rules({"test": on_chips(latch.script)}), server=budget(each="author"))
    await spend_half_an_hour(stage, latch)
    await stage.stop()
    await stage.start()
    number = await stage.open(author=stage.colleague, settle=False)
    check = await titled(stage, number, "Waiting for the author's chip-hour budget")
    assert "8 chip-hours, more than is left of the author's budget of 10 chip-hours a day" in summary(check)
    assert "inner-name" not in str(check)

    await reaches(stage, await stage.open(author=stage.maintainer, settle=False), "test", "success")
    assert (await stage.states(number))["test"] == "queued"
    await stage.wait(86400, runs=False)
    await reaches(stage, number, "test", "success")


async def test_a_repositorys_budget_can_refuse_and_spares_jobs_without_chips(stage):
    early_in_a_day(stage)
    latch = Latch(stage)
    jobs = {"test": on_chips(latch.script), "huge": on_chips("true", timeout="2h"), "lint": {"run": "true"}}
    await stage.set_up(rules(jobs), server=budget(each="repository", when_spent="refuse"))
    await spend_half_an_hour(stage, latch)
    number = await stage.open(author=stage.maintainer)
    assert await stage.states(number) == {"test": "failure", "huge": "failure", "lint": "success"}
    checks = await stage.checks(number)
    assert "That renews at" in summary(checks["test"])
    assert "more than all of the repository's budget" in summary(checks["huge"])


async def test_a_rehearsal_holds_no_chips_costs_nothing_and_is_not_repeated_after_a_restart(stage):
    latch, starts = Latch(stage), stage.folder / "starts"
    jobs = {
        "holder": on_chips(latch.script, when={"paths": ["hold"]}),
        "test": on_chips(
            f"echo ${{PULLWRIGHT_REHEARSAL:-real}} >> {starts}",
            accelerator="v6e-4", rehearse=True, when={"paths": ["core/**"]},
        ),
    }  # fmt: skip
    await stage.set_up(rules(jobs), server={"pools": POOLS})
    holding = await stage.open({"hold": "x"}, author=stage.maintainer, settle=False)
    await reaches(stage, holding, "holder", "in_progress")
    number = await stage.open(author=stage.colleague, settle=False)
    assert "The rehearsal passed." in summary(await titled(stage, number, "position 1"))
    assert starts.read_text() == "1\n"

    await stage.wait(1800, runs=False)
    await stage.stop()
    latch.open()
    stage.clock.run()
    await stage.start()
    [run] = await stage.runs(number)
    assert (run.result.conclusion, starts.read_text()) == ("success", "1\nreal\n")
    assert 0 < run.result.chip_hours < 0.5
    async with visiting(stage) as client:
        assert "The rehearsal passed in" in (await fetch(client, f"{stage.url}/runs/{run.request.id}")).page


async def test_flaky_tests_and_a_failing_base_are_reported_and_stay_red(stage):
    mended = stage.folder / "mended"
    job = {"run": f"if test -e {mended}; then {PASSING_TESTS}; else {FAILING_TESTS}; fi"}
    job["triggers"] = ["pull_request", "landed"]
    await stage.set_up(rules({"open": job, "shut": job | {"logs": "members"}}), server={"pools": POOLS})
    number = await stage.open(author=stage.colleague)

    async def said(conclusion, tag):
        checks = await stage.checks(number)
        for check in checks.values():
            assert (check["conclusion"], tag in check["output"]["title"]) == (conclusion, True)
        assert "multiplies" not in str(checks["shut"]) + await stage.status(number)
        return summary(checks["open"]), summary(checks["shut"])

    public, private = await said("failure", "the base fails too")
    assert "**The base branch fails too:** `multiplies` failed there" in public
    assert "this job failed there" in private
    assert "Flaky" not in public

    mended.touch()
    await stage.say(stage.colleague, number, "/retest")
    public, private = await said("success", "flaky")
    assert "**Flaky:** `multiplies` both failed and passed" in public
    assert "**Flaky:** this job" in private

    mended.unlink()
    await stage.say(stage.colleague, number, "/test all")
    assert "stays failed" in (await said("failure", "flaky"))[0]


async def test_the_impact_report_counts_chip_hours_also_of_a_job_that_only_grows(stage):
    await stage.set_up(rules({"test": on_chips("true")}))
    number = await stage.open()
    grown = rules({"test": on_chips("true", accelerator="v6e-32", timeout="30m")})
    proposal = await stage.open({RULE_FILE: f"version: 1\n{grown}"})
    report = summary((await stage.checks(proposal))["pullwright/rules"])
    assert f"| `#{number} Change things` |  |  |  | +8 |" in report
    assert "may take 8 chip-hours more" in report


async def test_a_runs_page_shows_benchmarks_and_a_refused_kernel_as_text(stage, monkeypatch):
    timed = Benchmark("bench.py:dot", "faster", 0.007943, 0.007643, -0.038, -0.05, -0.02, 80)
    refused = Rehearsal(False, 8, 2, phase="lowering", fault="<b>bad block</b>")
    results = {
        "timed": RunResult("success", benchmarks=(timed,)),
        "refused": RunResult("failure", rehearsal=refused),
        "unlucky": RunResult("failure", infrastructure=True),
    }

    async def execute(_runners, work, _stop, _started):
        return results[work.request.job]

    monkeypatch.setattr(Runners, "execute", execute)
    await stage.set_up(rules({name: {"run": "true", "triggers": ["landed"]} for name in results}))
    checks = await stage.admin.checks(stage.repo, stage.repo.tip("main"))
    async with visiting(stage) as client:
        pages = {
            name: (await fetch(client, checks[f"{name} / landed"]["details_url"])).page for name in results
        }
    assert all(words in pages["timed"] for words in ("7943 us", "7643 us", "-5.0% to -2.0%"))
    assert "No chips were used. The rehearsal failed while lowering" in pages["refused"]
    assert "&lt;b&gt;bad block" in pages["refused"]
    assert "re-run button to try again" in summary(checks["unlucky / landed"])


async def test_a_run_that_awaits_its_machines_keeps_its_chips_across_a_restart(stage, monkeypatch):
    submitted = []

    async def await_machines(_runners, work, stop, _started):
        submitted.append(work.pull)
        await stop.wait()
        return RunResult("cancelled")

    monkeypatch.setattr(Runners, "execute", await_machines)
    await stage.set_up(rules({"test": on_chips("true")}), server={"pools": POOLS})
    first = await stage.open(author=stage.colleague, settle=False)
    await until(lambda: submitted, "the first run to be admitted")
    second = await stage.open(author=stage.maintainer, settle=False)
    await titled(stage, second, "position 1")
    operator(stage, "prioritise", (await stage.runs(second))[0].request.id)
    await stage.stop()
    monkeypatch.setattr(stage, "settle", partial(stage.settle, runs=False))
    await stage.start()
    await until(lambda: len(submitted) > 1, "a run to be taken up")
    assert submitted == [first, first]
    assert "waiting for its machines" in typed(stage, "list").stdout.splitlines()[1]

    await stage.say(stage.colleague, first, "/cancel")
    await until(lambda: submitted == [first, first, second], "the chips to pass on")
    assert (await stage.runs(first))[0].result.chip_hours == 0


def turn_away(monkeypatch, pull):
    """GitHub stops answering one pull request's runs, as if its installation alone were at a rate limit."""
    tries, work = [], RunWork._work

    async def limited(self):
        if self._run.pull != pull:
            return await work(self)
        tries.append(pull)
        raise RateLimited(3600)

    monkeypatch.setattr(RunWork, "_work", limited)
    return tries


async def test_a_run_that_github_keeps_from_starting_holds_no_chips_and_can_be_cancelled(stage, monkeypatch):
    await stage.set_up(rules({"test": on_chips("true")}), server={"pools": POOLS})
    stuck = await stage.open(author=stage.colleague, draft=True)
    tries = turn_away(monkeypatch, stuck)
    await stage.maintainer.label(stage.repo, stuck, "kokoro:run")
    await until(lambda: tries, "the run to be admitted")
    await reaches(stage, await stage.open(author=stage.maintainer, settle=False), "test", "success")
    [row] = operator(stage, "list")
    operator(stage, "cancel", row["id"])
    await reaches(stage, stuck, "test", "cancelled")
    assert len(tries) == 1


async def test_a_run_that_github_keeps_from_resuming_keeps_its_chips_until_cancelled(stage, monkeypatch):
    latch = Latch(stage)
    await stage.set_up(rules({"test": on_chips(latch.script)}), server={"pools": POOLS})
    stuck = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, stuck, "test", "in_progress")
    await stage.stop()
    latch.open()
    tries = turn_away(monkeypatch, stuck)
    monkeypatch.setattr(stage, "settle", partial(stage.settle, runs=False))
    await stage.start()
    await until(lambda: tries, "the run to be taken up")
    other = await stage.open(author=stage.maintainer, settle=False)
    await titled(stage, other, "position 1")
    operator(stage, "cancel", (await stage.runs(stuck))[0].request.id)
    await reaches(stage, stuck, "test", "cancelled")
    await reaches(stage, other, "test", "success")


async def test_a_pass_is_not_reused_if_what_it_tested_could_not_be_told_when_it_ran(stage, monkeypatch):
    # A run looks before it gets in line and again when admitted, and the image may have changed in between.
    trial = RunFingerprint("tree", "setting", "key")
    answers = iter([trial, None])

    async def look(_runners, _work, *, patient):
        return next(answers, trial)

    monkeypatch.setattr(Runners, "may_reuse", lambda *_: True)
    monkeypatch.setattr(Runners, "fingerprint", look)
    await stage.set_up(rules({"test": on_chips("true")}), server={"pools": POOLS})
    numbers = [await stage.open(author=stage.colleague, message=f"Change {n}") for n in range(3)]
    results = [run.result for number in numbers for run in await stage.runs(number)]
    assert [bool(result.reused) for result in results] == [False, False, True]


async def test_a_prioritised_run_passes_a_waiting_run_of_the_same_job_and_commit(stage):
    await stage.set_up(None, server={"pools": POOLS})
    holder = on_chips(Latch(stage).script, triggers=["landed"])
    job = on_chips("true", triggers=["landed"], schedule="0 * * * *")
    await stage.set_rules(rules({"holder": holder, "test": job}), runs=False)
    await reaches(stage, None, "holder / landed", "in_progress", stage.repo.tip("main"))
    await stage.wait(3600, runs=False)
    await stage.look_again("branch", runs=False)
    [scheduled] = (row["id"] for row in operator(stage, "list") if row["trigger"] == "schedule")
    operator(stage, "prioritise", scheduled)

    async def positions():
        waits = {run.request.id: run.booking.wait for run in await branch_runs(stage)}
        return {id: wait.position for id, wait in waits.items() if wait}

    async def is_first():
        return await positions() == {scheduled: 1}

    await until(is_first, "the prioritised run to take the other's place")
