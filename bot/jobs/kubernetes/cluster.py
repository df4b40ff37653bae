"""The few calls that we make to a cluster, and what we need from its answers."""

import asyncio
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import yaml
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import User, UserExec
from lightkube.generic_resource import create_namespaced_resource
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod, Secret, Service
from lightkube.resources.networking_v1 import NetworkPolicy
from lightkube.types import CascadeType

from bot.config.server.pools import Pool
from bot.jobs.kubernetes import gke_auth, kueue
from bot.jobs.kubernetes.manifests import ATTEMPT_LABEL, OWNER_LABEL, RUN_LABEL, SERVICE_PREFIX, Manifest
from bot.jobs.request import InfrastructureDown

_KINDS: dict[str, Any] = {"Job": Job, "Secret": Secret, "Service": Service, "NetworkPolicy": NetworkPolicy}
_WORKLOADS = [
    create_namespaced_resource(kueue.GROUP, each, "Workload", "workloads") for each in kueue.VERSIONS
]
# A node that is going down, or that turns a pod away, does not always set DisruptionTarget.
_NODE_FAULTS = ("Terminated", "NodeShutdown", "Shutdown", "NodeAffinity", "UnexpectedAdmissionError", "OutOf")
_RIGHTS = {
    ("batch", "jobs"): ("create", "get", "list", "delete"),
    ("", "pods"): ("list", "watch"),
    ("", "secrets"): ("create",),
    ("", "services"): ("create",),
    ("networking.k8s.io", "networkpolicies"): ("create",),
}


class Unreachable(Exception):
    """The cluster did not answer, or is busy. It is worth asking again."""


@dataclass(frozen=True)
class ServiceCrash:
    """The last exit of a service that had to be restarted."""

    service: str
    status: int
    reason: str
    output: str
    """The end of what it printed. The kubelet keeps up to 2 KiB, and only after an error."""


@dataclass(frozen=True)
class PodView:
    worker: int
    scheduled: bool
    ended: bool
    failed: bool
    deleted: bool
    disrupted: bool
    reasons: tuple[str, ...]
    """Why the pod or its container is waiting or has ended, in Kubernetes' words."""
    crashes: tuple[ServiceCrash, ...] = ()


@dataclass(frozen=True)
class JobView:
    suspended: bool
    failure: str | None
    held: kueue.Held | None = None


def _pod_view(pod: Manifest, gone: bool) -> PodView:
    metadata, status = pod["metadata"], pod.get("status", {})
    states = [
        state for each in status.get("containerStatuses", ()) for state in each.get("state", {}).values()
    ]
    # A service that crashes is restarted, so only its waits count, such as one for its image.
    states += [each.get("state", {}).get("waiting", {}) for each in status.get("initContainerStatuses", ())]
    conditions = {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}
    crashes = tuple(
        ServiceCrash(
            each["name"].removeprefix(SERVICE_PREFIX),
            end["exitCode"],
            end.get("reason", "Error"),
            end.get("message", ""),
        )
        for each in status.get("initContainerStatuses", ())
        if each["name"].startswith(SERVICE_PREFIX) and (end := each.get("lastState", {}).get("terminated"))
    )
    return PodView(
        worker=int(metadata.get("annotations", {}).get("batch.kubernetes.io/job-completion-index", 0)),
        scheduled=bool(pod["spec"].get("nodeName")),
        ended=gone or status.get("phase") in ("Succeeded", "Failed"),
        failed=status.get("phase") == "Failed",
        deleted=gone or "deletionTimestamp" in metadata,
        disrupted="DisruptionTarget" in conditions or status.get("reason", "").startswith(_NODE_FAULTS),
        reasons=tuple(each["reason"] for each in (status, *states) if each.get("reason")),
        crashes=crashes,
    )


@contextmanager
def _asking(*expected: int) -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPStatusError as error:
        code = error.status.code if isinstance(error, ApiError) else error.response.status_code
        if code in expected:
            return
        if code is None or code >= 500 or code in (408, 410, 429):
            raise Unreachable(str(error)) from error
        raise InfrastructureDown(f"The cluster refused the job (HTTP {code}).") from error
    except (httpx2.HTTPError, ConfigError, OSError) as error:
        raise Unreachable(repr(error)) from error


def _with_gke_auth(config: SingleConfig | None) -> SingleConfig | None:
    """Make a kubeconfig from gcloud use our `gke_auth`, if gcloud's own plugin is not installed."""
    if not (config and config.user and (plugin := config.user.exec)):
        return config
    if Path(plugin.command).stem != gke_auth.PLUGIN or shutil.which(plugin.command):
        return config
    if plugin.env or set(plugin.args or ()) - {"--use_application_default_credentials"}:
        raise ConfigError(f"install {gke_auth.PLUGIN}, since its `args` or `env` may choose another account")
    server = httpx2.URL(config.cluster.server)
    is_verified = server.scheme == "https" and not config.cluster.insecure
    if not (is_verified or server.host in ("127.0.0.1", "::1")):
        raise ConfigError("the machine's token is sent only over HTTPS, with the certificate checked")
    ours = UserExec(gke_auth.API_VERSION, sys.executable, None, ["-P", "-m", gke_auth.__name__])
    return config._replace(user=User(exec=ours))


