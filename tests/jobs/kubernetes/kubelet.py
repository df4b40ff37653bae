"""Plays the kubelet of every node: it really runs each bound pod's command, as a process on this machine."""

import asyncio
import base64
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from lightkube import ApiError
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Node, Pod, Secret
from lightkube.types import CascadeType, PatchType

from bot.model.accelerators import lookup
from tests.support.waiting import until

INDEX = "batch.kubernetes.io/job-completion-index"
_DISRUPTED = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
_CONTAINER = {"image": "", "imageID": "", "ready": False, "restartCount": 0}


class Kubelet:
    def __init__(self, client, folder):
        self.client, self._folder = client, folder
        self._processes, self._ended = {}, set()
        self._sidecars = {}
        self.silent = set()
        """Pods whose node has stopped reporting."""
        self.paused = False
        self.image_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    async def add_nodes(self, node_pool, accelerator="cpu", vms=None, chips_per_vm=4, arch="amd64"):
        slice_ = lookup(accelerator).on_vms_of(chips_per_vm)
        labels = {"cloud.google.com/gke-nodepool": node_pool, "kubernetes.io/arch": arch}
        room, taints = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "100Gi", "pods": "32"}, []
        if slice_.kind == "tpu":
            labels["cloud.google.com/gke-tpu-accelerator"] = slice_.gke_label
            labels["cloud.google.com/gke-tpu-topology"] = slice_.topology
            room["google.com/tpu"] = str(slice_.chips_per_vm)
            taints = [{"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}]
        if slice_.kind == "gpu":
            labels["cloud.google.com/gke-accelerator"] = slice_.gke_label
            room["nvidia.com/gpu"] = str(slice_.chips_per_vm)
            taints = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
        if arch != "amd64":
            taints.append({"key": "kubernetes.io/arch", "value": arch, "effect": "NoSchedule"})
        for _ in range(vms or slice_.vms):
            node = {
                "metadata": {"generateName": f"{node_pool}-", "labels": labels},
                "status": {"allocatable": room},
            }
            name = (await self.client.create(Node.from_dict(node))).metadata.name
            await self.client.patch(Node, name, {"spec": {"taints": taints}}, patch_type=PatchType.MERGE)

    async def all(self, kind):
        return [each.to_dict() async for each in self.client.list(kind)]

    async def worker(self, index):
        """The name of the running pod with this index."""
        running = [pod["metadata"] for pod in await self.all(Pod) if pod["status"]["phase"] == "Running"]
        [name] = [each["name"] for each in running if each["annotations"][INDEX] == str(index)]
        return name

    async def set_status(self, name, **status):
        await self.client.patch(Pod.Status, name, {"status": status})

    async def lose(self, name):
        """The pod's VM vanishes, and for now nobody is told."""
        self.silent.add(name)
        self._processes[name].send_signal(signal.SIGSTOP)

    async def end(self, name, disrupted=False, reason="Error", pod_reason=None):
        """Kill the pod as its node would, and report that."""
        self._ended.add(name)
        await self._stop(name)
        conditions = {"conditions": [_DISRUPTED]} if disrupted else {}
        await self._report_exit(
            name, 137, reason, **conditions, **({"reason": pod_reason} if pod_reason else {})
        )
        self.silent.discard(name)

    async def _stop(self, name):
        if (process := self._processes.get(name)) and process.returncode is None:
            with suppress(ProcessLookupError):
                process.terminate()
                process.send_signal(signal.SIGCONT)
            await process.wait()
        await self._stop_sidecars(name)

    async def _stop_sidecars(self, name):
        for process in self._sidecars.pop(name, ()):
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _start_sidecar(self, name, pod, container):
        assert container["restartPolicy"] == "Always", "the job would wait for an init container to end"
        # Kubernetes expands $(NAME), and reads $$ as $.
        env = {each["name"]: (await self._value(pod, each)).replace("$$", "$") for each in container["env"]}
        words = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", word)
            for word in (*container["command"], *container.get("args", ()))
        ]
        with (self._folder / f"{name}-{container['name']}.log").open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *words, env=env | {"PATH": self.image_path}, stdout=log, stderr=log
            )
        self._sidecars.setdefault(name, []).append(process)

    async def _report_crashes(self, name, pod):
        """Report the sidecars that have failed as waiting for a restart, which never comes."""
        crashed = []
        for container, process in zip(
            pod["spec"].get("initContainers", ()), self._sidecars.get(name, ()), strict=False
        ):
            if process.returncode:
                end = {"exitCode": process.returncode, "reason": "Error"}
                if container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
                    end["message"] = (self._folder / f"{name}-{container['name']}.log").read_text()[-2048:]
                states = {
                    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                    "lastState": {"terminated": end},
                }
                crashed.append(_CONTAINER | {"name": container["name"], **states})
        if len(crashed) > len(pod["status"].get("initContainerStatuses", ())):
            await self.set_status(name, initContainerStatuses=crashed)

    async def _report_exit(self, name, code, reason, /, **status):
        await self._stop_sidecars(name)
        state = {"terminated": {"exitCode": code, "reason": reason}}
        container = _CONTAINER | {"name": "job", "state": state}
        await self.set_status(
            name, phase="Failed" if code else "Succeeded", containerStatuses=[container], **status
        )

    async def _value(self, pod, variable):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            return base64.b64decode(
                (await self.client.get(Secret, secret["name"])).data[secret["key"]]
            ).decode()
        return pod["metadata"]["annotations"][INDEX] if "fieldRef" in source else variable["value"]

    async def _start(self, name, pod):
        [container] = pod["spec"]["containers"]
        env = {variable["name"]: await self._value(pod, variable) for variable in container["env"]}
        (volume := self._folder / name).mkdir(parents=True)
        for sidecar in pod["spec"].get("initContainers", ()):
            await self._start_sidecar(name, pod, sidecar)
        with (self._folder / f"{name}.log").open("wb") as log:
            self._processes[name] = await asyncio.create_subprocess_exec(
                *container["command"], cwd=volume, env=env | {"PATH": self.image_path}, stdout=log, stderr=log
            )
        await self.set_status(name, phase="Running")

    async def _tend(self, pod):
        name, deleting = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
        if name in self.silent or not pod["spec"].get("nodeName"):
            return
        if deleting:
            await self._stop(name)
        elif name not in self._processes and not self.paused:
            await self._start(name, pod)
        await self._report_crashes(name, pod)
        code = self._processes[name].returncode if name in self._processes else 137 if deleting else None
        if code is not None and name not in self._ended:
            self._ended.add(name)
            await self._report_exit(name, code if code >= 0 else 128 - code, "Error" if code else "Completed")
        if deleting:
            await self.client.delete(Pod, name, grace_period=0)

    async def run(self):
        while True:
            for pod in await self.all(Pod):
                try:
                    await self._tend(pod)
                except ApiError as error:
                    if error.status.code != 404:  # The pod has gone, or its Secret is yet to come.
                        raise
            await asyncio.sleep(0.1)

    def printed(self):
        """What the cluster's own logs would hold."""
        return "".join(path.read_text() for path in self._folder.glob("*.log"))

    async def has_no(self, *kinds):
        return not any([await self.all(kind) for kind in kinds])

    async def clear(self):
        self.silent.clear()
        for job in await self.all(Job):
            with suppress(ApiError):
                await self.client.delete(Job, job["metadata"]["name"], cascade=CascadeType.BACKGROUND)
        for name in list(self._processes):
            await self._stop(name)
        await self.client.deletecollection(Pod, grace_period=0)
        await self.client.deletecollection(Node)
        await until(lambda: self.has_no(Pod), "the pods to go")
