"""The wiring of the search for a culprit. Its decisions are tested in tests/policy/test_culprits.py."""

import re
import time

import pytest
from sqlalchemy import select

from bot.model.culprits import HuntFinding
from bot.service.culprits import store
from bot.service.runs import store as run_store
from bot.store import tables
from tests.support import quick
from tests.support.browser import fetch, visiting
from tests.support.jobs import REPORT, rules, summary

HOUR, DAY = 3600, 86400
# The test `multiplies` fails while the file `broken` is there, and nothing builds while `unbuildable` is.
TESTS = (
    f'test ! -e unbuildable || exit 125; test -e broken || exit 0; echo "{REPORT}" > sponge_log.xml; exit 1'
)
NIGHTLY = {"run": TESTS, "schedule": "0 3 * * *"}


@pytest.fixture(autouse=True)
def noon(stage):
    stage.clock.ahead = (12 * HOUR - time.time()) % DAY


async def night(stage, **how):
    await stage.wait(DAY)
    await stage.look_again("branch", **how)


async def push(stage, *names):
    """Push a commit for each file, and return the last."""
    for name in names:
        commit = await stage.maintainer.push(stage.repo, "main", {name: "x\n"})
    return commit


async def nightly_check(stage, commit=None, job="nightly"):
    return (await stage.checks(None, commit or stage.repo.tip("main")))[f"{job} / scheduled"]


async def bisects(stage):
    def read(connection):
        ids = connection.scalars(select(tables.runs.c.id).where(tables.runs.c.hunt.is_not(None))).all()
        return list(run_store.by_id(connection, ids).values())

    return await stage.service.db.run(read)


async def test_a_pull_request_merged_by_hand_is_named_once_and_old_commits_change_nothing(stage):
    said = "echo $PULLWRIGHT_TRIGGER/$PULLWRIGHT_BISECT/$PULLWRIGHT_FAILED_TESTS/$(cat $CCACHE/at); "
    job = NIGHTLY | {"run": said + "git rev-parse HEAD > $CCACHE/at; " + TESTS, "caches": "ccache"}
    server = {"caches": {"ccache": {"env": "CCACHE", "repos": ["acme/*"]}}}
    report = NIGHTLY | {"needs": "nightly", "if": "always()", "run": 'test -z "$PULLWRIGHT_FAILED_NEEDS"'}
    await stage.set_up(rules({"nightly": job, "other": NIGHTLY, "report": report}), server=server)
    await night(stage)
    green = stage.repo.tip("main")
    await push(stage, "a")
    number = await stage.open({"broken": "x\n"})
    await stage.admin.merge(stage.repo, number)
    culprit = stage.repo.tip("main")
    red = await push(stage, "b")
    await night(stage)

    for name in ("nightly", "other"):
        check = await nightly_check(stage, job=name)
        assert check["conclusion"] == "failure"
        assert f"The culprit is `{culprit[:12]}`, from #{number}." in summary(check)
    assert "Culprit" not in summary(await nightly_check(stage, job="report"))
    (comment,) = await stage.replies(number)
    assert "/ scheduled` fail on `main`" in comment and "`/revert`" in comment
    own = [run for run in await bisects(stage) if run.request.job == "nightly"]
    assert [run.request.commit for run in own[:2]] == [red, green]
    assert all("schedule/1/multiplies/" in run.result.log_tail for run in own)
    assert await stage.checks(None, culprit) == {}

    spent = len(await bisects(stage))
    await night(stage)
    # The branch's cache is still the one that its last green night wrote.
    assert f"schedule///{green}" in summary(await nightly_check(stage))
    assert f"The culprit is `{culprit[:12]}`" in summary(await nightly_check(stage))
    assert len(await bisects(stage)) == spent and len(await stage.replies(number)) == 1


async def test_a_finding_that_arrives_while_the_check_is_written_is_still_shown(stage):
    await stage.set_up(rules({"nightly": NIGHTLY | {"run": "false"}}))
    await night(stage)
    tip, db = stage.repo.tip("main"), stage.service.db
    [as_written] = await db.run(run_store.on_branch_commit, stage.repo.id, tip)
    before = summary(await nightly_check(stage))

    def overtake(connection):
        store.show(connection, as_written, HuntFinding("found", "a" * 40, "b" * 40, 1))
        run_store.mark_reported(connection, [as_written])

    await db.run(overtake)
    await stage.look_again("branch")
    assert "b" * 12 not in before and "b" * 12 in summary(await nightly_check(stage))


async def test_a_second_breakage_of_a_red_job_is_named_and_both_findings_stay(stage):
    case = "<testcase name='$name'><failure/></testcase>"
    script = f"""ls *.bug || exit 0
    echo "<testsuite>$(for name in *.bug; do echo "{case}"; done)</testsuite>" > sponge_log.xml; exit 1"""
    await stage.set_up(rules({"nightly": NIGHTLY | {"run": script}}))
    await night(stage)
    first = await push(stage, "one.bug")
    await night(stage)
    second = await push(stage, "two.bug")
    await push(stage, "a")
    await night(stage)
    written = len(stage.github.calls)
    await stage.look_again("culprits")
    assert stage.writes(written) == []
    assert f"The culprit is `{first[:12]}`" in summary(await nightly_check(stage, first))
    assert f"newly failing tests is `{second[:12]}`" in summary(await nightly_check(stage))


BENCH = """
import time, jax.numpy as jnp, pathlib
PAUSE = 0.004 if (pathlib.Path(__file__).parent / "slow").exists() else 0.001

def dot():
    result = jnp.ones(1)
    return lambda: (time.sleep(PAUSE), result)[1]
"""


@pytest.mark.skipif(quick.CHOSEN, reason="starts JAX several times; `make test ALL=1` runs it")
async def test_a_regression_before_the_nights_last_commit_is_hunted_and_plotted(stage):
    timed = {"functions": "bench.py:dot", "rounds": 30, "max_slowdown": "50%"}
    job = {"schedule": NIGHTLY["schedule"], "benchmarks": timed, "checkout": {"history": False}}
    await stage.set_up(rules({"nightly": job}), {"bench.py": BENCH})
    await night(stage)
    culprit = await push(stage, "slow")
    await push(stage, "a")
    await night(stage)
    check = await nightly_check(stage)
    assert "slower, and the limit is 50%" in check["output"]["title"]
    assert f"The culprit is `{culprit[:12]}`" in summary(check)
    async with visiting(stage) as client:
        assert "/benchmarks" in (await fetch(client, f"{stage.url}/repos/acme/library")).page
        page = (await fetch(client, f"{stage.url}/repos/acme/library/benchmarks")).page
    assert re.findall(r'<circle class="mark ([\w-]+)', page) == ["series-0", "bad"]
