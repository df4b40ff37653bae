"""The Kubernetes runner against a real control plane, under the shipped RBAC and Pod Security level."""

import base64

import aiohttp
import pytest
from lightkube import ApiError, AsyncClient, KubeConfig
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod, Secret, Service, ServiceAccount
from lightkube.types import PatchType

from bot.jobs.dispatch import Runners
from tests.jobs.kubernetes.control_plane import NAMESPACE
from tests.jobs.project import Running, junit, server
from tests.support.network import CLOSED_URL
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def on(accelerator, script, **keys):
    # With the probe, JAX would look for a TPU.
    return {"accelerator": accelerator, "run": script, "probe": False, **keys}


@pytest.fixture
def gate(tmp_path):
    """A script that says `up` and then waits for the test to open the gate."""

    class Gate:
        script = f"echo up; until [ -e {tmp_path}/open ]; do sleep 0.05; done"
        open = (tmp_path / "open").touch

    return Gate


async def is_up(running, workers):
    await until(lambda: running.log.count("up\n") >= workers or running.task.done(), "the job to start")
    assert not running.task.done(), running.task.result()


async def test_a_multi_host_job_passes_and_leaves_nothing_behind(bot, kubelet, project, monkeypatch):
    monkeypatch.setenv("HUB", "a-secret-value")
    await kubelet.add_nodes("slice", "v6e-8")
    await kubelet.client.apply(
        ServiceAccount.from_dict({"metadata": {"name": "reader"}}), field_manager="test"
    )
    provisions = {
        "secrets": {"hub": {"from_env": "HUB", "env": "TOKEN"}},
        "identities": {"data": {"service_account": "reader"}},
    }
    script = f"""
        echo "$(cat README) $TOKEN $JAX_PLATFORMS ${{PULLWRIGHT_RUN_TOKEN:-no token}}"
        echo "{junit("<testcase name='t'/>")}" > sponge_log.xml
        echo $PULLWRIGHT_WORKER > out.txt
    """
    rule = on("v6e-8", script, secrets="hub", identity="data", artifacts="*.txt", cpu=0.5, memory="1Gi")
    running = Running(await bot.start(provisions=provisions), project.work(rule))
    result = await running
    assert (result.conclusion, result.ran_on, result.tests, running.starts) == ("success", "tpu", 1, 1)
    assert sorted(running.log.splitlines()) == [f"[worker {n}] widgets *** tpu,cpu no token" for n in (0, 1)]
    kept = await running.artifacts()
    assert kept == {"out.txt": "0\n", "worker-1/out.txt": "1\n"}
    assert "a-secret-value" not in kubelet.printed()
    await until(lambda: kubelet.has_no(Job, Pod, Secret, Service), "the objects to go")


async def test_a_tpu_job_that_falls_back_to_the_cpu_is_an_infrastructure_failure(bot, kubelet, project):
    await kubelet.add_nodes("slice", "v6e-4")
    on_the_cpu = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "JAX_NUM_CPU_DEVICES": "4"}
    rule = {"accelerator": "v6e-4", "run": "echo tests ran", "env": on_the_cpu}
    result = await Running(await bot.start(), project.work(rule))
    assert (result.conclusion, result.infrastructure) == ("failure", True)
    assert "not using v6e-4" in result.reason and "tests ran" not in result.log_tail


@pytest.mark.parametrize("passes", [True, False])
async def test_a_slice_is_asked_for_only_after_its_rehearsal_on_a_cpu_node(bot, kubelet, project, passes):
    await kubelet.add_nodes("plain")
    runners, script = await bot.start(), f'echo "rehearsal=$PULLWRIGHT_REHEARSAL"; {str(passes).lower()}'
    work = project.work(on("v6e-8", script, rehearse=True))
    running = Running(runners, work)
    rehearsed = await until(lambda: runners.rehearsed(work.request.id))
    assert (rehearsed.rehearsal.passed, rehearsed.ran_on) == (passes, "cpu")
    if passes:
        await kubelet.add_nodes("slice", "v6e-8")
    result = await running
    assert (result.ran_on, result.rehearsal.passed) == ("tpu" if passes else "cpu", passes)
    assert (running.log.count("rehearsal=1\n"), running.log.count("rehearsal=\n")) == (2, 2 * passes)


async def test_a_failure_on_one_vm_fails_the_job_and_is_not_retried(bot, kubelet, project):
    await kubelet.add_nodes("slice", "v6e-8")
    report = junit("<testcase name='dot'><failure message='wrong'/></testcase>")
    script = f'[ $PULLWRIGHT_WORKER = 1 ] || sleep 600; echo "{report}" > sponge_log.xml; exit 3'
    result = await Running(await bot.start(linger=0.1), project.work(on("v6e-8", script)))
    assert (result.conclusion, result.preemptions, result.infrastructure) == ("failure", 0, False)
    assert (result.reason, result.failed_tests[0].name) == ("The script exited with status 3.", "dot")


