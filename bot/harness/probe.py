"""Checks that JAX has the devices that the job asked for, and that they can compute together."""

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from . import notes

_SIDE = 128


def _fail(kit: Path, problem: str, text: str) -> NoReturn:
    notes.say(f"Probe: {text}")
    notes.add(kit, "probe", problem=problem)
    sys.exit(1)


def _computes_correctly() -> bool:
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    split: Any = PartitionSpec
    mesh, count = Mesh(np.array(jax.devices()), ("devices",)), jax.device_count()
    # Small whole numbers, which bfloat16 and the float32 sum hold exactly, and a pattern for each device.
    rows = (np.arange(count * _SIDE * _SIDE) % 3).reshape(count * _SIDE, _SIDE).astype(np.float32)
    sharded = jax.make_array_from_callback(
        rows.shape,
        NamedSharding(mesh, split("devices")),
        lambda part: rows[part].astype(jnp.bfloat16),
    )
    product = jax.jit(
        lambda x: jnp.matmul(x.T, x, preferred_element_type=jnp.float32),
        out_shardings=NamedSharding(mesh, split()),
    )(sharded)
    expected = rows.T @ rows
    return all(np.array_equal(shard.data, expected) for shard in product.addressable_shards)


def _check(kit: Path, platform: str, count: int) -> None:
    import jax

    devices = jax.devices()
    found = f"JAX {jax.__version__} has {len(devices)} x {devices[0].device_kind}"
    if devices[0].platform != platform:
        _fail(kit, "probe-platform", f"{found}, and no {platform.upper()}.")
    if len(devices) != count:
        _fail(kit, "probe-devices", f"{found}, where {count} were expected.")
    if not _computes_correctly():
        _fail(kit, "probe-answer", f"{found}, but a sharded bfloat16 product came out wrong.")
    notes.say(f"Probe: {found}, and a sharded bfloat16 product came out right.")


def main(kit: Path) -> None:
    wanted = notes.settings(kit)["probe"]
    if importlib.util.find_spec("jax") is None:
        if wanted["needs_jax"]:
            _fail(kit, "no-jax", f"{sys.executable} has no JAX.")
    elif wanted["computes"]:
        try:
            _check(kit, wanted["platform"], wanted["devices"])
        except Exception as error:
            traceback.print_exc()
            _fail(kit, "probe", notes.describe(error))
