"""What `init` carries over from a checkout, and what it says about the rest."""

import os
import subprocess
from textwrap import dedent

import pytest
import yaml

from bot.config.adopt.checkout import draft_for
from bot.config.loader.patterns import matches
from bot.config.rules.inheritance import RuleFiles, build_rules, load_rules
from bot.config.rules.job_checks import expand
from tests.support.pages import ROOT

PLAIN = {"runs-on": "ubuntu-latest", "steps": [{"run": "make"}]}
NIGHTLY = {"schedule": [{"cron": "0 3 * * *"}]}


@pytest.fixture
def adopt(tmp_path):
    def adopt(job=None, on="pull_request", files=None, preset="default", **workflow):
        """Returns the rules, and all the notes as one text."""
        if files is None:
            workflow = {"on": on, "jobs": {"t": PLAIN | (job or {})}} | workflow
            files = {".github/workflows/ci.yml": yaml.safe_dump(workflow, sort_keys=False)}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(content))
        draft = draft_for(tmp_path, preset)
        notes = [f"{note.place} {note.outcome}: {note.message} {note.details}" for note in draft.notes]
        return build_rules(RuleFiles("", draft.text(notes).encode())), "\n".join(notes)

    return adopt


def run(script, **step):
    return {"steps": [{"run": script, **step}]}


@pytest.mark.parametrize(
    ("label", "machine"),
    [
        ("linux-x86-ct5lp-224-8tpu", "v5e-8 amd64"),
        ("linux-x86-ct4p-240-4tpu", "v4-8 amd64"),
        ("linux-x86-tpu7x-224-4tpu", "tpu7x-8 amd64"),
        (["self-hosted", "tpu", "v6e-4"], "v6e-4 amd64"),
        ("linux-x86-a2-48-a100-4gpu", "a100-4 amd64"),
        ("linux-arm64-c4a-16", "cpu arm64"),
        ("ubuntu-24.04-arm", "cpu arm64"),
    ],
)
def test_a_runners_label_gives_the_machine(adopt, label, machine):
    rules, notes = adopt({"runs-on": label})
    assert f"{rules.jobs['t'].accelerator} {rules.jobs['t'].arch}" == machine
    assert ("`rehearse: true`" in notes) == ("tpu" in label)


@pytest.mark.parametrize(
    ("job", "why"),
    [
        ({"runs-on": "windows-latest"}, "`windows-latest`"),
        ({"runs-on": ["self-hosted", "tpu"]}, "no pool is known"),
        ({"runs-on": ["self-hosted", "v4-8", "big-disk"]}, "no pool is known"),
        ({"steps": [{"uses": "actions/setup-python@v5"}]}, "`actions/setup-python`"),
        ({"steps": [{"uses": "actions/checkout@v4", "with": {"ref": "x"}}]}, "`ref`"),
        (run("upload ${{ secrets.PYPI }}"), "`secrets.PYPI`"),
        (run("echo a=b >> $GITHUB_ENV"), "`GITHUB_ENV`"),
        (run("echo '${{ github.sha }}'"), "may not expand"),
        (run("cat <<'E'\n${{ github.sha }}\nE"), "may not expand"),
        (run("x", shell="python"), "not a plain bash script"),
        (run("x", **{"if": "failure()"}), "`if`"),
        ({"if": "github.ref == 'x'"}, "`if`"),
        ({"services": {"db": {"image": "postgres"}}}, "`services`"),
        ({"permissions": {"id-token": "write"}}, "can write"),
        ({"needs": [""]}, "it needs"),
        ({"timeout-minutes": "soon"}, "timeout"),
        ({"steps": "make"}, "pairs"),
    ],
)
def test_a_job_that_does_not_map_is_an_outside_check_with_its_reason(adopt, job, why):
    rules, notes = adopt(job)
    assert (rules.jobs, [(one.name, one.app) for one in rules.land.checks]) == ({}, [("t", "github-actions")])
    assert "outside check: `t` stays in Actions" in notes and why in notes


@pytest.mark.parametrize(
    ("job", "on", "checks"),
    [
        ({"name": "Unit", "strategy": {"matrix": {"a": [1]}}}, "pull_request", ["Unit (*)"]),
        ({"name": "Py ${{ matrix.a }}", "strategy": {"matrix": {"a": [1]}}}, ["pull_request"], ["Py *"]),
        ({"uses": "./.github/workflows/x.yml"}, "pull_request", ["t / *"]),
        ({"uses": "./.github/workflows/x.yml", "if": "false"}, "pull_request", ["t*"]),
        ({"continue-on-error": "${{ matrix.new }}"}, "pull_request", ["t"]),
        ({"continue-on-error": True}, "pull_request", []),
        ({"name": "${{ matrix.a }}"}, "pull_request", []),
        ({}, {"pull_request": {"types": ["closed"]}}, []),
        ({}, "pull_request_target", []),
    ],
)
def test_landing_waits_only_for_checks_that_will_be_reported(adopt, job, on, checks):
    rules, notes = adopt(job | {"runs-on": "macos-14"}, on)
    assert [one.name for one in rules.land.checks] == checks
    assert ("landing does not wait" in notes) == (not checks)


