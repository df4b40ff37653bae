import json

import pytest
import structlog
import yaml
from click.testing import CliRunner

from bot.cli.main import main
from tests.jobs.project import Project

RULES = """
version: 1
jobs:
  show: {run: 'cat README; ls; git log --format=%s', secrets: [hub]}
  fail: {run: exit 3}
  after: {run: echo never, needs: fail}
  pack: {matrix: {n: [1, 2]}, run: 'touch ${{ matrix.n }}.whl', artifacts: '*.whl'}
  kernel: {accelerator: v6e-4, rehearse: true, run: python kernel.py}
  twice: {accelerator: v6e-4, rehearse: true, probe: false, run: echo ran}
  then: {needs: twice, run: 'true'}
  speed: {benchmarks: {functions: 'bench.py:f', rounds: 10}}
  tpu: {accelerator: v6e-16, run: 'true', probe: false, image: jax, identity: data}
  away: {workflow: tpu.yml}
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "widgets")


@pytest.fixture
def jobs(project, tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)

    def invoke(verb, *args):
        here = ["--repo", project.path, "--no-sandbox"] if verb == "run" else []
        arguments = ["jobs", verb, "--rules", tmp_path / "rules.yaml", *here, *args]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    logging = structlog.get_config()
    yield invoke
    structlog.configure(**logging)


def test_run_tests_the_folder_as_it_stands_and_leaves_it_alone(jobs, project):
    project.commit({".gitignore": "ignored\n"})
    for name in ("README", "new", "ignored"):
        (project.path / name).write_text("edited\n")
    before = project.git("status", "--short"), project.git("count-objects")
    done = jobs("run", "show")
    assert done.exit_code == 0 and "without its secrets" in done.stderr
    assert done.stdout.startswith("edited\nREADME\nnew\nWork in progress\nChange\nChange\nshow: Passed")
    assert (project.git("status", "--short"), project.git("count-objects")) == before


@pytest.mark.parametrize("clone", [None, "--bare", "--depth=1"])
def test_run_takes_a_plain_folder_or_any_kind_of_clone(jobs, project, tmp_path, clone):
    project.commit({"README": "second\n"})
    if clone:
        project.git("clone", clone, project.path.as_uri(), tmp_path / "copy")
    else:
        (tmp_path / "copy").mkdir()
        (tmp_path / "copy/README").write_text("second\n")
    assert jobs("run", "show", "--repo", tmp_path / "copy").stdout.startswith("second\nREADME\n")


@pytest.mark.parametrize(
    ("name", "status", "conclusion"), [("tpu", 0, "success"), ("fail", 1, "failure"), ("after", 1, "failure")]
)
def test_with_json_only_the_result_is_on_standard_output(jobs, name, status, conclusion):
    done = jobs("run", name, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["conclusion"], result["ran_on"]) == (status, conclusion, "cpu")
    assert ("no TPU was used" in done.stderr) == (name == "tpu") and "never" not in done.stderr


@pytest.mark.parametrize(("name", "made"), [("pack", ["1.whl", "2.whl"]), ("pack (2)", ["2.whl"])])
def test_a_matrix_runs_whole_or_by_check(jobs, tmp_path, name, made):
    assert jobs("run", name, "--artifacts", tmp_path / "out").exit_code == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == made


@pytest.mark.parametrize("verb", ["run", "render"])
def test_mistakes_get_a_message_and_the_right_status(jobs, tmp_path, verb):
    for args, status, message in [
        (["tup"], 2, "did you mean `tpu`"),
        (["tpu", "--rules", tmp_path / "none"], 2, "cannot read the file"),
        (["away"], 1, "outside system"),
    ]:
        done = jobs(verb, *args)
        assert done.exit_code == status and message in done.stderr


def test_render_needs_no_server_file(jobs):
    objects = {each["kind"]: each for each in yaml.safe_load_all(jobs("render", "tpu").stdout)}
    assert (objects["Job"]["spec"]["parallelism"], objects["Service"]["spec"]["clusterIP"]) == (4, "None")
    assert json.loads(jobs("render", "tpu", "--json").stdout) == list(objects.values())


def test_render_holds_the_job_to_a_server_file(jobs, tmp_path):
    pool = "{runner: kubernetes, accelerators: [cpu], image: 'ci:1', namespace: ci, repos: ['acme/*']}"
    (tmp_path / "server.yaml").write_text(f"version: 1\npools: {{cpu: {pool}}}")
    assert "namespace: ci" in jobs("render", "fail", "--server", tmp_path / "server.yaml").stdout
    refused = jobs("render", "fail", "--server", tmp_path / "server.yaml", "--for", "other/widgets")
    assert refused.exit_code == 1 and "no pool for cpu" in refused.stderr


KERNEL = """
import jax.numpy as jnp
from jax.experimental import pallas as pl
def double(x, out):
    out[...] = 2 * x[...]
x, block = jnp.ones((8, 200)), pl.BlockSpec((8, 100), lambda i: (0, i))
pl.pallas_call(double, x, grid=(2,), in_specs=[block], out_specs=block)(x)
"""


def test_run_refuses_a_kernel_that_a_tpu_would(jobs, project):
    (project.path / "kernel.py").write_text(KERNEL)
    done = jobs("run", "kernel", "--json")
    assert (done.exit_code, json.loads(done.stdout)["rehearsal"]["phase"]) == (1, "lowering")
    assert "kernel: Failed in rehearsal: A Pallas kernel does not lower for v6e-4" in done.stderr
    assert "  double at kernel.py:4: ValueError" in done.stderr


def test_a_rehearsal_that_passes_is_the_whole_run_here(jobs):
    done = jobs("run", "then")
    assert (done.exit_code, done.stdout.count("ran\n")) == (0, 1)


def test_run_times_the_folder_against_the_base_that_is_named(jobs, project):
    project.commit({"bench.py": "def f():\n    return 1.0\n"}, onto="main")
    project.commit({"README": "later\n"})
    assert ": new: not on the base" in jobs("run", "speed", "--base", "main").stdout
    refused = jobs("run", "speed", "--base", "nowhere")
    assert refused.exit_code == 1 and "no commit called nowhere" in refused.stderr
