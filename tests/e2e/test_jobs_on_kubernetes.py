"""From a webhook, through the server, to a real control plane and back."""

from functools import partial

import pytest
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod

from bot.jobs import dispatch
from tests.jobs.kubernetes.conftest import credentials, kubelet  # noqa: F401
from tests.support.browser import fetch, visiting
from tests.support.jobs import Latch, reaches, rules
from tests.support.waiting import until

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("kubernetes")


async def test_a_pull_requests_job_runs_on_a_slice_and_outlives_a_restart(
    credentials, kubelet, stage, monkeypatch
):
    monkeypatch.setattr(dispatch, "Timeouts", partial(dispatch.Timeouts, poll=0.2))
    await kubelet.add_nodes("slice", "v6e-8")
    pool = {"runner": "kubernetes", "accelerators": ["v6e"], "image": "ci:1", "repos": ["acme/*"]}
    latch = Latch(stage)
    job = {"accelerator": "v6e-8", "run": f"{latch.script}; cp core/new.py out.txt", "artifacts": "out.txt"}
    job["probe"] = False  # These nodes are only labelled as TPUs.
    server = {"pools": {"tpu": pool | {"kubeconfig": str(credentials / "bot.yaml")}}}
    await stage.set_up(rules({"tpu-tests": job}), server=server)
    number = await stage.open({"core/new.py": "from the fork\n"})
    assert await kubelet.has_no(Job)

    await stage.say(stage.maintainer, number, "/ok-to-test", runs=False)
    await reaches(stage, number, "tpu-tests", "in_progress")
    page = (await stage.checks(number))["tpu-tests"]["details_url"]
    async with visiting(stage) as client:

        async def both_are_up():
            return (await fetch(client, f"{page}/log")).page.count("up\n") == 2

        await until(both_are_up, "both VMs")
        await stage.stop()
        latch.open()
        await stage.start()
        assert await stage.states(number) == {"tpu-tests": "success"}
        assert await both_are_up()
        assert (await fetch(client, f"{page}/artifacts/worker-1/out.txt")).page == "from the fork\n"
    await until(lambda: kubelet.has_no(Job, Pod), "the objects to go")
