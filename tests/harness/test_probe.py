"""The probe on a stand-in. A real pool's fall-back to the CPU is in tests/jobs/kubernetes."""

import sys

import pytest

# A Python without its site-packages, and one that must not be started at all.
NO_JAX = f'python() {{ {sys.executable} -S "$@"; }}'
NO_PYTHON = "python() { exit 9; }"


async def test_a_stand_in_with_the_wrong_number_of_devices_does_not_run_the_tests(launch):
    rule = {"accelerator": "v6e-8", "setup": "export JAX_NUM_CPU_DEVICES=2", "run": "echo tests ran"}
    result = await launch(rule)
    assert (result.conclusion, result.infrastructure) == ("failure", True)
    assert "wrong number of devices" in result.reason
    assert "2 x cpu, where 8" in result.log_tail and "tests ran" not in result.log_tail


async def test_a_jax_that_cannot_start_fails_the_job_even_if_setup_turned_errexit_off(launch, project):
    project.commit({"broken/jax.py": "raise RuntimeError('no driver')"})
    setup = "set +e; export PYTHONPATH=$PWD/broken"
    result = await launch({"accelerator": "v6e-4", "setup": setup, "run": "true"})
    assert result.infrastructure and "could not start JAX" in result.reason and "no driver" in result.log_tail


@pytest.mark.parametrize("keys", [{}, {"accelerator": "v6e-8", "probe": False}])
async def test_a_cpu_job_or_one_that_opts_out_starts_no_python(launch, keys):
    assert (await launch({"setup": NO_PYTHON, "run": "true", **keys})).conclusion == "success"


@pytest.mark.parametrize(
    ("keys", "passes"), [({}, True), ({"probe": True}, False), ({"rehearse": True}, False)]
)
async def test_a_stand_in_may_lack_jax_unless_the_rule_counts_on_it(launch, keys, passes):
    result = await launch({"accelerator": "v6e-4", "setup": NO_JAX, "run": "true", **keys})
    assert (result.conclusion == "success", result.infrastructure) == (passes, False)
    assert passes or "`probe: false`" in result.reason
