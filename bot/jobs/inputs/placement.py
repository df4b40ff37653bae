"""Matches a job's rule with the server file: which pool takes it, and what it is given there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pydantic import ValidationError

from bot.config.loader.sizes import GIB, spelled
from bot.config.rules.job_sections import ServiceRule
from bot.config.rules.jobs import JobRule
from bot.config.server.pools import Pool
from bot.config.server.resources import Cache, JobIdentity, JobSecret, Network, Resource
from bot.config.server.schema import ServerConfig
from bot.jobs.request import Unrunnable, Work
from bot.model.accelerators import CUSTOM, Accelerator, lookup
from bot.model.runs import Placement

LOCAL_MEMORY = 8 * GIB
LOCAL_DISK = 4 * GIB
MAX_VIRTUAL_DEVICES = 512
# For pods that share their node, in a pool that sets no limit. Memory is for each GPU. The sizes are also
# requests, so they are small enough for ordinary nodes.
_POD_MEMORY, _LARGE_GPU_MEMORY = 8 * GIB, 64 * GIB
_CPU_POD_DISK, _GPU_POD_DISK = 10 * GIB, 32 * GIB
_LARGE_GPUS = ("a100", "h100", "h200", "b200")

NOT_FOR_STRANGERS = (
    "This job {}, and the rules run it on no pull request, so it takes no untrusted author's code. "
    "Someone with write access can push the commit to a branch, and start the job there."
)
Provided = TypeVar("Provided", bound=Resource)


@dataclass(frozen=True)
class Assignment:
    """The pool that a job runs in, and the image, secrets and other resources that it gets there."""

    rule: JobRule
    pool_name: str
    pool: Pool
    accelerator: Accelerator
    image: str | None
    network: Network | None
    identity: JobIdentity | None
    caches: Mapping[str, Cache]
    secrets: Mapping[str, JobSecret]
    withheld: tuple[str, ...]
    rehearsing: Accelerator | None = None
    """The slice that this run on CPUs is the rehearsal for."""
    service_images: Mapping[str, str] = field(default_factory=dict)
    submodule_urls: tuple[str, ...] = ()

    @property
    def asked_for(self) -> Accelerator:
        return self.rehearsing or self.accelerator

    @property
    def chips(self) -> int:
        """The chips that the run is charged for. Virtual ones count only in a pool that sets `chips`."""
        return self.accelerator.chips if self.pool.runner != "local" or self.pool.chips else 0

    @property
    def memory(self) -> int | None:
        """The limit on each VM, for the script and its services together. A TPU's pod owns its node."""
        if self.pool.memory or self.pool.runner == "local":
            return self.pool.memory or LOCAL_MEMORY
        if self.accelerator.kind == "tpu":
            return None
        each = _LARGE_GPU_MEMORY if self.accelerator.family.startswith(_LARGE_GPUS) else _POD_MEMORY
        # The default is no ceiling: it is for the containers that ask for nothing.
        asked = sum(one.memory or 0 for one in containers(self.rule))
        return asked + each * max(1, self.accelerator.chips_per_vm)

    @property
    def disk(self) -> int | None:
        """How much the job may write on each VM."""
        if self.pool.disk or self.pool.runner == "local":
            return self.pool.disk or LOCAL_DISK
        return {"cpu": _CPU_POD_DISK, "gpu": _GPU_POD_DISK}.get(self.accelerator.kind)

    @property
    def placement(self) -> Placement:
        if self.rehearsing:
            return Placement(
                self.pool_name, "cpu", self.rehearsing.devices, self.pool.sandbox, rehearsal=True
            )
        if self.pool.runner != "local":
            return Placement(self.pool_name, self.accelerator.kind)
        stand_ins = 0 if self.accelerator.kind == "cpu" else self.accelerator.devices
        return Placement(self.pool_name, "cpu", stand_ins, self.pool.sandbox)

    @property
    def takes_placement_policy(self) -> bool:
        """Whether to ask for the pool's placement policy. Only a TPU7x slice's nodes carry its label."""
        custom = self.accelerator.name.startswith(CUSTOM)
        return _is_tpu7x_slice(self.accelerator) or (custom and self.accelerator.vms > 1)


def _is_tpu7x_slice(accelerator: Accelerator) -> bool:
    return accelerator.gke_label == "tpu7x" and accelerator.vms > 1


def provided(kind: str, defined: Mapping[str, Provided], name: str, repo: str) -> Provided:
    """Find what the operator has defined under a name for this repository, or raise Unrunnable.

    The message is the same whether the name is undefined or another repository's, to give nothing away.
    """
    if name not in defined or not defined[name].allows(repo):
        raise Unrunnable(f"The operator has given this repository no {kind} called {name}.")
    return defined[name]


def _accelerator(config: ServerConfig, name: str, repo: str) -> Accelerator:
    if not name.startswith(CUSTOM):
        return lookup(name)
    added = {CUSTOM + key.lower(): value for key, value in config.accelerators.items()}
    return provided("accelerator", added, name, repo).named(name.removeprefix(CUSTOM))


def containers(rule: JobRule) -> list[JobRule | ServiceRule]:
    return [rule, *rule.services.values()]


def shares(most: float | None, asked: Sequence[float | None]) -> list[float | None]:
    """Give each container what it asks of the pool's limit. Those that do not ask share the rest equally."""
    rest = most and (most - sum(filter(None, asked))) / max(1, asked.count(None))
    return [each or rest for each in asked]


def _fits(most: float, asked: Sequence[float | None]) -> bool:
    spare = round(most - sum(filter(None, asked)), 3)
    return spare > 0 if None in asked else spare >= 0