@pytest.mark.parametrize("how", ["node shutdown", "eviction", "deleted by hand", "suspended by a queue"])
async def test_a_preempted_job_is_submitted_again(bot, kubelet, project, gate, how):
    await kubelet.add_nodes("slice", "v6e-4")
    running = Running(await bot.start(), project.work(on("v6e-4", gate.script)))
    await is_up(running, 1)
    pod, [job] = await kubelet.worker(0), await kubelet.all(Job)
    if how == "node shutdown":
        await kubelet.end(pod, disrupted=True)
    elif how == "eviction":
        await kubelet.client.create(Pod.Eviction.from_dict({"metadata": {"name": pod}}), name=pod)
    elif how == "deleted by hand":
        await kubelet.client.delete(Pod, pod)
    else:
        await kubelet.client.patch(Job, job["metadata"]["name"], {"spec": {"suspend": True}})
    await is_up(running, 2)
    gate.open()
    result = await running
    assert (result.conclusion, result.preemptions, running.starts) == ("success", 1, 1)


@pytest.mark.parametrize("reported", [True, False], ids=["reported late", "never reported"])
async def test_preemption_is_recognised_when_the_peers_crash_is_seen_first(
    bot, kubelet, project, tmp_path, reported
):
    await kubelet.add_nodes("slice", "v6e-8")
    await kubelet.add_nodes("spare", "v6e-8")
    script = f"""
        [ -e {tmp_path}/crash ] && exit 0
        echo up; until [ -e {tmp_path}/crash -a $PULLWRIGHT_WORKER = 0 ]; do sleep 0.05; done; exit 134
    """
    runners = await bot.start(linger=0, settle=60 if reported else 3)
    running = Running(runners, project.work(on("v6e-8", script)))
    await is_up(running, 2)
    await kubelet.lose(victim := await kubelet.worker(1))
    (tmp_path / "crash").touch()

    async def job_reasons():
        return [
            each["reason"] for job in await kubelet.all(Job) for each in job["status"].get("conditions", ())
        ]

    if reported:
        assert await until(job_reasons) == ["BackoffLimitExceeded"]
        await kubelet.end(victim, disrupted=True)
    result = await running
    assert (result.conclusion, result.preemptions) == ("success", 1)


async def test_retries_are_bounded(bot, kubelet, project, gate):
    await kubelet.add_nodes("slice", "v6e-4")
    running = Running(await bot.start({"preemption_retries": 1}), project.work(on("v6e-4", gate.script)))
    for attempt in (1, 2):
        await is_up(running, attempt)
        await kubelet.end(await kubelet.worker(0), disrupted=True)
    result = await running
    assert (result.conclusion, result.preemptions, result.infrastructure) == ("failure", 2, True)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [({"reason": "OOMKilled"}, "more memory"), ({"pod_reason": "Evicted"}, "filled its disk")],
)
async def test_a_pod_over_its_own_limits_has_failed(bot, kubelet, project, gate, ending, reason):
    await kubelet.add_nodes("cpus")
    running = Running(await bot.start(), project.work(gate.script))
    await is_up(running, 1)
    await kubelet.end(await kubelet.worker(0), **ending)
    result = await running
    assert reason in result.reason and result.preemptions == 0


@pytest.mark.parametrize(
    ("rule", "conclusion", "reason"),
    [
        ({"run": "sleep 600", "timeout": "1s"}, "timed_out", "timeout of 1 s"),
        ({"run": "head -c 3M /dev/zero; sleep 600"}, "failure", "printed more than 1Mi"),
    ],
    ids=["time", "output"],
)
async def test_limits_hold_in_a_pod(bot, kubelet, project, rule, conclusion, reason):
    await kubelet.add_nodes("cpus")
    running = Running(await bot.start({"max_log": "1Mi"}), project.work(rule))
    result = await running
    assert result.conclusion == conclusion and reason in result.reason
    assert running.folder.log_size() <= 1 << 20


async def test_with_no_capacity_the_job_gives_up_as_an_infrastructure_failure(bot, kubelet, project):
    await kubelet.add_nodes("wrong-shape", "v6e-16")
    running = Running(await bot.start({"capacity_timeout": "1s"}), project.work(on("v6e-8", "true")))
    result = await running
    assert (result.infrastructure, result.ran_on, running.starts) == (True, None, 0)
    assert result.reason.startswith("No capacity for v6e-8")
    await until(lambda: kubelet.has_no(Job, Pod), "the pods to go")


