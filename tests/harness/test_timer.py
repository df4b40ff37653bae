"""Benchmarks with real JAX, on a base and a head that share their modules' names."""

import pytest

BENCH = """
import time, jax, jax.numpy as jnp
import library

# A clock that only the benchmarks and its own readings move, so that a busy machine changes no verdict.
def spend(seconds):
    time.spent = getattr(time, "spent", 0) + seconds
    return time.spent

time.perf_counter = lambda: spend(0.0001)

def slowed():
    x = jnp.ones(8)
    return lambda: (spend(library.SECONDS), x)[1]

def late_import():
    from library import extra
    assert extra.PRECISION == jax.config.jax_default_matmul_precision, "the other side's settings"
    return jnp.ones(8)

def mended():
    assert library.SECONDS > 0.002, "it was broken"
    return jnp.ones(8)

def returns_nothing():
    jnp.ones(8)

def unfinished():
    class Later:
        dtype = float
        def block_until_ready(self):
            spend(0.004)
    return Later()
"""


def library(seconds, precision):
    setting = f"jax.config.update('jax_default_matmul_precision', {precision!r})" if precision else ""
    return {
        "lib/library/__init__.py": f"import jax\nSECONDS = {seconds}\n{setting}\n",
        "lib/library/extra.py": f"PRECISION = {precision!r}\n",
    }


async def test_each_side_is_timed_with_its_own_code_and_settings(launch, project, either_jax):
    project.base = project.commit({"bench/it.py": BENCH, **library(0.001, None)})
    project.commit({"bench/it.py": BENCH + "added = slowed\n", **library(0.008, "bfloat16")})
    names = ["slowed", "late_import", "mended", "added", "returns_nothing", "unfinished", "misspelt"]
    benchmarks = {"functions": [f"bench/it.py:{name}" for name in names], "rounds": 12, "max_slowdown": "20%"}
    setup = f"{either_jax}; export PYTHONPATH=$PWD/lib"
    running = launch({"accelerator": "v6e-4", "setup": setup, "run": "exit 0", "benchmarks": benchmarks})
    result = await running
    slowed, late_import, mended, added, returns_nothing, unfinished, misspelt = result.benchmarks
    assert "4 x cpu, and a sharded bfloat16 product came out right" in running.log
    assert (slowed.verdict, slowed.regressed, slowed.rounds) == ("slower", True, 12)
    times = [slowed.base_seconds, slowed.head_seconds, unfinished.head_seconds]
    assert times == pytest.approx([0.0011, 0.0081, 0.0041])
    assert late_import.change is not None, late_import.error
    assert (mended.verdict, mended.error) == ("broken_on_base", "AssertionError: it was broken")
    assert (added.verdict, added.base_seconds) == ("new", None) and added.head_seconds
    assert (returns_nothing.verdict, misspelt.verdict) == ("broken", "broken")
    assert "returns no array" in returns_nothing.error and "no function misspelt" in misspelt.error
    assert result.reason == "The benchmark bench/it.py:returns_nothing does not run."


AS_PIP_WOULD = """
mkdir -p ~/site/thing-1.dist-info; cp lib/thing.py ~/site; export PYTHONPATH=~/site
cd ~/site/thing-1.dist-info; echo thing.py,, > RECORD
echo "{\\"url\\": \\"file://$OLDPWD\\"}" > direct_url.json
"""


@pytest.mark.parametrize("setup", ["export LIB=$PWD/lib", AS_PIP_WOULD], ids=["on the path", "installed"])
async def test_a_base_that_would_run_the_heads_code_is_not_compared(launch, project, setup):
    bench = "import os, sys\nsys.path.append(os.getenv('LIB', ''))\nimport thing\ndef f():\n    return 1.0\n"
    project.base = project.commit({"bench.py": bench, "lib/thing.py": ""})
    project.commit({"lib/thing.py": "# changed\n"})
    rule = {"setup": setup, "benchmarks": {"functions": "bench.py:f", "rounds": 10, "max_slowdown": "5%"}}
    result = await launch(rule)
    [timed] = result.benchmarks
    assert (result.conclusion, "no limit can be checked" in result.reason) == ("failure", True)
    assert timed.verdict == "broken_on_base" and "imported from the head" in timed.error


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"setup": "set +e", "run": "exit 4"}, "The script exited with status 4."),
        ({"setup": "python() { return 3; }"}, "The benchmarks stopped with status 3."),
        ({"setup": "python() { true; }"}, "The job ended without timing every benchmark."),
    ],
)
async def test_a_job_whose_benchmarks_did_not_run_does_not_pass(launch, keys, reason):
    result = await launch({"benchmarks": {"functions": "bench.py:f"}, **keys})
    assert (result.conclusion, result.reason) == ("failure", reason)
