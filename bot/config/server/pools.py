"""The `pools` section of the server file."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from bot.config.loader.document import Steps
from bot.config.loader.fields import Duration, LocalPath, Many
from bot.config.loader.job_fields import accelerator_name, architecture
from bot.config.loader.sizes import GIB, MIB, Size
from bot.config.server.resources import HttpUrl, Resource
from bot.model.accelerators import Accelerator, family

_ONLY_FOR = {
    "local": ("sandbox", "processes"),
    "kubernetes": (
        "namespace", "image", "chips_per_vm", "cpu", "spot", "reservation", "queue",
        "placement_policy", "node_selector", "kubeconfig", "context", "bot_url", "capacity_timeout",
        "user",
    ),
}  # fmt: skip


def _vm_size(chips: int) -> int:
    if chips not in (4, 8):
        raise ValueError("expected 4 or 8")
    return chips


class Pool(Resource):
    runner: Literal["local", "kubernetes"]
    """Where its jobs run: on the server's own CPUs, or in a cluster."""
    accelerators: Many[Annotated[str, AfterValidator(lambda name: family(name) or accelerator_name(name))]]
    """What it offers: kinds such as `v6e` and `h100`, single sizes, `cpu`, `gpu` or `custom/NAME`."""
    arch: Annotated[str, AfterValidator(architecture)] = "amd64"
    """With `arm64`, it takes the jobs that ask for that, and no others."""
    slots: int | None = Field(None, ge=1)
    """The most runs at once. By default 2 in a local pool, and in a cluster 16, or `chips` if more."""
    chips: int | None = Field(None, ge=1)
    """The most chips in use at once. If a local pool sets it, virtual devices count as chips."""
    memory: Size | None = None
    """The most memory that a job may have on each VM, and what it gets unless it asks.

    Local: 8Gi. In a cluster, a job that shares its node gets a default by its accelerator.
    """
    disk: Size | None = None
    """How much a job may write. Local: 4Gi, kept in memory. In a cluster, as for `memory`."""
    max_log: Size = 64 * MIB
    """A job that prints more is stopped."""
    max_artifacts: Size = 2 * GIB
    """How much a run may keep."""
    max_timeout: Duration = timedelta(hours=24)
    """The longest `timeout` that a job may have."""
    preemption_retries: int = Field(3, ge=0, le=20)
    """How many times a run starts again after its machines are taken away, or a local job's server stops."""

    sandbox: bool = True
    """Local: with `false`, jobs can do all that the server can. Only for code that you trust."""
    processes: int = Field(4096, ge=16)
    """Local: how many processes and threads a job may have."""

    namespace: str = Field("pullwright-jobs", pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")
    """Kubernetes: where the Jobs go."""
    image: str | None = None
    """Kubernetes: the image for jobs that name none. It needs python3, git and bash."""
    chips_per_vm: Annotated[int, AfterValidator(_vm_size)] = 4
    """Kubernetes: 8 where `v5e-8` and `v6e-8` are one VM, not two."""
    cpu: float | None = Field(None, ge=0.001, le=1024)
    """Kubernetes: the most cores that a job may have on each VM, and what it gets unless it asks."""
    user: int = Field(1000, ge=0, lt=1 << 31)
    """Kubernetes: the user id that jobs run as. With 0 they are root, though with no capabilities."""
    spot: bool = False
    """Kubernetes: run on Spot VMs."""
    reservation: str | None = None
    """Kubernetes: run on the nodes of this reservation."""
    queue: str | None = None
    """Kubernetes: the Kueue LocalQueue that admits the Jobs."""
    placement_policy: str | None = None
    """Kubernetes: the workload policy that multi-host tpu7x node pools are made with."""
    node_selector: dict[str, str] = Field(default_factory=dict)
    """Kubernetes: more labels that a node must have."""
    kubeconfig: LocalPath | None = None
    """Kubernetes: how to reach the cluster. Without it, the bot's own service account, or `$KUBECONFIG`."""
    context: str | None = None
    """Kubernetes: the context in `kubeconfig`, if not its current one."""
    bot_url: HttpUrl | None = None
    """Kubernetes: where pods reach the bot, if not at its public address."""
    capacity_timeout: Duration = Field(timedelta(hours=6), ge=timedelta(seconds=1))
    """Kubernetes: how long a run may wait for its machines."""

    def takes(self, accelerator: Accelerator) -> bool:
        return accelerator.family in self.accelerators or accelerator.name in self.accelerators

    def problems(self) -> Iterator[tuple[Steps, str]]:
        if not self.accelerators:
            yield ("accelerators",), "the pool takes no job; list what it has, such as `cpu` or `v6e`"
        if not self.max_timeout:
            yield ("max_timeout",), "every job needs longer than 0; give the longest, such as `24h`"
        for runner, keys in _ONLY_FOR.items():
            for key in keys:
                if runner != self.runner and key in self.model_fields_set:
                    yield (key,), f"`{key}` is for {runner} pools; remove it"
        if self.runner == "kubernetes" and not self.image:
            yield (), "a kubernetes pool needs an `image`, with python3, git and bash in it"
        if self.spot and self.reservation:
            yield ("reservation",), "Spot VMs cannot use a reservation; keep one of the two"
        if self.context and not self.kubeconfig:
            yield ("context",), "`context` needs `kubeconfig`"
