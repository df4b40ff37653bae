"""Planted faults and valid programs, for `benchmarks.rehearsal`. Run one in a job as `python FILE NAME`.

A model wrote and labelled them from JAX's documentation, and none has run on a TPU. The `shipped_` programs
call kernels that come with JAX. Each program checks its answer, as a test would.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

PROGRAMS = {}


def _label(is_fault, accelerator="v6e-4"):
    def add(program):
        PROGRAMS[program.__name__] = (is_fault, accelerator, program)
        return program

    return add


fault, valid = functools.partial(_label, True), functools.partial(_label, False)


def numbers(*shape, dtype=jnp.float32):
    return jnp.asarray(np.random.default_rng(0).integers(-2, 3, shape), dtype)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def same(got, expected, tolerance=1e-5):
    got, expected = np.asarray(got, np.float32), np.asarray(expected, np.float32)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def mesh():
    return Mesh(np.array(jax.devices()), ("x",))


def sharded(x):
    return jax.make_array_from_callback(x.shape, NamedSharding(mesh(), P("x")), lambda part: x[part])


def per_device(function):
    return jax.jit(jax.shard_map(function, mesh=mesh(), in_specs=P("x"), out_specs=P("x"), check_vma=False))


def double_kernel(x, out):
    out[...] = x[...] * 2


def double(x, block=(8, 128), place=lambda i, j: (i, j), **options):
    grid = (x.shape[0] // block[0], x.shape[1] // block[1])
    specs = {"in_specs": [pl.BlockSpec(block, place)], "out_specs": pl.BlockSpec(block, lambda i, j: (i, j))}
    return pl.pallas_call(double_kernel, like(x), grid=grid, **specs, **options)(x)


def elementwise(function, x):
    def kernel(x, out):
        out[...] = function(x[...])

    return pl.pallas_call(kernel, jax.eval_shape(function, x))(x)


def matmul(dtype=jnp.bfloat16, accumulate=jnp.float32, zero=True):
    def kernel(a, b, out, total):
        if zero:
            pl.when(pl.program_id(0) == 0)(lambda: total.__setitem__(..., jnp.zeros_like(total)))
        total[...] += jnp.dot(a[...], b[...], preferred_element_type=accumulate)
        out[...] = total[...]

    a, b = numbers(128, 256, dtype=dtype), numbers(256, 128, dtype=dtype)
    got = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((128, 128), accumulate),
        grid=(2,),
        in_specs=[pl.BlockSpec((128, 128), lambda k: (0, k)), pl.BlockSpec((128, 128), lambda k: (k, 0))],
        out_specs=pl.BlockSpec((128, 128), lambda k: (0, 0)),
        scratch_shapes=[pltpu.VMEM((128, 128), accumulate)],
    )(a, b)
    same(got, np.asarray(a, np.float32) @ np.asarray(b, np.float32))


def copy_by_dma(wait_first):
    def kernel(x, out, buffer, done):
        copy = pltpu.make_async_copy(x, buffer, done)
        copy.start()
        if wait_first:
            copy.wait()
        else:
            buffer[...] = jnp.zeros_like(buffer)
            copy.wait()
        out[...] = buffer[...]

    x = numbers(8, 128)
    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(
        kernel, like(x), in_specs=[pl.BlockSpec(memory_space=pl.ANY)], scratch_shapes=scratch
    )
    same(call(x), x)


def with_scratch(rows):
    def kernel(x, out, scratch):
        scratch[:8] = x[...]
        out[...] = scratch[:8]

    x = numbers(8, 128)
    same(pl.pallas_call(kernel, like(x), scratch_shapes=[pltpu.VMEM((rows, 128), x.dtype)])(x), x)


def pass_round_the_ring():
    def kernel(x, out, sent, received):
        right = (jax.lax.axis_index("x") + 1) % jax.device_count()
        copy = pltpu.make_async_remote_copy(
            x, out, sent, received, device_id=(right,), device_id_type=pl.DeviceIdType.MESH
        )
        copy.start()
        copy.wait()

    def shift(x):
        anywhere = pl.BlockSpec(memory_space=pl.ANY)
        semaphores = [pltpu.SemaphoreType.DMA] * 2
        return pl.pallas_call(
            kernel, like(x), in_specs=[anywhere], out_specs=anywhere, scratch_shapes=semaphores
        )(x)

    x = np.asarray(numbers(8 * jax.device_count(), 128))
    for shard in per_device(shift)(sharded(x)).addressable_shards:
        same(shard.data, np.roll(x, 8, axis=0)[shard.index])


def doubled_on_each_device(block):
    x = np.asarray(numbers(8 * jax.device_count(), 256))
    for shard in per_device(functools.partial(double, block=block))(sharded(x)).addressable_shards:
        same(shard.data, 2 * x[shard.index])


def doubled_with_gradient(backward_block):
    function = jax.custom_vjp(lambda x: double(x))
    function.defvjp(lambda x: (double(x), None), lambda _, g: (double(g, backward_block),))
    same(jax.grad(lambda x: function(x).sum())(numbers(8, 256)), 2)


@fault()
def block_of_100_lanes():
    same(double(x := numbers(8, 200), (8, 100)), 2 * x)


@fault()
def block_of_3_rows_under_vmap():
    same(jax.vmap(functools.partial(double, block=(3, 128)))(x := numbers(2, 6, 128)), 2 * x)


@fault()
def bad_block_in_the_backward_pass():
    doubled_with_gradient((8, 64))


@fault("v6e-8")
def bad_block_under_shard_map():
    doubled_on_each_device((8, 64))


@fault()
def bad_block_hidden_by_interpret_on_cpu():
    same(double(x := numbers(8, 128), (8, 64), interpret=jax.default_backend() == "cpu"), 2 * x)


@fault()
def sort_in_a_kernel():
    same(elementwise(jnp.sort, x := numbers(8, 128)), np.sort(x))


@fault()
def bfloat16_accumulator():
    matmul(accumulate=jnp.bfloat16)


@fault("v5e-4")
def bfloat16_sigmoid_on_v5e():
    same(elementwise(jax.nn.sigmoid, x := numbers(16, 128, dtype=jnp.bfloat16)), jax.nn.sigmoid(x), 0.02)


@fault("v5e-4")
def bfloat16_top_k_on_v5e():
    x = numbers(16, 128, dtype=jnp.bfloat16)
    same(elementwise(lambda x: jax.lax.top_k(x, 1)[0], x), x.max(axis=1, keepdims=True))


@fault()
def block_out_of_bounds():
    double(numbers(16, 128), place=lambda i, j: (i + 1, j)).block_until_ready()


@fault()
def accumulator_never_zeroed():
    matmul(zero=False)


@fault()
def write_races_with_a_dma():
    copy_by_dma(wait_first=False)


@fault("v4-8")
def scratch_larger_than_vmem():
    with_scratch(40_000)


@fault("v5p-8")
def scratch_over_the_compilers_vmem_limit():
    with_scratch(100_000)


@fault()
def kernel_on_a_sharded_array_without_shard_map():
    same(jax.jit(double)(sharded(x := np.asarray(numbers(32, 128)))), 2 * x)


@fault("v4-8")
def int8_matmul_on_v4():
    matmul(jnp.int8, jnp.int32)


@fault()
def axis_that_the_mesh_does_not_divide():
    jax.device_put(numbers(6, 128), NamedSharding(mesh(), P("x")))


@fault()
def mesh_larger_than_the_slice():
    jax.make_mesh((2, 4), ("data", "model"))


@fault("v6e-8")
def fetching_an_array_that_spans_vms():
    same(sharded(x := np.arange(8.0)), x)


@fault("v6e-8")
def batch_split_by_the_global_device_count():
    same(jax.pmap(lambda x: x * 2)(np.ones(jax.device_count())), 2)


@fault()
def tolerance_that_bfloat16_passes_miss():
    x = np.random.default_rng(0).normal(size=(128, 128)).astype(np.float32)
    same(jnp.dot(x, x), x @ x, 1e-4)


@valid()
def blocked_kernel():
    same(jax.jit(double)(x := numbers(16, 256)), 2 * x)


@valid()
def kernel_under_vmap():
    same(jax.vmap(double)(x := numbers(2, 8, 128)), 2 * x)


@valid()
def kernel_with_a_gradient():
    doubled_with_gradient((8, 128))


@valid()
def kernel_in_a_scan():
    same(jax.lax.scan(lambda x, _: (double(x), None), x := numbers(8, 128), length=3)[0], 8 * x)


@valid()
def kernel_under_checkpoint():
    function = jax.custom_vjp(lambda x: double(x))
    function.defvjp(lambda x: (double(x), None), lambda _, g: (double(g),))
    same(jax.grad(jax.checkpoint(lambda x: (function(x) ** 2).sum()))(x := numbers(8, 128)), 8 * x)


@valid()
def kernel_under_shard_map():
    doubled_on_each_device((8, 128))


@valid("v6e-8")
def kernel_under_shard_map_on_two_vms():
    doubled_on_each_device((8, 128))


@valid("v5p-8")
def bfloat16_matmul():
    matmul()


@valid()
def bfloat16_sigmoid_on_v6e():
    bfloat16_sigmoid_on_v5e()


@valid("tpu7x-8")
def awaited_dma():
    copy_by_dma(wait_first=True)


@valid()
def remote_dma():
    pass_round_the_ring()


@valid("v6e-8")
def remote_dma_on_two_vms():
    pass_round_the_ring()


@valid()
def kernel_that_asks_for_the_chip():
    same(double(x := numbers(8, 256), (8, pltpu.get_tpu_info().num_lanes)), 2 * x)


@valid()
def kernel_over_a_mesh_of_cores():
    def body(x, out):
        pltpu.sync_copy(x, out)

    make = getattr(pltpu, "create_tensorcore_mesh", None) or pltpu.TensorCoreMesh
    cores = make(axis_name="core", num_cores=1)
    same(pl.kernel(body, like(x := numbers(8, 128)), mesh=cores)(x), x)


@valid()
def debug_print_beside_a_kernel():
    @jax.jit
    def traced(x):
        jax.debug.print("sum {}", x.sum())
        return double(x)

    same(traced(x := numbers(8, 128)), 2 * x)


@valid("v6e-8")
def sum_across_vms_after_initialize():
    jax.distributed.initialize()
    assert (jax.process_count(), jax.local_device_count()) == (2, 4)
    same(jax.jit(jnp.sum)(sharded(np.arange(8.0))), 28)


@valid()
def reads_device_coordinates():
    assert len({tuple(device.coords) for device in jax.devices()}) == 4


@valid()
def asserts_that_it_has_a_tpu():
    assert jax.default_backend() == "tpu"


def attention(q, k, v):
    return jax.nn.softmax(q @ jnp.swapaxes(k, -1, -2)) @ v


@valid()
def shipped_flash_attention():
    from jax.experimental.pallas.ops.tpu.flash_attention import flash_attention

    x = numbers(1, 1, 256, 128) / 8
    same(flash_attention(x, x, x), attention(x, x, x), 0.02)


@valid()
def shipped_splash_attention():
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    x = numbers(1, 256, 128) / 8
    kernel = splash.make_splash_mha_single_device(splash.MultiHeadMask([splash.FullMask((256, 256))]))
    same(kernel(x, x, x), attention(x, x, x), 0.02)


@valid()
def shipped_grouped_matmul():
    from jax.experimental.pallas.ops.tpu.megablox import gmm

    a, b = numbers(256, 128), numbers(2, 128, 128)
    same(gmm(a, b, jnp.array([128, 128], jnp.int32)), jnp.concatenate([a[:128] @ b[0], a[128:] @ b[1]]))


@valid()
def shipped_all_gather():
    from jax.experimental.pallas.ops.tpu.all_gather import all_gather

    x = np.asarray(numbers(64, 128))
    same(all_gather(sharded(x), mesh=mesh(), axis_name="x"), x)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        PROGRAMS[name][2]()
