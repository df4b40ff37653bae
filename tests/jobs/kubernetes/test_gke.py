"""What a GKE cluster adds: gcloud's way of signing in, and Kueue. The cluster is a stand-in on loopback."""

import asyncio
from datetime import timedelta

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from bot.jobs.dispatch import Runners
from bot.jobs.kubernetes.cluster import Cluster, Unreachable, connect
from bot.jobs.kubernetes.kueue import why_held
from bot.jobs.request import InfrastructureDown, Timeouts
from tests.jobs.project import Running, server
from tests.support.google import secret_manager
from tests.support.network import CLOSED_URL

NO_DISK = "couldn't assign flavors to pod set main: resource ephemeral-storage unavailable in ClusterQueue"
NO_QUOTA = (
    "couldn't assign flavors to pod set main: insufficient unused quota for google.com/tpu, 4 more needed"
)


def pending(message):
    return {"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": message}]}}


class Gke:
    """Takes only the machine's token, and keeps every Job suspended."""

    def __init__(self):
        self.version, self.workload, self.may_list, self.job = "v1beta2", {}, True, None

    async def answer(self, request):
        kind = request.path.partition("/namespaces/")[2].split("/")[1]
        if request.headers.get("Authorization") != "Bearer the-token":
            return web.Response(status=401)
        if request.method == "POST":
            made = await request.json()
            made["metadata"]["uid"] = "the-uid"
            self.job = made if kind == "jobs" else self.job
            return web.json_response(made)
        if kind == "jobs":
            return web.json_response(self.job) if self.job else web.Response(status=404)
        if "watch" in request.query:
            await self.closing.wait()
        if kind == "workloads" and not (self.may_list and self.version in request.path):
            return web.Response(status=404 if self.may_list else 403)
        is_ours = request.query["labelSelector"] == "kueue.x-k8s.io/job-uid=the-uid"
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": [self.workload] * is_ours})


@pytest.fixture
async def gke(tmp_path, monkeypatch):
    gke, app = Gke(), web.Application()
    gke.closing = asyncio.Event()
    app.router.add_route("*", "/{path:.*}", gke.answer)
    # As gcloud writes it on a machine that has the plugin, which this one has not.
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": str(tmp_path / "sdk/bin/gke-gcloud-auth-plugin"),
        "provideClusterInfo": True,
    }
    async with Server(app) as listening:
        kubeconfig = {
            "current-context": "gke",
            "clusters": [{"name": "gke", "cluster": {"server": str(listening.make_url(""))}}],
            "users": [{"name": "gke", "user": {"exec": plugin}}],
            "contexts": [{"name": "gke", "context": {"cluster": "gke", "user": "gke"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        gke.pool = {"runner": "kubernetes", "image": "ci:1", "kubeconfig": tmp_path / "kubeconfig"}
        with secret_manager({}) as google:
            monkeypatch.setenv("GCE_METADATA_HOST", google["GCE_METADATA_HOST"])
            yield gke
        gke.closing.set()


async def test_gclouds_kubeconfig_works_with_the_machines_own_token(gke, monkeypatch):
    pool = server(gke.pool).pools["main"]
    async with connect(pool) as cluster:
        assert await cluster.job("none") is None
    monkeypatch.setenv("GCE_METADATA_HOST", CLOSED_URL.removeprefix("http://"))
    async with connect(pool) as cluster:
        with pytest.raises(Unreachable, match="needs a Google Cloud service account"):
            await cluster.job("none")


@pytest.mark.parametrize(
    ("version", "message", "timeout", "reason"),
    [
        (
            "v1beta2",
            NO_DISK,
            600,
            f"Kueue cannot admit the job until the operator mends its queue: {NO_DISK}",
        ),
        ("v1beta1", NO_QUOTA, 0, f"Kueue did not admit the job in 0 min: {NO_QUOTA}"),
        ("v1beta2", None, 0, "No capacity for cpu came free in 0 min."),
    ],
    ids=["misconfigured", "busy", "no right to ask"],
)
async def test_kueues_reason_is_in_the_log_and_the_verdict(
    gke, project, tmp_path, version, message, timeout, reason
):
    gke.version, gke.workload, gke.may_list = version, pending(message), bool(message)
    config = server(gke.pool | {"queue": "tpus"})
    config.pools["main"] = config.pools["main"].model_copy(
        update={"capacity_timeout": timedelta(seconds=timeout)}
    )
    runners = Runners(
        config, tmp_path, CLOSED_URL, timeouts=Timeouts(poll=0.05, startup=1 if timeout else 60)
    )
    result = await (running := Running(runners, project.work("true")))
    assert (result.reason, result.infrastructure) == (reason, True)
    assert running.log.count(f"Kueue has not admitted the job yet: {message}") == bool(message)


@pytest.mark.parametrize(
    ("workload", "reason", "is_misconfigured"),
    [
        (pending("LocalQueue tpus doesn't exist"), "LocalQueue tpus doesn't exist", True),
        (pending("ClusterQueue all\nis inactive"), "ClusterQueue all is inactive", False),
        ({"status": {"admissionChecks": [{"state": "Pending", "message": "No nodes"}]}}, "No nodes", False),
        ({}, None, None),
    ],
)
def test_only_a_queue_that_can_never_admit_the_job_is_misconfigured(workload, reason, is_misconfigured):
    held = why_held(workload)
    assert (held and held.reason, held and held.is_misconfigured) == (reason, is_misconfigured)


@pytest.mark.parametrize(
    ("cluster", "plugin", "why"),
    [
        ({}, {"args": ["--impersonate_service_account=jobs@example.test"]}, "another account"),
        ({}, {"env": [{"name": "CLOUDSDK_CORE_ACCOUNT", "value": "jobs@example.test"}]}, "another account"),
        ({"server": "http://cluster.test"}, {}, "only over HTTPS"),
        ({"insecure-skip-tls-verify": True}, {}, "only over HTTPS"),
    ],
)
def test_the_machines_token_replaces_no_other_account_and_goes_to_no_unverified_host(
    tmp_path, cluster, plugin, why
):
    command = {"apiVersion": "v1beta1", "command": str(tmp_path / "gke-gcloud-auth-plugin")}
    kubeconfig = {
        "current-context": "gke",
        "clusters": [{"name": "gke", "cluster": {"server": "https://cluster.test"} | cluster}],
        "users": [{"name": "gke", "user": {"exec": command | plugin}}],
        "contexts": [{"name": "gke", "context": {"cluster": "gke", "user": "gke"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    with pytest.raises(InfrastructureDown) as refusal:
        Cluster(server({"runner": "kubernetes", "image": "ci:1", "kubeconfig": path}).pools["main"])
    assert why in str(refusal.value.__cause__)
