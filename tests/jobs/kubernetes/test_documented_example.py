"""The files in docs/using/jobs.md and docs/operating/runners.md, taken from the pages themselves."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from bot.config.rules.inheritance import load_rules
from bot.config.rules.job_checks import expand
from bot.config.server.schema import load_server
from tests.jobs.project import Running

pytestmark = pytest.mark.xdist_group("kubernetes")

DOCS = Path(__file__).parents[3] / "docs"
LIBRARY = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    # The library builds its own wheel, so that the test needs no package index.
    "backend.py": """
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "widgets-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("src/widgets.py", "widgets.py")
        about = "Metadata-Version: 2.1\\nName: widgets\\nVersion: 1\\n"
        wheel.writestr("widgets-1.dist-info/METADATA", about)
        wheel.writestr("widgets-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("widgets-1.dist-info/RECORD", "")
    return name
""",
    "src/widgets.py": "import jax\ndef double(x):\n    return jax.pmap(lambda part: part * 2)(x)\n",
    "tests/test_widgets.py": """
import os, jax.numpy as jnp, widgets
def test_every_device_doubles():
    devices = int(os.environ["PULLWRIGHT_DEVICES"])
    assert widgets.double(jnp.ones(devices, jnp.bfloat16)).tolist() == [2] * devices
""",
}


def examples(page, tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    for index, block in enumerate(block for block in blocks if "version: 1" in block):
        (path := tmp_path / f"{Path(page).stem}-{index}.yaml").write_text(block)
        yield path


def test_every_example_is_valid(tmp_path):
    paths = [*examples("using/jobs.md", tmp_path), *examples("operating/runners.md", tmp_path)]
    assert len(paths) > 5
    for path in paths:
        (load_rules if "\njobs:" in path.read_text() else load_server)(path)


@pytest.fixture
def image(tmp_path):
    """Stands in for the image: this Python, with JAX kept on the CPU, as many devices as the slice has."""
    (folder := tmp_path / "image").mkdir()
    env = "JAX_PLATFORMS=cpu TPU_SKIP_MDS_QUERY=1 JAX_NUM_CPU_DEVICES=${PULLWRIGHT_DEVICES:-1}"
    quick = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1"
    for name in ("python", "python3"):
        (folder / name).write_text(f'#!/bin/sh\n{env} {quick} exec {shlex.quote(sys.executable)} "$@"\n')
        (folder / name).chmod(0o755)
    return folder


async def test_the_jax_library_is_built_then_tested_on_a_v6e_and_nightly_on_four_generations(
    bot, kubelet, project, tmp_path, image
):
    *_, rules, server_file = examples("using/jobs.md", tmp_path)
    checks = expand(load_rules(rules).jobs)
    nightly = [name for name, rule in checks.items() if rule.runs_on("schedule")]
    assert [name for name, rule in checks.items() if rule.runs_on("pull_request")] == ["build", "presubmit"]
    assert [checks[name].accelerator for name in nightly] == ["v4-8", "v5e-4", "v5p-8", "v6e-4"]

    project.commit(LIBRARY)
    kubelet.image_path = f"{image}:{kubelet.image_path}"
    for rule in checks.values():
        await kubelet.add_nodes(rule.accelerator, rule.accelerator, chips_per_vm=8)
    runners = await bot.serve(load_server(server_file))
    build = Running(runners, project.work(checks["build"], job="build"))
    assert (await build).conclusion == "success", build.log
    needs = (("build", build.work.request.id),)
    # The probe would rightly refuse this image's CPUs.
    presubmit = checks["presubmit"].model_copy(update={"probe": False})
    running = Running(runners, project.work(presubmit, job="presubmit", needs=needs))
    # The nightly jobs have the same slow scripts, so they only have to get their machines and the wheel.
    assert {(checks[name].setup, checks[name].run) for name in nightly} == {(presubmit.setup, presubmit.run)}
    brief = {"probe": False, "setup": "", "run": "ls $KOKORO_GFILE_DIR/build/dist/*.whl"}
    others = [
        Running(runners, project.work(checks[name].model_copy(update=brief), job=name, needs=needs))
        for name in nightly
    ]
    result = await running
    assert (result.conclusion, result.tests) == ("success", 1), running.log
    assert [(await each).conclusion for each in others] == ["success"] * 4