def test_a_filtered_workflows_check_is_awaited_only_where_it_runs_and_the_presets_gate_stays(adopt):
    on = {"pull_request": {"branches": ["main", "r/*"], "paths": ["docs/**"]}}
    rules, _ = adopt({"runs-on": "macos-14"}, on, preset="prow")
    preset, ours = rules.land.when.all
    elsewhere, passed = ours.any
    assert (preset.not_.labels, rules.land.checks) == (("do-not-merge/*",), ())
    assert (elsewhere.not_.base, elsewhere.not_.paths, passed.checks) == (("main",), ("/docs/**",), ("t",))


@pytest.mark.parametrize(
    ("filters", "started_by"),
    [
        ({"paths": ["*.py"]}, ["a.py"]),
        ({"paths": ["**.py", "!src/gen/**"]}, ["a.py", "src/b.py"]),
        ({"paths": ["src/*"]}, ["src/b.py"]),
        ({"paths-ignore": ["src/**.py"]}, ["a.py", "lib/src/d.md"]),
    ],
)
def test_paths_match_the_files_that_they_match_in_actions(adopt, filters, started_by):
    when = adopt(on={"pull_request": filters})[0].jobs["t"].when
    paths = ["a.py", "src/b.py", "src/gen/c.py", "lib/src/d.md"]
    assert [p for p in paths if matches(when.paths, p) and not matches(when.exclude_paths, p)] == started_by


def test_a_schedule_does_not_spread_to_the_branches_of_a_push(adopt):
    on = {
        "push": {"branches": ["main", "release/**"], "tags": ["v*"]},
        "schedule": [{"cron": "0 3 * * *"}],
        "workflow_dispatch": {"inputs": {"size": {"type": "choice", "options": ["s", "l"]}}},
    }
    pushed, scheduled = adopt(on=on)[0].jobs.values()
    assert (pushed.triggers, pushed.branches) == (("landed", "tag", "manual"), ("main", "release/*"))
    assert (pushed.schedule, scheduled.schedule, scheduled.branches) == (None, "0 3 * * *", ())
    assert scheduled.input_values == {"size": "s"}


def test_a_second_schedule_runs_each_need_once(adopt):
    on = {"schedule": [{"cron": "0 3 * * *"}, {"cron": "0 9 * * *"}]}
    rules, _ = adopt(on=on, jobs={"build": PLAIN, "test": PLAIN | {"needs": "build"}})
    assert [(job.schedule, job.needs) for name, job in rules.jobs.items() if name.startswith("test")] == [
        ("0 3 * * *", ("build",)),
        ("0 9 * * *", ("build-schedule-1",)),
    ]


def test_a_matrix_has_the_combinations_and_machines_that_it_has_in_actions(adopt):
    matrix = {
        "py": ["3.10", "3.12"],
        "on": ["linux-x86-ct6e-180-4tpu", "ubuntu-latest"],
        "exclude": [{"py": "3.10", "on": "ubuntu-latest"}],
        "include": [{"more": "a"}, {"py": "3.12", "more": "b"}, {"py": "3.9", "on": "v4-8", "more": "c"}],
    }
    job = {"runs-on": "${{ matrix.on }}", "strategy": {"matrix": matrix}}
    rules, _ = adopt(job | {"env": {"A": "${{ matrix.py }}${{ matrix.more }}"}})
    assert [(rule.accelerator, rule.env["A"]) for rule in expand(rules.jobs).values()] == [
        ("v6e-4", "3.10a"), ("v6e-4", "3.12b"), ("cpu", "3.12b"), ("v4-8", "3.9c"),
    ]  # fmt: skip
    assert rules.jobs["t"].fail_fast


def test_a_mapping_in_a_matrix_gives_its_first_value_to_the_checks_name(adopt):
    tpus = [{"kind": "old", "runner": "linux-x86-ct4p-240-4tpu"}, {"kind": "new", "runner": "v6e-8"}]
    rules, _ = adopt({"runs-on": "${{ matrix.tpu.runner }}", "strategy": {"matrix": {"tpu": tpus}}})
    assert list(expand(rules.jobs)) == ["t (old, v4-8)", "t (new, v6e-8)"]