async def test_two_slices_do_not_share_a_node_pool_and_waiting_uses_no_timeout(bot, kubelet, project, gate):
    """Either job's pod would fit on either node. The second job waits for longer than its timeout."""
    runners = await bot.start()
    rules = [on("v6e-8", f"{gate.script}; sleep 1.1"), on("v6e-8", "true", timeout="1s")]
    await kubelet.add_nodes("slice", "v6e-8", vms=1)
    first = Running(runners, project.work(rules[0]))

    async def bound():
        return [
            pod["metadata"]["labels"]["job-name"]
            for pod in await kubelet.all(Pod)
            if pod["spec"].get("nodeName")
        ]

    async def count(number, listing):
        return len(await listing) == number

    await until(bound, "half of the first slice")
    second = Running(runners, project.work(rules[1]))
    await until(lambda: count(4, kubelet.all(Pod)), "the second job's pods")
    assert first.starts == 0
    await kubelet.add_nodes("slice", "v6e-8", vms=3)
    await until(lambda: first.starts)
    assert len(set(await bound())) == 1
    gate.open()
    assert [(await first).conclusion, (await second).conclusion] == ["success", "success"]


async def test_cancelling_removes_the_pods_and_ends_the_token(bot, kubelet, project, gate):
    await kubelet.add_nodes("cpus")
    runners = await bot.start()
    running, other = (Running(runners, project.work(gate.script)) for _ in range(2))
    await is_up(running, 1)
    await is_up(other, 1)
    jobs = {
        job["metadata"]["annotations"]["pullwright/run-id"]: job["metadata"] for job in await kubelet.all(Job)
    }
    secret = await kubelet.client.get(Secret, jobs[running.work.request.id]["name"])

    async def status(run, path="harness", method="GET", data=None, token=None):
        headers = {"Authorization": f"Bearer {token or base64.b64decode(secret.data['token']).decode()}"}
        url = f"{bot.url}/transfer/{run.work.request.id}/{path}"
        async with aiohttp.request(method, url, headers=headers, data=data) as response:
            return response.status

    assert [await status(running), await status(other), await status(running, token="wröng")] == [
        200,
        401,
        401,
    ]
    assert await status(running, "workers/1/input") == 404
    assert await status(running, "workers/0/log?offset=-1", "POST") == 400
    assert await status(running, "workers/0/log?offset=0", "POST", bytes(600_000)) == 413
    for each in (running, other):
        each.stop.set()
        assert (await each).conclusion == "cancelled"
    assert await status(running) == 401
    await until(lambda: kubelet.has_no(Job, Pod), "the pods to go")


async def test_a_restarted_bot_adopts_its_job_and_removes_only_its_own_orphans(
    bot, kubelet, project, gate, credentials, tmp_path
):
    await kubelet.add_nodes("cpus")
    runners = await bot.start()
    kept, orphan = (Running(runners, project.work(f"{gate.script}; echo done")) for _ in range(2))
    for each in (kept, orphan):
        await is_up(each, 1)
    for each in (kept, orphan):
        await each.shut_down()
    await bot.stop()
    gate.open()
    await until(lambda: "waiting" in kubelet.printed(), "a pod to miss the bot")

    pool = {"runner": "kubernetes", "image": "ci:1", "kubeconfig": credentials / "bot.yaml"}
    await Runners(server(pool), tmp_path / "other", CLOSED_URL).reap([])
    assert len(await kubelet.all(Job)) == 2
    runners = await bot.start()
    await runners.reap([kept.work.request.id])
    [job] = await kubelet.all(Job)
    assert job["metadata"]["annotations"]["pullwright/run-id"] == kept.work.request.id

    adopted = Running(runners, kept.work)
    result = await adopted
    assert (result.conclusion, result.preemptions, adopted.log) == ("success", 0, "up\ndone\n")
    # The bot may die again before it has recorded that result.
    assert await Running(runners, kept.work) == result


async def test_a_job_waits_for_kueue_to_admit_it(bot, kubelet, project):
    await kubelet.add_nodes("cpus")
    running = Running(await bot.start({"queue": "tpus"}, startup=60), project.work("true"))
    [job] = await until(lambda: kubelet.all(Job))
    assert (job["spec"]["suspend"], job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]) == (True, "tpus")
    await kubelet.client.patch(
        Job, job["metadata"]["name"], {"spec": {"suspend": False}}, patch_type=PatchType.MERGE
    )
    assert (await running).conclusion == "success"


@pytest.mark.parametrize(
    ("pool", "reason"),
    [
        ({"namespace": "default"}, "refused the job (HTTP 403)"),
        ({"user": 0}, "made no pod"),
        ({}, "did not reach the bot"),
    ],
    ids=["no rights", "pod security", "pod never starts"],
)
async def test_a_cluster_that_will_not_run_the_job_gives_a_clear_verdict(bot, kubelet, project, pool, reason):
    kubelet.paused = True
    await kubelet.add_nodes("cpus")
    result = await Running(await bot.start(pool, startup=2), project.work("true"))
    assert result.infrastructure and reason in result.reason


async def test_the_shipped_role_cannot_read_secrets(credentials):
    async with AsyncClient(KubeConfig.from_file(credentials / "bot.yaml"), namespace=NAMESPACE) as client:
        with pytest.raises(ApiError, match="forbidden"):
            await client.get(Secret, "any")
