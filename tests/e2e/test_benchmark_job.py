"""History 5's claim, that a matrix product became faster, measured by a job on the real server."""

import re

BENCH = """
import jax, jax.numpy as jnp
from core.dot import dot

def matmul():
    a, compiled = jnp.ones((256, 256), jnp.float32), jax.jit(dot)
    return lambda: compiled(a, a)
"""
# A CPU gains nothing from bfloat16, so the base spells out the passes that it costs a TPU to avoid it.
SIX_PASSES = """
def dot(a, b):
    return sum((a + part) @ (b - part) for part in range(6))
"""
ONE_PASS = """
def dot(a, b):
    return a @ b
"""
RULES = """
    jobs:
      speed:
        benchmarks: {functions: ["bench/dot.py:matmul"], rounds: 30, max_slowdown: 10%}
    land: {via: merge}
"""


async def test_a_claimed_speed_up_is_measured_and_undoing_it_cannot_land(stage):
    await stage.set_up(RULES, {"bench/dot.py": BENCH, "core/dot.py": SIX_PASSES})

    faster = await stage.open({"core/dot.py": ONE_PASS}, stage.colleague, "Current TPU supports BF16 matmul")
    check = (await stage.checks(faster))["speed"]
    assert check["conclusion"] == "success"
    assert re.match(r"Passed: bench/dot.py:matmul is [\d.]+% faster", check["output"]["title"])
    time, change = r"[\d.]+ [um]s", r"-[\d.]+%"
    row = rf"\| `bench/dot.py:matmul` \| {time} \| {time} \| {change} \| {change} to {change} \| faster \|"
    assert re.search(row, check["output"]["summary"])

    await stage.admin.push(stage.repo, "main", {"core/dot.py": ONE_PASS}, "Use one pass")
    slower = await stage.open({"core/dot.py": SIX_PASSES}, stage.colleague, "Go back to six passes")
    await stage.approve(slower)
    check = (await stage.checks(slower))["speed"]
    assert check["conclusion"] == "failure" and "slower, and the limit is 10%" in check["output"]["title"]
    assert not await stage.merged(slower)
