"""A pull request's jobs, from a webhook to a check."""

from bot.service.runs import store as run_store
from bot.store.database import StoreError
from tests.support.jobs import FAILING_TESTS, Latch, counts, reaches, rules, summary
from tests.support.programs import program
from tests.support.waiting import until

PASS, FAIL = {"run": "true"}, {"run": "false"}


async def test_a_cancelled_job_stays_stopped_until_it_is_asked_for(stage):
    latch = Latch(stage)
    await stage.set_up(rules({"slow": {"run": latch.script}, "next": {**PASS, "needs": "slow"}}))
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "slow", "in_progress")
    await stage.say(stage.colleague, number, "/cancel")
    await stage.look_again("pull", number)
    assert await stage.states(number) == {"slow": "cancelled", "next": "queued"}
    assert "colleague" in summary((await stage.checks(number))["slow"])

    latch.open()
    await stage.say(stage.colleague, number, "/retest")
    assert await stage.states(number) == {"slow": "success", "next": "success"}


async def test_the_rerun_buttons_work_on_a_fork(stage):
    await stage.set_up(rules({"good": PASS, "bad": FAIL}))
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/ok-to-test")
    good = (await stage.checks(number))["good"]
    assert good["pull_requests"] == []

    await stage.maintainer.rerun_check(stage.repo, good["id"])
    await stage.settle()
    assert await counts(stage, number) == {"good": 2, "bad": 1}
    await stage.maintainer.rerun_suite(stage.repo, good["check_suite"]["id"])
    await stage.settle()
    assert await counts(stage, number) == {"good": 2, "bad": 2}
    assert (await stage.checks(number))["good"]["id"] != good["id"]


async def test_a_matrix_tests_the_artifact_that_an_earlier_job_built(stage):
    matrix = {
        "accelerator": ["cpu", "v6e-4"],
        "jax": ["old", "new"],
        "exclude": [{"accelerator": "cpu", "jax": "old"}],
    }
    jobs = {
        "build": {"run": "mkdir dist; echo $KOKORO_BUILD_ID > dist/wheel", "artifacts": "dist/*"},
        "test": {
            "needs": "build",
            "matrix": matrix,
            "probe": False,
            "run": "cat $KOKORO_GFILE_DIR/build/dist/wheel; test ${{ matrix.jax }} = new",
        },
    }
    await stage.set_up(rules(jobs))
    number = await stage.open(author=stage.colleague)
    assert await stage.states(number) == {
        "build": "success",
        "test (cpu, new)": "success",
        "test (v6e-4, old)": "failure",
        "test (v6e-4, new)": "success",
    }
    await stage.say(stage.colleague, number, "/test build")
    assert set((await counts(stage, number)).values()) == {2}
    build = [run for run in await stage.runs(number) if run.request.job == "build"][-1]
    assert build.request.id in summary((await stage.checks(number))["test (v6e-4, old)"])


async def test_a_conflict_with_the_base_fails_the_check_and_names_the_file(stage):
    await stage.set_up(rules({"test": PASS}))
    number = await stage.open({"README.md": "Theirs.\n"})
    await stage.admin.push(stage.repo, "main", {"README.md": "Ours.\n"})
    await stage.say(stage.maintainer, number, "/test")
    check = (await stage.checks(number))["test"]
    assert check["conclusion"] == "failure"
    assert "Merge conflict with main in README.md" in check["output"]["title"]


async def test_a_secret_is_masked_for_a_member_and_withheld_from_an_outsider(stage):
    (stage.folder / "hub").write_text("a-secret-value")
    secrets = {"hub": {"file": "hub", "env": "TOKEN", "repos": ["acme/*"]}}
    job = {"run": 'echo "token: ${TOKEN:-none}"; false', "secrets": "hub"}
    await stage.set_up(rules({"test": job}), server={"secrets": secrets})
    own, outside = await stage.open(author=stage.colleague), await stage.open()
    await stage.say(stage.maintainer, outside, "/test")

    assert "token: ***" in summary((await stage.checks(own))["test"])
    said = summary((await stage.checks(outside))["test"])
    assert "token: none" in said
    assert "It ran without `hub`" in said
    assert not [call for call in stage.writes() if "a-secret-value" in str(call.request)]


async def test_a_failed_test_is_shown_on_its_line_with_the_end_of_the_log(stage):
    await stage.set_up(
        rules({"open": {"run": FAILING_TESTS}, "shut": {"run": FAILING_TESTS, "logs": "members"}})
    )
    number = await stage.open(author=stage.colleague)
    await stage.look_again("pull", number)
    checks, ids = (
        await stage.checks(number),
        {run.request.job: run.request.id for run in await stage.runs(number)},
    )

    assert all(check["output"]["title"].startswith("Failed: 1 of 2 tests") for check in checks.values())
    assert all(check["details_url"] == f"{stage.url}/runs/{ids[name]}" for name, check in checks.items())
    [note] = await stage.admin.annotations(stage.repo, checks["open"]["id"])
    assert (note["path"], note["start_line"]) == ("core/dot.py", 2)
    assert await stage.admin.annotations(stage.repo, checks["shut"]["id"]) == []
    for words in ("multiplies", "6 is not 7", "the last words"):
        assert words in summary(checks["open"])
        assert words not in str(checks["shut"]) + await stage.status(number)


async def test_without_a_public_url_a_check_links_to_no_page(stage):
    await stage.set_up(rules({"test": PASS}), start=False)
    del stage.environment["PULLWRIGHT_PUBLIC_URL"]
    await stage.start()
    number = await stage.open(author=stage.colleague)
    assert await stage.states(number) == {"test": "success"}
    assert not [call for call in stage.writes() if "details_url" in (call.request or {})]


async def test_a_sandboxed_job_cannot_see_the_servers_files(stage):
    program("bwrap")
    pool = {"runner": "local", "accelerators": ["cpu"], "repos": ["acme/*"]}
    script = f"test -f core/new.py; test ! -e {stage.folder}/server.yaml; test ! -e {stage.folder}/data"
    await stage.set_up(rules({"test": {"run": script}}), server={"pools": {"boxed": pool}})
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/test")
    assert (await stage.checks(number))["test"]["output"]["title"] == "Passed"


async def test_a_run_that_a_restart_interrupts_ends_as_the_same_run(stage):
    latch = Latch(stage)
    await stage.set_up(rules({"test": {"run": latch.script}}))
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "test", "in_progress")
    before = (await stage.checks(number))["test"]["id"]
    await stage.stop()
    latch.open()
    await stage.start()
    after = (await stage.checks(number))["test"]
    assert (after["id"], after["conclusion"]) == (before, "success")
    assert await counts(stage, number) == {"test": 1}


async def test_a_database_hiccup_does_not_interrupt_a_job(stage, monkeypatch):
    latch, starts = Latch(stage), stage.folder / "starts"
    await stage.set_up(rules({"test": {"run": f"echo started >> {starts}; {latch.script}"}}))
    number = await stage.open(author=stage.colleague, settle=False)
    await until(starts.exists, "the job to start")
    live, failures = run_store.live, [StoreError("the database is locked")]

    def flaky(connection):
        if failures:
            raise failures.pop()
        return live(connection)

    monkeypatch.setattr(run_store, "live", flaky)
    await until(lambda: not failures, "the run loop to meet the failure")
    await stage.look_again("pull", number, runs=False)
    assert [run.state for run in await stage.runs(number)] == ["running"]
    latch.open()
    await stage.settle()
    assert starts.read_text() == "started\n"