def _takes(pool: Pool, repo: str, rule: JobRule, accelerator: Accelerator) -> bool:
    return pool.allows(repo) and pool.takes(accelerator) and pool.arch == rule.arch


def _misfit(pool: Pool, rule: JobRule, accelerator: Accelerator, network: Network | None) -> str | None:
    """Why the pool cannot take the job, or None if it can."""
    local = pool.runner == "local"
    memory = pool.memory or (LOCAL_MEMORY if local else None)
    if local and (rule.image or rule.identity):
        return "runs no containers, so it has no `image` or `identity`"
    if local and rule.services:
        return "runs no containers, so it has no `services`"
    if local and network and not network.share_host:
        return f"cannot offer the network profile {rule.network}"
    if local and accelerator.devices > MAX_VIRTUAL_DEVICES:
        return f"stands in for at most {MAX_VIRTUAL_DEVICES} devices"
    if not local and _is_tpu7x_slice(accelerator) and not pool.placement_policy:
        return "has no `placement_policy`, which tpu7x needs on several VMs"
    if pool.chips and accelerator.chips > pool.chips:
        return "has too few chips"
    together = ", its services included" if rule.services else ""
    if memory and not _fits(memory, [each.memory for each in containers(rule)]):
        return f"gives a job at most {spelled(memory)} of memory{together}"
    if pool.cpu and not _fits(pool.cpu, [each.cpu for each in containers(rule)]):
        return f"gives a job at most {pool.cpu:g} cores{together}"
    if rule.timeout > pool.max_timeout:
        return f"allows a timeout of at most {pool.max_timeout.total_seconds() / 60:g} minutes"
    return None


def assign(config: ServerConfig, repo: str, rule: JobRule, trusted: bool) -> Assignment:
    """Choose the job's pool and resources. Raises Unrunnable if the repository may not have them."""
    accelerator = _accelerator(config, rule.accelerator, repo)
    image = provided("image", config.images, rule.image, repo).image if rule.image else None
    network = provided("network profile", config.networks, rule.network, repo) if rule.network else None
    identity = provided("identity", config.identities, rule.identity, repo) if rule.identity else None
    caches = {name: provided("cache", config.caches, name, repo) for name in rule.caches}
    named = {name: provided("secret", config.secrets, name, repo) for name in rule.secrets}
    secrets = {name: secret for name, secret in named.items() if trusted or secret.untrusted}
    withheld = [name for name in named if name not in secrets]
    if rule.identity and identity and not (trusted or identity.untrusted):
        identity, withheld = None, [*withheld, rule.identity]
    service_images = {
        name: provided("image", config.images, each.image, repo).image for name, each in rule.services.items()
    }
    hosts = tuple(host.url for host in config.submodules.values() if host.allows(repo))

    why_not = None
    for name, pool in config.pools.items():
        if _takes(pool, repo, rule, accelerator):
            if misfit := _misfit(pool, rule, accelerator, network):
                why_not = why_not or f"This repository's pool for {accelerator.name} {misfit}."
                continue
            return Assignment(
                rule, name, pool, accelerator.on_vms_of(pool.chips_per_vm), image or pool.image,
                network, identity, caches, secrets, tuple(withheld), None, service_images, hosts,
            )  # fmt: skip
    wanted = accelerator.name + ("" if rule.arch == "amd64" else f" on {rule.arch}")
    raise Unrunnable(why_not or f"The operator has given this repository no pool for {wanted}.")


def assign_rehearsal(config: ServerConfig, repo: str, real: Assignment) -> Assignment:
    """Choose a `cpu` pool to rehearse in, preferably with the job's own runner, and so its image."""
    slice_, cpu = real.accelerator, lookup("cpu")
    if slice_.devices > MAX_VIRTUAL_DEVICES:
        raise Unrunnable(f"A rehearsal stands in for at most {MAX_VIRTUAL_DEVICES} devices.")
    # What the job asks of a TPU's VM says little about one process for each, so the pool's limits hold.
    rule = real.rule.model_copy(update={"cpu": None, "memory": None, "benchmarks": None})
    pools = [(name, pool) for name, pool in config.pools.items() if _takes(pool, repo, rule, cpu)]
    pools += [(real.pool_name, real.pool)] if real.pool.runner == "local" else []
    why_not = None
    for name, pool in sorted(pools, key=lambda named: named[1].runner != real.pool.runner):
        if misfit := _misfit(pool, rule, cpu, real.network):
            why_not = why_not or f"This repository's pool for the rehearsal {misfit}."
            continue
        image = real.image or pool.image
        return replace(
            real, rule=rule, pool_name=name, pool=pool, accelerator=cpu, image=image, rehearsing=slice_
        )
    raise Unrunnable(why_not or "The operator has given this repository no `cpu` pool to rehearse in.")


def rule_of(work: Work) -> JobRule:
    """Read the rule that was stored with the run. Raises Unrunnable."""
    try:
        return JobRule.model_validate_json(work.request.definition)
    except ValidationError:
        raise Unrunnable("This version of Pullwright cannot read the job's definition.") from None


def assignment_for(config: ServerConfig, work: Work) -> Assignment:
    real = assign(config, work.full_name, rule_of(work), work.request.trusted)
    chosen = assign_rehearsal(config, work.full_name, real) if work.is_rehearsal else real
    if work.request.is_foreign and chosen.network and chosen.pool.runner == "local":
        raise Unrunnable(NOT_FOR_STRANGERS.format("has the server's own network"), "maintainer")
    return chosen
