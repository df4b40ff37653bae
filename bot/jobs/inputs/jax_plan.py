"""What the harness is asked to do about JAX: the probe, the slice to stand in for, and the benchmarks."""

from bot.jobs.inputs.placement import Assignment

MAX_PROCESSES = 8
# For each generation: what JAX calls the chip, and how many TensorCores make one of its devices.
_CHIPS = {
    "v4": ("TPU v4", 2),
    "v5e": ("TPU v5 lite", 1),
    "v5p": ("TPU v5p", 2),
    "v6e": ("TPU v6 lite", 1),
    "tpu7x": ("TPU7x", 1),
}


def processes(assignment: Assignment) -> int:
    """How many processes a rehearsal uses: one for each VM, or for a large slice a divisor of that."""
    vms = assignment.rehearsing.vms if assignment.rehearsing else 1
    return max(count for count in range(1, MAX_PROCESSES + 1) if vms % count == 0)


def _probe(assignment: Assignment) -> dict[str, object] | None:
    rule, accelerator, platform = assignment.rule, assignment.asked_for, assignment.placement.runs_on
    if rule.probe is False or (rule.probe is None and (accelerator.kind == "cpu" or rule.chip_holder)):
        return None
    return {
        "platform": platform,
        # GPUs on several VMs see each other only once the program has joined them.
        "devices": accelerator.devices // (accelerator.vms if platform == "gpu" else 1),
        # A stand-in's check says that it used no chip, so there a job without JAX misleads nobody.
        "needs_jax": bool(rule.probe or rule.rehearse or platform != "cpu"),
        # A rehearsal sets its own devices.
        "computes": not assignment.rehearsing,
    }


def _slice(assignment: Assignment) -> dict[str, object] | None:
    """The slice that CPUs stand in for: in a rehearsal, and in a local pool's run after one."""
    if not (assignment.rule.rehearse and assignment.placement.virtual_devices):
        return None
    accelerator = assignment.asked_for
    device_kind, cores = _CHIPS.get(accelerator.family, (None, 1))
    return {
        "devices": accelerator.devices,
        "processes": processes(assignment),
        "tpu": accelerator.kind == "tpu",
        "device_kind": device_kind,
        "cores": cores,
    }


def jax_plan(assignment: Assignment) -> dict[str, object]:
    timed = assignment.rule.benchmarks
    return {
        "probe": _probe(assignment),
        "slice": _slice(assignment),
        "rehearsal": bool(assignment.rehearsing),
        "benchmarks": timed and {"functions": timed.functions, "rounds": timed.rounds},
    }
