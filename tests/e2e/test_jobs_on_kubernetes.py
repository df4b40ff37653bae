"""From a webhook, through the server, to a real control plane and back."""

from functools import partial

import pytest
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod
from lightkube.types import PatchType

from bot.jobs import dispatch
from bot.jobs.kubernetes.cluster import Cluster
from bot.jobs.kubernetes.kueue import Held
from bot.service.runs import store as run_store
from tests.jobs.kubernetes.conftest import credentials, kubelet  # noqa: F401
from tests.support.browser import fetch, visiting
from tests.support.jobs import Latch, reaches, rules, summary
from tests.support.network import free_port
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


async def bound_pods(kubelet):
    return [pod for pod in await kubelet.all(Pod) if pod["spec"].get("nodeName")]


def cluster(credentials, monkeypatch, **pool):
    monkeypatch.setattr(dispatch, "Timeouts", partial(dispatch.Timeouts, poll=0.2))
    ours = {"repos": ["acme/*"]}
    pool |= {"runner": "kubernetes", "image": "ci:1", "kubeconfig": str(credentials / "bot.yaml"), **ours}
    return {"pools": {"main": pool}, "images": {"pathways": {"image": "pathways:1", **ours}}}


async def test_a_shard_that_fails_for_good_gives_back_its_siblings_chips(
    credentials, kubelet, stage, monkeypatch
):
    await kubelet.add_nodes("slices", "v6e-4", vms=2)
    latch = Latch(stage)
    script = f"case $PULLWRIGHT_SHARD in 1) sleep 600;; 2) {latch.script}; exit 7;; esac"
    job = {
        "accelerator": "v6e-4",
        "run": script,
        "probe": False,
        "shards": 3,
        "retries": 1,
        "fail_fast": True,
    }
    await stage.set_up(
        rules({"t": job}), server=cluster(credentials, monkeypatch, accelerators=["v6e"], chips=8)
    )
    number = await stage.open(author=stage.colleague, settle=False)

    async def parts():
        return await stage.service.db.run(
            run_store.parts_of, [run.request.id for run in await stage.runs(number)]
        )

    async def two_are_running():
        return [part.state for part in await parts()] == ["running", "running", "queued"]

    await until(two_are_running, "the shards that the pool has chips for")
    assert len(await kubelet.all(Job)) == 2
    stage.clock.ahead += 900
    await stage.stop()
    latch.open()
    await stage.start()
    assert [(part.request.part.label, part.result.conclusion) for part in await parts()] == [
        ("shard 1 of 3", "cancelled"),
        ("shard 2 of 3", "failure"),
        ("shard 3 of 3", "success"),
        ("shard 2 of 3, attempt 2", "failure"),
    ]
    check = (await stage.checks(number))["t"]
    assert check["output"]["title"] == "Failed: Shard 2 of 3: The script exited with status 7 (retried)"
    assert "It took 2 chip-hours" in summary(check)
    await until(lambda: kubelet.has_no(Job, Pod), "the objects to go")


async def test_a_job_says_why_kueue_holds_it_and_then_reaches_its_service(
    credentials, kubelet, stage, monkeypatch
):
    async def why_held(*_):
        return Held("insufficient unused quota for nvidia.com/gpu")

    monkeypatch.setattr(Cluster, "_why_held", why_held)  # This control plane has no Kueue.
    await kubelet.add_nodes("other", "h100-8")
    await kubelet.add_nodes("wanted", "h100-8", arch="arm64")
    port = free_port()
    serve = f"""
import os, socket, sys, time
time.sleep(0.5)
server = socket.create_server(("127.0.0.1", {port}))
while True:
    with server.accept()[0] as peer:
        peer.sendall(f"{{sys.argv[1]}} {{os.environ.get('PULLWRIGHT_RUN_TOKEN')}}".encode())
"""
    worker = {
        "image": "pathways",
        "command": ["python3", "-c", serve],
        "args": "$(A)",
        "env": {"A": "expanded"},
    }
    worker |= {"ports": [port], "accelerator": True, "memory": "6Gi"}
    crashing = {
        "image": "pathways",
        "command": ["sh", "-c", "echo $SAID; exit 3"],
        "env": {"SAID": "Bad flag"},
    }
    job = {
        "accelerator": "h100-8",
        "arch": "arm64",
        "services": {"worker": worker, "proxy": crashing},
        "run": f"cat < /dev/tcp/127.0.0.1/{port}",
    }
    server = cluster(
        credentials, monkeypatch, accelerators=["h100"], arch="arm64", queue="gpus", memory="8Gi"
    )
    await stage.set_up(rules({"t": job}), server=server)
    number = await stage.open(author=stage.colleague, settle=False)

    async def says_why():
        check = (await stage.checks(number)).get("t")
        return check and "insufficient unused quota" in summary(check)

    await until(says_why, "Kueue's reason")
    [held] = await kubelet.all(Job)
    pod = held["spec"]["template"]["spec"]
    assert [each["resources"]["limits"] for each in (*pod["initContainers"], *pod["containers"])] == [
        {"memory": "6Gi", "nvidia.com/gpu": "8"},
        {"memory": "1Gi"},
        {"memory": "1Gi", "ephemeral-storage": "32Gi"},
    ]
    admitted = {"spec": {"suspend": False}}
    await kubelet.client.patch(Job, held["metadata"]["name"], admitted, patch_type=PatchType.MERGE)
    [bound] = await until(lambda: bound_pods(kubelet), "a node")
    assert bound["spec"]["nodeName"].startswith("wanted-")
    await stage.settle()
    check = (await stage.checks(number))["t"]
    assert check["conclusion"] == "success" and "$(A) None" in summary(check)
    assert "The service proxy exited with status 3 (Error) on VM 0, and was restarted.\nBad flag" in summary(
        check
    )
