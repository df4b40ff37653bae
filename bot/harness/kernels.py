"""Checks Pallas kernels without a TPU: lowers each one for a TPU, and then interprets it on the CPU.

It hooks JAX's lowering for the CPU, so `jit`, `vmap`, `grad` and `shard_map` have already been applied. That
needs JAX's private modules, so the tests cover the oldest and the newest release that we support.
"""

import functools
import logging
import math
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from . import notes

_MIB = 1 << 20


def _report_tpu(tpu: Any, device_kind: str, cores: int) -> None:
    """Make JAX report this TPU to lowering rules, and to kernels that tune themselves."""
    chips: Any = sys.modules.get("jax._src.tpu_info") or import_module("jax._src.pallas.mosaic.tpu_info")
    chips.get_device_kind, chips.get_num_device_cores = lambda: device_kind, lambda: cores
    tpu.get_tpu_info()  # Raises for a chip that this JAX does not know, for which it would lower anything.


def _kernel_name(params: dict[str, Any]) -> str:
    return str((params.get("jaxpr") or params["jaxprs"][0]).debug_info.func_src_info)


def _check_vmem(tpu: Any, params: dict[str, Any]) -> None:
    """Refuse a kernel that cannot fit in VMEM at all. The real limit is lower, as blocks are doubled."""
    refs = [variable.aval for variable in params["jaxpr"].invars] if "jaxpr" in params else []
    default = import_module("jax._src.pallas.core").MemorySpace.DEFAULT
    sizes = [
        math.prod(ref.shape) * ref.dtype.itemsize
        for ref in refs
        if ref.memory_space in (None, default, tpu.VMEM) and hasattr(ref.dtype, "itemsize")
    ]
    needed = max(sizes, default=0) if params["input_output_aliases"] else sum(sizes)
    if needed > (capacity := tpu.get_tpu_info().vmem_capacity_bytes):
        raise ValueError(
            f"The kernel's blocks and scratch take {needed / _MIB:,.0f} MiB of VMEM, "
            f"and a core has {capacity / _MIB:,.0f} MiB."
        )


def _lower_for_tpu(rule: Callable[..., Any], context: Any, operands: Any, params: dict[str, Any]) -> None:
    """Lower a kernel for a TPU, into a throwaway module, to see whether that raises an error."""
    ir, func = import_module("jaxlib.mlir.ir"), import_module("jaxlib.mlir.dialects.func")
    module = ir.Module.create()
    on_tpu = context.module_context.replace(
        platforms=("tpu",), module=module, ip=ir.InsertionPoint(module.body),
        symbol_table=ir.SymbolTable(module.operation), lowering_cache={}, cached_primitive_lowerings={},
    )  # fmt: skip
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("kernel", ([operand.type for operand in operands], []))
    with ir.InsertionPoint(block := function.add_entry_block()):
        tokens = type(context.tokens_in)({})
        scratch = context.replace(module_context=on_tpu, platforms=None, tokens_in=tokens, tokens_out=None)
        rule(scratch, *block.arguments, **params | {"interpret": False})


def _spans_processes(context: Any) -> bool:
    jax = import_module("jax")
    mesh = getattr(context.module_context.axis_context, "mesh", None)
    return mesh is not None and mesh.size > jax.local_device_count()


def _hook_lowering(kit: Path, primitive: Any, tpu: Any, device_kind: str | None) -> None:
    """Replace a primitive's CPU lowering with one that first tries the TPU lowering."""
    mlir = import_module("jax._src.interpreters.mlir")
    rule = mlir._lowerings[primitive].rule

    def lower_twice(context: Any, *operands: Any, **params: Any) -> Any:
        if device_kind:
            try:
                _lower_for_tpu(rule, context, operands, params)
                _check_vmem(tpu, params)
            except Exception as error:
                notes.add(kit, "lowering", text=f"{_kernel_name(params)}: {notes.describe(error)}")
                raise
            notes.add(kit, "lowered", text=_kernel_name(params))
        if _spans_processes(context):
            # The TPU interpreter keeps all devices' memory in one process, and would wait for the rest.
            params["interpret"] = True
        return rule(context, *operands, **params)

    mlir.register_lowering(primitive, lower_twice, platform="cpu")


def _watch_for_races(kit: Path) -> None:
    """Record data races. JAX only prints them, and forgets them when the next kernel starts."""
    detector = import_module("jax._src.pallas.mosaic.interpret.race_detection_state").RaceDetectionState

    def watched(check: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(check)
        def check_and_note(state: Any, *args: Any, **kwargs: Any) -> None:
            known = state.races_found
            check(state, *args, **kwargs)
            if state.races_found and not known:
                notes.add(kit, "race", text="")

        return check_and_note

    detector.check_read, detector.check_write = watched(detector.check_read), watched(detector.check_write)


def _watch_for_faults(kit: Path) -> None:
    """Record the interpreter's errors from JAX's log, before JAX wraps them in errors of its own."""

    def note(record: logging.LogRecord) -> bool:
        _, error, trace = record.exc_info or (None, None, None)
        if error and any("mosaic/interpret" in frame.filename for frame in traceback.extract_tb(trace)):
            notes.add(kit, "interpreting", text=notes.describe(error))
        return True

    logging.getLogger("jax._src.callback").addFilter(note)


def install(kit: Path, device_kind: str | None, cores: int) -> None:
    """Hook Pallas in this process. Without `device_kind`, kernels are only interpreted."""
    tpu = import_module("jax.experimental.pallas.tpu")
    if device_kind:
        _report_tpu(tpu, device_kind, cores)
    # Newer releases raise on a race unless told not to, and a test could swallow that.
    on_race = {"on_race": "warn"} if hasattr(tpu.InterpretParams, "on_race") else {}
    tpu.set_tpu_interpret_mode(tpu.InterpretParams(detect_races=True, **on_race))
    # On a TPU a kernel has no side effects, so `jax.checkpoint` may run it again.
    callback, effects = import_module("jax._src.callback"), import_module("jax._src.effects")
    for effect in (callback.IOEffect, callback.OrderedIOEffect):
        effects.remat_allowed_effects.add_type(effect)
    _hook_lowering(kit, import_module("jax._src.pallas.pallas_call").pallas_call_p, tpu, device_kind)
    _hook_lowering(kit, import_module("jax._src.pallas.mpmd").mpmd_map_p, tpu, device_kind)
    _watch_for_races(kit)
    _watch_for_faults(kit)
