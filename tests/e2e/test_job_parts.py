"""Shards, retries, early stops and `if`, from a webhook to a check."""

import re

from bot.service.runs import store as run_store
from tests.e2e.test_merge_queue import open_each, queue_runs, queue_together, set_up
from tests.support.browser import fetch, visiting
from tests.support.controls import operate
from tests.support.jobs import Latch, branch_runs, counts, reaches, rules, summary
from tests.support.waiting import until

# Reports each of the shard's files as one test, which takes as many seconds as the file says.
TIMED = """
for file in $(cat "$PULLWRIGHT_TEST_FILES"); do
  echo "<testcase classname='$(basename $file .py).Case' name='runs' time='$(cat $file)'/>"
done | (echo '<testsuite>'; cat; echo '</testsuite>') > sponge_log.xml
cp "$PULLWRIGHT_TEST_FILES" share.txt
"""


async def parts_of(stage, run):
    return await stage.service.db.run(run_store.parts_of, [run.request.id])


async def test_shards_are_one_check_and_are_evened_out_by_the_recorded_times(stage):
    sharded = {"run": TIMED, "shards": 2, "test_files": "tests/*_test.py", "artifacts": "share.txt"}
    gathered = {"needs": "tests", "run": "cd $KOKORO_GFILE_DIR/tests; wc -l shard-*/share.txt"}
    await stage.set_up(rules({"tests": sharded, "after": gathered}))
    files = {f"tests/{name}_test.py": seconds for name, seconds in zip("abcd", "9123", strict=True)}
    number = await stage.open(files, author=stage.colleague)
    checks = await stage.checks(number)
    assert await stage.states(number) == {"tests": "success", "after": "success"}
    assert checks["tests"]["output"]["title"].startswith("Passed: 4 tests")
    assert "2 shard-1/share.txt\n 2 shard-2/share.txt" in summary(checks["after"])
    async with visiting(stage) as client:
        address = checks["tests"]["details_url"]
        page, times = [(await fetch(client, address + path)).page for path in ("", "/tests?q=D_TEST")]
    assert re.findall(r"<code>(\w)_test.Case.runs", page) == list("adcb") and "Shard 2 of 2" in page
    assert ".pullwright-times" not in page and re.findall(r"<code>(\w)_test", times) == ["d"]

    await stage.say(stage.colleague, number, "/test tests")
    assert "1 shard-1/share.txt\n 3 shard-2/share.txt" in summary((await stage.checks(number))["after"])


async def test_a_retry_repeats_only_the_failed_shard_and_is_shown_and_charged(stage):
    script = 'test "$TEST_SHARD_INDEX/$TEST_TOTAL_SHARDS/$PULLWRIGHT_ATTEMPT" != 1/2/1'
    job = {"run": script, "shards": 2, "retries": 2, "triggers": "landed"}
    await stage.set_up(rules({"tests": job}))
    await stage.settle()
    [run] = await branch_runs(stage)
    parts = await parts_of(stage, run)
    assert [(part.request.part.label, part.result.conclusion) for part in parts] == [
        ("shard 1 of 2", "success"),
        ("shard 2 of 2", "failure"),
        ("shard 2 of 2, attempt 2", "success"),
    ]
    assert all(part.booking.admitted_at for part in parts) and not run.booking.pool
    assert (run.result.conclusion, run.result.retries) == ("success", 1)
    assert run.result.flaky.run_id == parts[1].request.id


async def test_a_retest_repeats_only_the_failed_shard_and_keeps_the_others_artifacts(stage):
    mended = stage.folder / "mended"
    script = f"echo $KOKORO_BUILD_ID > id; test $PULLWRIGHT_SHARD = 1 -o -e {mended}"
    await stage.set_up(rules({"t": {"run": script, "shards": 2, "artifacts": "id"}}))
    number = await stage.open(author=stage.colleague)
    mended.touch()
    await stage.say(stage.colleague, number, "/retest")
    failed, passed = await stage.runs(number)
    (first, _), (kept, again) = await parts_of(stage, failed), await parts_of(stage, passed)
    assert (await stage.states(number), passed.result.reused) == ({"t": "success"}, None)
    assert (kept.result.reused.run_id, kept.booking.admitted_at) == (first.request.id, None)
    async with visiting(stage) as client:
        address = f"{stage.url}/runs/{passed.request.id}/artifacts"
        ids = [(await fetch(client, f"{address}/shard-{n}/id")).page.strip() for n in (1, 2)]
    assert ids == [first.request.id, again.request.id]


async def test_a_failed_matrix_entry_stops_its_siblings_for_good_and_if_decides_the_rest(stage):
    latch = Latch(stage)
    jobs = {
        "changes": {"run": "echo docs=false >> $PULLWRIGHT_OUTPUT"},
        "docs": {"needs": "changes", "if": "needs.changes.outputs.docs == 'true'", "run": "false"},
        "publish": {"needs": "docs", "run": "false"},
        "t": {"matrix": {"n": ["1", "2"]}, "fail_fast": True, "needs": "changes"},
        "deploy": {"needs": "t", "run": "true"},
        "report": {
            "needs": ["deploy", "docs"],
            "if": "failure()",
            "run": "echo not $PULLWRIGHT_FAILED_NEEDS",
        },
    }
    jobs["t"]["run"] = "test ${{ matrix.n }} = 2; " + latch.script
    await stage.set_up(rules(jobs))
    number = await stage.open(author=stage.colleague)
    await stage.look_again("pull", number)
    assert await stage.states(number) == {
        "changes": "success", "docs": "skipped", "publish": "skipped", "t (1)": "failure",
        "t (2)": "cancelled", "deploy": "queued", "report": "success",
    }  # fmt: skip
    checks = await stage.checks(number)
    assert "t (1) failed" in summary(checks["t (2)"]) and "not deploy" in summary(checks["report"])
    assert set((await counts(stage, number)).values()) == {1}


async def test_the_merge_queue_reads_one_result_for_a_sharded_job(stage):
    await set_up(stage, run="true", shards=2)
    numbers = await open_each(stage, "left", "right")
    await queue_together(stage, numbers)
    assert [await stage.merged(number) for number in numbers] == [True, True]
    assert [(run.result.conclusion, run.result.shards) for run in await queue_runs(stage)] == [("success", 2)]


async def test_a_pause_holds_back_shards_and_a_cancellation_reaches_them_all(stage):
    await stage.set_up(rules({"t": {"run": Latch(stage).script, "shards": 3, "retries": 1}}))
    operate(stage, "pause", "pool", "here", "--reason", "repairs")
    number = await stage.open(author=stage.colleague, settle=False)

    async def says_paused():
        return "repairs" in summary((await stage.checks(number)).get("t") or {"output": {"summary": ""}})

    await until(says_paused, "the shards' wait to reach the check")
    operate(stage, "resume", "pool", "here")
    await reaches(stage, number, "t", "in_progress")
    await stage.say(stage.colleague, number, "/cancel")
    [run] = await stage.runs(number)
    assert [part.result.conclusion for part in await parts_of(stage, run)] == ["cancelled"] * 3
    assert await stage.states(number) == {"t": "cancelled"}
