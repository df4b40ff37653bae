"""The Kubernetes objects for one attempt at a run."""

from dataclasses import dataclass, field
from typing import Any

from bot.config.loader.sizes import spelled
from bot.jobs.artifacts.folders import digest, run_key
from bot.jobs.inputs.placement import Assignment, containers, shares

Manifest = dict[str, Any]

OWNER_LABEL = "pullwright/owner"
RUN_LABEL = "pullwright/run"
ATTEMPT_LABEL = "pullwright/attempt"
MULTI_HOST_LABEL = "pullwright/multi-host"
NETWORK_LABEL = "pullwright/network"
WORKSPACE = "/tmpfs"
SERVICE_PREFIX = "service-"
_GKE = "cloud.google.com/"
_ARCH = "kubernetes.io/arch"
_DAY = 86400

# The image needs nothing of ours: this fetches the harness from the bot, and becomes it.
_BOOTSTRAP = """\
import os, signal, sys, time, urllib.request
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
url = os.environ["PULLWRIGHT_RUN_URL"] + "/harness"
headers = {"Authorization": "Bearer " + os.environ["PULLWRIGHT_RUN_TOKEN"]}
while True:
    try:
        harness = urllib.request.urlopen(urllib.request.Request(url, None, headers), timeout=60).read()
        break
    except Exception as error:
        print("pullwright: cannot reach the bot:", error, flush=True)
        if getattr(error, "code", 0) == 401:
            sys.exit(1)
        time.sleep(2)
with open("harness.pyz", "wb") as file:
    file.write(harness)
os.execv(sys.executable, [sys.executable, "-I", "harness.pyz", os.getcwd()])
"""


@dataclass(frozen=True)
class Submission:
    name: str
    run_id: str
    title: str
    owner: str
    """Tells this bot's Jobs from those of another that shares the namespace."""
    bot_url: str
    token: str = field(repr=False)


def _node_selector(assignment: Assignment) -> dict[str, str]:
    pool, accelerator = assignment.pool, assignment.accelerator
    tpu = accelerator.kind == "tpu"
    wanted = {
        "gke-tpu-accelerator" if tpu else "gke-accelerator": accelerator.gke_label,
        "gke-tpu-topology": accelerator.topology,
        "gke-spot": "true" if pool.spot else None,
        "reservation-name": pool.reservation,
        "placement-policy-name": pool.placement_policy if assignment.takes_placement_policy else None,
    }
    arch = {_ARCH: pool.arch} if pool.arch != "amd64" else {}
    return {_GKE + label: value for label, value in wanted.items() if value} | arch | pool.node_selector


def _chip_resource(assignment: Assignment) -> dict[str, str]:
    name = {"tpu": "google.com/tpu", "gpu": "nvidia.com/gpu"}.get(assignment.accelerator.kind)
    return {name: str(assignment.accelerator.chips_per_vm)} if name else {}


def _confinement(assignment: Assignment, service: str | None) -> Manifest:
    """The resources and rights of a service's container, or with None the script's."""
    pool, rule = assignment.pool, assignment.rule
    index, has_chips = [None, *rule.services].index(service), service == rule.chip_holder
    memory = shares(assignment.memory, [each.memory for each in containers(rule)])[index]
    cores = shares(pool.cpu, [each.cpu for each in containers(rule)])[index]
    sizes = {"memory": memory, "ephemeral-storage": None if service else assignment.disk}
    resources = _chip_resource(assignment) if has_chips else {}
    resources |= {name: spelled(int(size)) for name, size in sizes.items() if size}
    resources |= {"cpu": f"{max(0.001, round(cores, 3)):g}"} if cores else {}
    return {
        "resources": {"requests": resources, "limits": dict(resources)},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        **({"ports": [{"containerPort": 8471}]} if has_chips and assignment.accelerator.vms > 1 else {}),
    }


def _sidecar(assignment: Assignment, name: str) -> Manifest:
    """A service's container. It gets neither the run's token nor the workspace, which holds the secrets."""

    def literal(text: str) -> str:
        return text.replace("$", "$$")  # Kubernetes would expand `$(NAME)`.

    service = assignment.rule.services[name]
    given = {
        "command": list(map(literal, service.command)),
        "args": list(map(literal, service.args)),
        "env": [{"name": key, "value": literal(value)} for key, value in service.env.items()],
    }
    return {
        "name": SERVICE_PREFIX + name,
        "image": assignment.service_images[name],
        # This makes an init container a sidecar, which runs until the script's container ends.
        "restartPolicy": "Always",
        # A crash's last lines then come with the pod's status, so we need no right to read logs.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        **{key: value for key, value in given.items() if value},
        **_confinement(assignment, name),
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }


