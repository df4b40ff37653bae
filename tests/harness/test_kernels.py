"""Rehearsals with real JAX. Programs share a process where they can, because JAX is slow to start."""

import asyncio
from pathlib import Path

import pytest

from bot.jobs.dispatch import Runners
from tests.jobs.project import server
from tests.support.programs import program

PROGRAMS = (Path(__file__).parents[2] / "benchmarks" / "rehearsal_programs.py").read_text()
EXPECTS_REFUSALS = """
import programs
for name, said in [
    ("block_of_3_rows_under_vmap", "block shape"),
    ("bad_block_hidden_by_interpret_on_cpu", "block shape"),
    ("scratch_larger_than_vmem", "a core has 16 MiB"),
    ("kernel_on_a_sharded_array_without_shard_map", "shard_map"),
]:
    try:
        getattr(programs, name)()
    except Exception as error:
        assert said in str(error), error
    else:
        raise SystemExit(f"{name} was let through")
programs.kernel_under_checkpoint()
programs.write_races_with_a_dma()
"""


@pytest.fixture
def rehearse(project, tmp_path):
    project.commit({"programs.py": PROGRAMS, "refusals.py": EXPECTS_REFUSALS})

    async def run(accelerator, script, setup="", sandbox=False):
        runners = Runners(
            server({"sandbox": sandbox, "accelerators": ["v4", "v6e"]}), tmp_path / "data", None
        )
        work = project.work({"accelerator": accelerator, "rehearse": True, "setup": setup, "run": script})
        return await asyncio.wait_for(runners.rehearse(work, asyncio.Event(), lambda: asyncio.sleep(0)), 120)

    return run


async def test_unmodified_kernels_and_collectives_run_on_a_process_for_each_vm(rehearse, either_jax):
    # Only the bot's own environment is visible in the sandbox.
    sandbox = either_jax == "true" and bool(program("bwrap"))
    names = "kernel_under_shard_map_on_two_vms sum_across_vms_after_initialize kernel_over_a_mesh_of_cores"
    result = await rehearse("v6e-8", f"PYTHONPATH=src python programs.py {names}", either_jax, sandbox)
    assert result.conclusion == "success", result.log_tail
    assert (result.rehearsal.devices, result.rehearsal.processes, result.rehearsal.kernels) == (8, 2, 2)


async def test_tests_may_expect_a_refusal_but_a_race_fails_a_script_that_passes(rehearse, either_jax):
    result = await rehearse("v4-8", "python refusals.py", either_jax)
    assert (result.rehearsal.phase, result.reason) == ("interpreting", "A Pallas kernel has a data race.")


async def test_a_fault_that_only_the_interpreter_sees_is_named(rehearse, either_jax):
    result = await rehearse("v6e-4", "python programs.py block_out_of_bounds", either_jax)
    assert result.rehearsal.phase == "interpreting", result.log_tail
    assert "Out-of-bounds" in result.rehearsal.fault