def test_each_step_keeps_its_own_shell_folder_and_variables(adopt, tmp_path):
    steps = [
        {"uses": "actions/checkout@v4"},
        {
            "run": 'false | true; echo "${PWD##*/} $A"; exit 0',
            "working-directory": ".github",
            "env": {"A": "$x"},
        },
        {
            "name": "Two\nlines",
            "run": "cat <<E\n${A:-none} $B ${PWD##*/}\nE\n",
            "env": {"B": "${{ matrix.m }}"},
        },
        {"run": '# It\'s a comment\necho "${{ inputs.who }}" $TOP'},
        {"run": "false | true\necho not reached", "shell": "bash"},
        {"run": "echo not reached"},
    ]
    job = {"steps": steps, "strategy": {"matrix": {"m": ["it's"]}}}
    on = {"workflow_dispatch": {"inputs": {"who": {}}}}
    [rule] = expand(adopt(job, on, env={"TOP": "<${{ inputs.who }}>"})[0].jobs).values()
    env = {"PATH": os.environ["PATH"], "INPUT_WHO": "$(me)", **rule.env}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", rule.run], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [".github $x", f"none it's {tmp_path.name}", "$(me) <$(me)>"]
    assert (done.returncode, rule.checkout.history) == (1, False)


def test_needs_are_kept_whole_and_a_broken_workflow_stops_no_other(adopt):
    plain = "runs-on: ubuntu-latest, steps: [{run: make}]"
    first = f"""
        on: pull_request
        jobs:
          test: {{needs: build, {plain}}}
          build: {{{plain}}}
          mac: {{needs: build, runs-on: macos-14, steps: []}}
          last: {{needs: mac, {plain}}}
    """
    files = {"a.yml": first, "b.yaml": f"on: push\njobs: {{build: {{{plain}}}}}", "c.yml": "\n\non: [push"}
    rules, notes = adopt(files={f".github/workflows/{name}": text for name, text in files.items()})
    needs = {name: job.needs for name, job in rules.jobs.items()}
    assert needs == {"a-build": (), "test": ("a-build",), "b-build": ()}
    for said in ("keep it in the workflow too", "it needs `mac`, which stays", "c.yml:3 left"):
        assert said in notes


def stale_action(**options):
    return {"steps": [{"uses": "actions/stale@v9", "with": options}]}


def test_stale_settings_replace_the_presets(adopt):
    options = {"days-before-pr-stale": 20, "days-before-close": -1, "days-before-issue-stale": 5}
    stale = adopt(stale_action(**options), NIGHTLY, preset="tensorflow")[0].stale
    assert (stale.after.days, stale.close_after, stale.label, stale.when.labels) == (20, None, "Stale", None)


@pytest.mark.parametrize("options", [{"exempt-all-milestones": True}, {"debug-only": True}])
def test_stale_settings_that_would_close_other_pull_requests_are_left(adopt, options):
    rules, notes = adopt(stale_action(**options), NIGHTLY)
    assert rules.stale.after is None and f"`{min(options)}`" in notes


def test_a_stale_action_that_no_schedule_starts_closes_nothing(adopt):
    rules, notes = adopt(stale_action(), "workflow_dispatch")
    assert rules.stale.after is None and "no schedule starts it" in notes


def test_probots_file_codeowners_and_files_to_translate_by_hand(adopt):
    files = {
        ".github/stale.yml": "daysUntilStale: 9\nexemptLabels: [keep]\npulls: {daysUntilClose: 3}",
        "CODEOWNERS": "# Owners\n* @acme/core\n/docs nobody\n",
        ".mergify.yml": "",
    }
    rules, notes = adopt(files=files)
    stale = rules.stale
    assert (stale.after.days, stale.close_after.days, stale.when.not_.labels) == (9, 3, ("keep",))
    assert rules.review.code_owners and "skip line 3" in notes and ".mergify.yml:1 left" in notes


def test_the_commented_examples_are_valid_and_show_two_steps(tmp_path):
    examples = draft_for(tmp_path, "default").text([]).partition("# cla:")[2].replace("\n# ", "\n")
    rules = build_rules(RuleFiles("", f"version: 1\ncla:{examples}".encode()))
    job = rules.jobs["tpu-tests"]
    assert (job.rehearse, job.triggers, rules.land.check) == (True, ("queue",), "all-gates")


@pytest.mark.parametrize("name", ["jax.yaml", "maxtext.yaml"])
def test_the_example_pipelines_are_valid(name):
    assert load_rules(ROOT / "docs/examples" / name).jobs["publish"].runs_on("tag")
