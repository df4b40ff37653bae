"""Reuse of a pass, through the server and a real control plane, since only a cluster has images."""

from functools import partial

import pytest

from bot.jobs import dispatch
from tests.jobs.kubernetes.conftest import credentials, kubelet  # noqa: F401
from tests.support.browser import fetch, visiting
from tests.support.jobs import branch_runs, rules, summary

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("kubernetes")
CHANGE = {"core/new.py": "the same change\n"}


@pytest.fixture
async def set_up(credentials, kubelet, stage, monkeypatch):
    """Gives a function that returns the jobs which have really run since it was last called."""
    monkeypatch.setattr(dispatch, "Timeouts", partial(dispatch.Timeouts, poll=0.2))
    await kubelet.add_nodes("slice", "v6e-4")
    ran = stage.folder / "ran"

    def really_ran():
        names = ran.read_text().split()
        ran.write_text("")
        return names

    async def set_up(jobs, **sections):
        pool = {"runner": "kubernetes", "accelerators": ["v6e"], "repos": ["acme/*"], "chips": 4}
        pool |= {"image": "ci@sha256:" + "a" * 64, "kubeconfig": str(credentials / "bot.yaml")}
        for name, job in jobs.items():
            job |= {"accelerator": "v6e-4", "probe": False, "setup": f"echo {name} >> {ran}"}
        ran.touch()
        await stage.set_up(None, server={"pools": {"tpu": pool}})
        await stage.set_rules(rules(jobs, **sections))
        really_ran()
        return really_ran

    return set_up


async def reword(stage, number, message):
    await stage.push(number, CHANGE, message=message, start="upstream/main", force=True)
    await stage.wait()


async def test_a_reworded_commit_costs_nothing_until_a_run_is_forced_or_the_pass_expires(stage, set_up):
    build = {"run": "cp core/new.py wheel", "artifacts": "wheel"}
    really_ran = await set_up({"build": build, "test": {"run": "true", "needs": "build"}})
    number = await stage.open(CHANGE, author=stage.colleague)
    first = await stage.head(number)
    assert really_ran() == ["build", "test"]

    await reword(stage, number, "Better words")
    checks = await stage.checks(number)
    assert really_ran() == []
    assert [check["output"]["title"] for check in checks.values()] == ["Passed (reused)"] * 2
    assert "Nothing ran for this commit" in summary(checks["test"])
    assert first[:12] in summary(checks["test"])
    async with visiting(stage) as client:
        page = checks["build"]["details_url"]
        assert "Nothing ran. The passing result comes from" in (await fetch(client, page)).page
        assert (await fetch(client, f"{page}/artifacts/wheel")).page == CHANGE["core/new.py"]

    # On a draft the label is what first asks for both jobs, and `test` only once `build` has passed.
    draft = await stage.open(CHANGE, author=stage.colleague, message="Another", draft=True)
    await stage.maintainer.label(stage.repo, draft, "kokoro:force-run")
    await stage.wait(86400)
    assert really_ran() == ["build", "test"]

    await reword(stage, number, "A day later")
    assert really_ran() == ["build", "test"]


async def test_reuse_needs_a_grant_never_raises_trust_and_covers_a_landing_but_no_schedule(stage, set_up):
    job = {"run": "true", "triggers": ["pull_request", "landed"], "schedule": "0 * * * *"}
    really_ran = await set_up({"test": job}, review={"approvals": 1}, land={"via": "merge"})
    outside = await stage.open(CHANGE)
    await stage.say(stage.maintainer, outside, "/ok-to-test")
    inside = await stage.open(CHANGE, author=stage.colleague, message="The same, from a member")
    assert [run.result.reused for number in (outside, inside) for run in await stage.runs(number)] == [
        None
    ] * 2

    another = await stage.open(CHANGE, message="The same again")
    assert await stage.states(another) == {"test": "queued"}
    await stage.say(stage.maintainer, another, "/ok-to-test")
    [source], [heir] = await stage.runs(inside), await stage.runs(another)
    assert heir.result.reused.run_id == source.request.id

    await stage.approve(inside)
    assert await stage.merged(inside)
    await stage.wait(3600)
    really_ran()
    await stage.look_again("branch")
    results = {run.request.trigger: run.result for run in await branch_runs(stage)}
    assert results["landed"].reused.run_id == source.request.id
    assert (results["schedule"].reused, really_ran()) == (None, ["test"])