def _container(assignment: Assignment, submission: Submission) -> Manifest:
    return {
        "name": "job",
        "image": assignment.image,
        "command": ["python3", "-I", "-c", _BOOTSTRAP],
        "workingDir": WORKSPACE,
        "env": [
            {
                "name": "PULLWRIGHT_RUN_URL",
                "value": f"{submission.bot_url}/transfer/{run_key(submission.run_id)}",
            },
            {
                "name": "PULLWRIGHT_RUN_TOKEN",
                "valueFrom": {"secretKeyRef": {"name": submission.name, "key": "token"}},
            },
        ],
        **_confinement(assignment, None),
        "volumeMounts": [
            {"name": "workspace", "mountPath": WORKSPACE},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }


def _whole_node_pool(name: str) -> Manifest:
    """The affinity that gives a slice a node pool to itself, so that two never hold half of one each."""
    ours = {"matchLabels": {ATTEMPT_LABEL: name}}
    others = {
        "matchExpressions": [
            {"key": MULTI_HOST_LABEL, "operator": "Exists"},
            {"key": ATTEMPT_LABEL, "operator": "NotIn", "values": [name]},
        ]
    }
    required, pool = "requiredDuringSchedulingIgnoredDuringExecution", {"topologyKey": f"{_GKE}gke-nodepool"}
    return {
        "podAffinity": {required: [{"labelSelector": ours, **pool}]},
        "podAntiAffinity": {required: [{"labelSelector": others, "namespaceSelector": {}, **pool}]},
    }


def _pod(assignment: Assignment, submission: Submission) -> Manifest:
    pool = assignment.pool
    taints = [*_chip_resource(assignment), *([f"{_GKE}gke-spot"] if pool.spot else [])]
    taints += [_ARCH] if pool.arch != "amd64" else []
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # Only for a pod whose bot has gone for good. A deadline on the Job would count the wait for capacity.
        "activeDeadlineSeconds": int((pool.capacity_timeout + assignment.rule.timeout).total_seconds())
        + 3600,
        "terminationGracePeriodSeconds": 15,
        "securityContext": {
            "runAsNonRoot": pool.user != 0,
            "runAsUser": pool.user,
            "runAsGroup": pool.user,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": _node_selector(assignment),
        "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in taints],
        "containers": [_container(assignment, submission)],
        "volumes": [{"name": "workspace", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    if services := assignment.rule.services:
        pod["initContainers"] = [_sidecar(assignment, name) for name in services]
    if assignment.identity:
        pod["serviceAccountName"] = assignment.identity.service_account
    if assignment.accelerator.vms > 1:
        pod |= {"subdomain": submission.name, "affinity": _whole_node_pool(submission.name)}
    return pod


def manifests(assignment: Assignment, submission: Submission) -> list[Manifest]:
    """The Job first, and then the objects that it is to own."""
    pool, vms = assignment.pool, assignment.accelerator.vms
    labels = {
        OWNER_LABEL: submission.owner,
        RUN_LABEL: digest(submission.run_id),
        ATTEMPT_LABEL: submission.name,
    }

    def metadata(**more: Any) -> Manifest:
        return {"name": submission.name, "namespace": pool.namespace, "labels": dict(labels), **more}

    pod_labels = labels | ({MULTI_HOST_LABEL: "true"} if vms > 1 else {})
    pod_labels |= {NETWORK_LABEL: assignment.rule.network} if assignment.rule.network else {}
    disrupted = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    # On Autopilot this asks for an extended run time, for which no Spot node is ever brought up.
    keep_node = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata(
            labels=labels | ({"kueue.x-k8s.io/queue-name": pool.queue} if pool.queue else {}),
            annotations={"pullwright/run-id": submission.run_id, "pullwright/job": submission.title},
        ),
        "spec": {
            "completions": vms,
            "parallelism": vms,
            "completionMode": "Indexed",
            # A JAX process dies with any of its peers, so the bot retries the whole slice, never one pod.
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [disrupted]},
            "ttlSecondsAfterFinished": _DAY,
            **({"suspend": True} if pool.queue else {}),
            "template": {
                "metadata": {"labels": pod_labels, **({} if pool.spot else {"annotations": keep_node})},
                "spec": _pod(assignment, submission),
            },
        },
    }
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata(),
        "stringData": {"token": submission.token},
    }
    peers = {
        "clusterIP": "None",
        "selector": {ATTEMPT_LABEL: submission.name},
        "publishNotReadyAddresses": True,
    }
    service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata(), "spec": peers}
    return [job, secret, *([service, _peers_only(metadata(), submission.name)] if vms > 1 else [])]


def _peers_only(metadata: Manifest, name: str) -> Manifest:
    """Lets one slice's pods reach each other. A permanent policy could not tell one slice from the next."""

    def peers() -> Manifest:
        return {"podSelector": {"matchLabels": {ATTEMPT_LABEL: name}}}

    rules = {
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [peers()]}],
        "egress": [{"to": [peers()]}],
    }
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata,
        "spec": peers() | rules,
    }