class Cluster:
    """One pool's namespace."""

    def __init__(self, pool: Pool) -> None:
        self._rights = _RIGHTS | ({(kueue.GROUP, "workloads"): ("list",)} if pool.queue else {})
        try:
            config = KubeConfig.from_file(pool.kubeconfig) if pool.kubeconfig else KubeConfig.from_env()
            self._client = AsyncClient(_with_gke_auth(config.get(pool.context)), namespace=pool.namespace)
        except (
            ConfigError,
            OSError,
            LookupError,
            TypeError,
            AttributeError,
            ValueError,
            yaml.YAMLError,
        ) as error:
            raise InfrastructureDown("The bot has no usable credentials for the cluster.") from error

    async def submit(self, objects: list[Manifest]) -> None:
        """Create a Job and the objects that it owns, which are deleted with it. Safe to repeat."""
        job, *owned = objects
        with _asking(409):
            await self._client.create(_KINDS["Job"].from_dict(job))
        with _asking():
            stored = (await self._client.get(Job, job["metadata"]["name"])).to_dict()["metadata"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": stored["name"], "uid": stored["uid"]}
        for each in owned:
            metadata = each["metadata"] | {"ownerReferences": [owner]}
            with _asking(409):
                await self._client.create(_KINDS[each["kind"]].from_dict(each | {"metadata": metadata}))

    async def job(self, name: str) -> JobView | None:
        with _asking(404):
            job = (await self._client.get(Job, name)).to_dict()
            conditions = [
                each for each in job.get("status", {}).get("conditions", ()) if each["status"] == "True"
            ]
            failures = (each for each in conditions if each["type"] in ("FailureTarget", "Failed"))
            failure = next((each.get("reason", "Failed") for each in failures), None)
            suspended = job["spec"].get("suspend", False)
            return JobView(
                suspended, failure, await self._why_held(job["metadata"]["uid"]) if suspended else None
            )
        return None

    async def _why_held(self, job_uid: str) -> kueue.Held | None:
        """Why Kueue holds the Job back. None if that cannot be read, which does not stop the run."""
        for kind in _WORKLOADS:
            with suppress(Unreachable, InfrastructureDown), _asking(404):
                found: list[Any] = [
                    each async for each in self._client.list(kind, labels={kueue.JOB_LABEL: job_uid})
                ]
                return next(filter(None, (kueue.why_held(each.to_dict()) for each in found)), None)
        return None

    async def delete(self, name: str) -> None:
        with _asking(404):
            # Without a propagation policy the pods would run on.
            await self._client.delete(Job, name, cascade=CascadeType.BACKGROUND)

    async def jobs_of(self, owner: str) -> dict[str, str]:
        """Each Job's name and its run label."""
        with _asking():
            jobs = [
                job.to_dict()["metadata"] async for job in self._client.list(Job, labels={OWNER_LABEL: owner})
            ]
        return {job["name"]: job["labels"].get(RUN_LABEL, "") for job in jobs}

    async def pods(self, name: str) -> AsyncIterator[tuple[bool, dict[str, PodView]]]:
        """An attempt's pods by uid: first all of them, marked True, and then each as it changes."""
        labels: Any = {ATTEMPT_LABEL: name}
        with _asking():
            listing = self._client.list(Pod, labels=labels)
            found = [pod.to_dict() async for pod in listing]
            yield True, {pod["metadata"]["uid"]: _pod_view(pod, False) for pod in found}
            version = listing.resourceVersion
            async for event, each in self._client.watch(
                Pod, labels=labels, resource_version=version, server_timeout=300
            ):
                pod = each.to_dict()
                yield False, {pod["metadata"]["uid"]: _pod_view(pod, event == "DELETED")}

    async def lacking_rights(self) -> list[str]:
        lacking = []
        for (group, resource), verbs in self._rights.items():
            for verb in verbs:
                asked = {"namespace": self._client.namespace, "group": group, "resource": resource}
                spec = {"resourceAttributes": asked | {"verb": verb}}
                review: Any = SelfSubjectAccessReview.from_dict({"spec": spec})
                with _asking():
                    answer = await self._client.create(review)
                lacking += [] if answer.to_dict()["status"]["allowed"] else [f"{verb} {resource}"]
        return lacking

    async def close(self) -> None:
        await self._client.close()


@asynccontextmanager
async def connect(pool: Pool) -> AsyncIterator[Cluster]:
    cluster = await asyncio.to_thread(Cluster, pool)
    try:
        yield cluster
    finally:
        await cluster.close()
