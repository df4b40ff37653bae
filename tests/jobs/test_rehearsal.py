"""The rehearsal as a step before the job. Shell scripts are enough here; tests/harness has real JAX."""

import asyncio

import pytest

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.dispatch import Runners, Unrunnable
from bot.model.runs import Placement
from tests.jobs.project import Running, server
from tests.support.waiting import until

REHEARSED = {"accelerator": "v6e-8", "rehearse": True, "probe": False}
SAYS = 'echo "step ${PULLWRIGHT_REHEARSAL:-real} of $JAX_NUM_CPU_DEVICES on $JAX_PLATFORMS"'


def runners_in(tmp_path):
    return Runners(server({"sandbox": False}), tmp_path / "data", None)


async def nothing():
    pass


async def test_each_vm_runs_the_script_in_its_own_copy_of_what_setup_left(launch):
    setup = "echo once >> made; export JAX_PLATFORMS=cpu,; greet() { echo hello $PULLWRIGHT_WORKER; }"
    running = launch(REHEARSED | {"setup": setup, "run": f"greet; echo again >> made; wc -l < made; {SAYS}"})
    result = await running
    assert (result.conclusion, result.rehearsal.passed, result.rehearsal.processes) == ("success", True, 2)
    rehearsal, real = running.log.split("The job itself starts here.\n")
    for worker in (0, 1):
        lines = [line[11:] for line in rehearsal.splitlines() if line.startswith(f"[worker {worker}] ")]
        assert lines == [f"hello {worker}", "2", "step 1 of 4 on cpu"]
    assert real == "hello 0\n2\nstep real of 8 on cpu\n" and running.starts == 1


@pytest.mark.parametrize(
    ("keys", "phase", "status"),
    [({"setup": "exit 3"}, "setup", 3), ({"run": f'{SAYS}; test "$PULLWRIGHT_WORKER" = 0; true'}, "run", 1)],
)
async def test_a_failure_on_any_vm_keeps_the_job_from_starting(launch, keys, phase, status):
    running = launch(REHEARSED | {"run": SAYS} | keys)
    result = await running
    assert (result.conclusion, result.rehearsal.passed, result.rehearsal.phase) == ("failure", False, phase)
    assert f"status {status}" in result.reason and "step real" not in running.log
    assert running.log == result.log_tail


async def test_a_rehearsal_is_not_repeated_even_after_a_restart(project, tmp_path):
    work = project.work(REHEARSED | {"accelerator": "v6e-4", "run": f"{SAYS} >> {tmp_path}/steps"})
    first = runners_in(tmp_path)
    assert await first.rehearsed(work.request.id) is None
    rehearsed = await first.rehearse(work, asyncio.Event(), nothing)
    restarted = runners_in(tmp_path)
    assert await restarted.rehearsed(work.request.id) == rehearsed
    assert (await Running(restarted, work)).rehearsal == rehearsed.rehearsal
    assert (tmp_path / "steps").read_text() == "step 1 of 4 on cpu\nstep real of 4 on cpu\n"


async def test_a_stopped_rehearsal_has_not_passed_and_its_log_was_live(launch):
    running = launch(REHEARSED | {"run": "echo begun; sleep 600"})
    await until(lambda: running.log.count("begun") == 2)
    running.stop.set()
    result = await running
    assert (result.conclusion, result.rehearsal.passed) == ("cancelled", False)
    assert await running.runners.rehearsed(running.work.request.id) is None


async def test_a_large_slice_shares_eight_processes(launch):
    running = launch(REHEARSED | {"accelerator": "v6e-64", "run": SAYS})
    assert (await running).rehearsal.processes == running.log.count("step 1 of 8") == 8


CLUSTER = {"runner": "kubernetes", "image": "ci:1", "repos": ["*"]}
POOLS = {
    "here": {"runner": "local", "accelerators": ["cpu"], "repos": ["*"]},
    "nodes": {**CLUSTER, "accelerators": ["cpu"], "memory": "16Gi"},
    "chips": {**CLUSTER, "accelerators": ["v6e", "v5p"]},
}


def placement(tmp_path, pools, **keys):
    config = ServerConfig.model_validate({"version": 1, "pools": {name: POOLS[name] for name in pools}})
    rule = JobRule.model_validate(REHEARSED | {"run": "true"} | keys)
    return Runners(config, tmp_path, None).rehearsal_placement("acme/widgets", rule)


def test_it_goes_to_a_cpu_pool_and_for_choice_one_that_can_run_the_jobs_image(tmp_path):
    assert placement(tmp_path, POOLS, memory="200Gi") == Placement("nodes", "cpu", 8, rehearsal=True)
    assert placement(tmp_path, ["here", "chips"]).pool == "here"
    assert placement(tmp_path, POOLS, rehearse=False) is None


def test_with_nowhere_to_rehearse_the_job_is_refused(tmp_path):
    with pytest.raises(Unrunnable, match="no `cpu` pool"):
        placement(tmp_path, ["chips"])
    with pytest.raises(Unrunnable, match="at most 512"):
        placement(tmp_path, POOLS, accelerator="v5p-2048")
