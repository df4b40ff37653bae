from datetime import UTC, datetime

import pytest

from bot.config.rules.inheritance import load_rules
from bot.config.rules.job_checks import expand
from bot.config.rules.jobs import JobRule, with_needs
from bot.model.problems import InvalidFile


@pytest.fixture
def jobs(tmp_path):
    def load(text):
        (tmp_path / "rules.yaml").write_text(f"version: 1\njobs:\n{text}")
        return load_rules(tmp_path / "rules.yaml").jobs

    return load


MATRIX = """
  build:
    matrix: {python: [3.10, 3.12]}
    run: build
  test:
    matrix:
      accelerator: [Trillium-8, v5litepod-4]
      python: [3.10, 3.12]
      exclude: [{accelerator: v5litepod-4, python: 3.10}]
      include: [{python: 3.12, accelerator: cpu}]
    needs: ["build (${{ matrix.python }})"]
    image: py${{ matrix.python }}
    env: {PYTHON: "${{matrix.python}}"}
    run: echo ${HOME} ${{ matrix.accelerator }}
    memory: 1.5Gi
    timeout: 1h30m
    when: {not: {draft: true}}
  publish: {needs: test, run: publish, triggers: landed}
"""


def test_a_matrix_makes_checks_with_fixed_names(jobs):
    checks = expand(jobs(MATRIX))
    tests = [
        "test (Trillium-8, 3.10)",
        "test (Trillium-8, 3.12)",
        "test (v5litepod-4, 3.12)",
        "test (cpu, 3.12)",
    ]
    assert list(checks) == ["build (3.10)", "build (3.12)", *tests, "publish"]
    first = checks[tests[0]]
    assert (first.accelerator, first.image, first.env) == ("v6e-8", "py3.10", {"PYTHON": "3.10"})
    assert (first.run, first.needs, first.matrix) == ("echo ${HOME} Trillium-8", ("build (3.10)",), None)
    assert checks["publish"].needs == tuple(tests)
    assert with_needs(checks, [tests[1]]) == ["build (3.12)", tests[1]]


def test_a_rule_survives_being_stored_as_a_runs_definition(jobs):
    written = jobs(MATRIX)
    for rule in (*written.values(), *expand(written).values()):
        assert JobRule.model_validate_json(rule.model_dump_json(by_alias=True, exclude_defaults=True)) == rule


@pytest.mark.parametrize(
    ("keys", "triggers"),
    [
        ({}, ["pull_request"]),
        ({"triggers": "landed"}, ["landed"]),
        ({"schedule": "17 3 * * *"}, ["schedule"]),
        ({"schedule": "17 3 * * *", "triggers": ["pull_request"]}, ["pull_request", "schedule"]),
    ],
)
def test_triggers(keys, triggers):
    rule = JobRule.model_validate({"run": "true"} | keys)
    assert [each for each in ("pull_request", "landed", "schedule") if rule.runs_on(each)] == triggers


def test_a_schedule_is_in_utc():
    after = datetime.fromisoformat("2026-03-01T05:17+02:00")
    assert JobRule(run="true", schedule="17 3 * * *").next_scheduled(after) == datetime(
        2026, 3, 2, 3, 17, tzinfo=UTC
    )


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("{run: x, accelerator: v6e-7}", "did you mean `v6e-8`"),
        ("{run: x, matrix: {accelerator: [v6e-7]}}", "did you mean `v6e-8`"),
        ("{run: x, needs: [biuld]}", "unknown job `biuld`; did you mean `build`"),
        ("{run: x, needs: [a]}", "a needs a"),
        ("{run: '${{ matrix.pyton }}', matrix: {python: [3]}}", "did you mean `python`"),
        ("{run: x, matrix: {v: [1, 1]}}", "clashes"),
        ("{run: x, matrix: {v: []}}", "at least one combination"),
        ("{run: x, matrix: {v: [1], exclude: [{v: 2}]}}", "names no value `2`"),
        ("{run: x, matrix: {" + ", ".join(f"k{n}: [1, 2]" for n in range(60)) + "}}", "more than 256"),
        ("{accelerator: cpu}", "needs `run`"),
        ("{run: x, workflow: a.yml}", "needs `run`, or else"),
        ("{workflow: a.yml, secrets: [hub]}", "`secrets` does nothing"),
        ("{endpoint: 'https://ci.invalid'}", "is not a name"),
        ("{run: x, image: 'registry.invalid/mine:1'}", "is not a name"),
        ("{run: x, artifacts: [../../etc/passwd]}", "not inside the workspace"),
        ("{run: x, memory: 8}", "give a unit"),
        ("{run: x, env: {A=B: c}}", "not a variable's name"),
        ("{run: x, schedule: '0 0 31 2 *'}", "bad schedule"),
        ("{run: x, schedule: nightly}", "bad schedule"),
        ("{run: x, triggers: [schedule]}", "needs the key `schedule`"),
    ],
)
def test_a_mistake_is_named_at_its_line(jobs, job, message):
    with pytest.raises(InvalidFile) as raised:
        jobs(f"  build: {{run: x}}\n  a: {job}\n")
    [problem] = raised.value.problems
    assert problem.place.line == 4 and message in problem.message


def test_an_accelerator_that_the_operator_adds_passes_without_the_server_file(jobs):
    assert jobs("  a: {run: x, accelerator: Custom/TPU8t-16}")["a"].accelerator == "custom/tpu8t-16"


def test_a_matrix_rehearses_only_its_accelerators(jobs):
    checks = expand(jobs("  t: {run: x, rehearse: true, matrix: {accelerator: [cpu, v6e-8]}}"))
    assert [rule.rehearse for rule in checks.values()] == [False, True]


def test_benchmarks_need_no_script_and_survive_being_stored(jobs):
    [rule] = jobs("  t: {benchmarks: {functions: 'bench/dot.py:bf16', max_slowdown: 2.5%}}").values()
    assert (rule.is_external, rule.benchmarks.allowed_slowdown) == (False, 0.025)
    assert JobRule.model_validate_json(rule.model_dump_json(by_alias=True, exclude_defaults=True)) == rule


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("run: x, rehearse: true", "does nothing on `cpu`"),
        ("accelerator: v6e-8, rehearse: true, benchmarks: {functions: 'b.py:f'}", "needs `run`"),
        ("workflow: a.yml, probe: true", "`probe` does nothing"),
        ("workflow: a.yml, benchmarks: {functions: 'b.py:f'}", "or one of"),
        ("benchmarks: {functions: []}", "1 to 32"),
        ("benchmarks: {functions: ['b.py:f', 'b.py:f']}", "named once"),
        ("benchmarks: {functions: '../b.py:f'}", "not a file in the repository"),
        ("benchmarks: {functions: bench.dot}", "bench/dot.py:bf16"),
        ("benchmarks: {functions: 'b.py:f', max_slowdown: 0.05}", "such as `5%`"),
        ("benchmarks: {functions: 'b.py:f', rounds: 3}", "10"),
    ],
)
def test_a_jax_key_that_cannot_work_is_an_error(jobs, keys, said):
    with pytest.raises(InvalidFile) as raised:
        jobs(f"  t: {{{keys}}}")
    assert said in str(raised.value)
