"""The keys that say what a job is: `if`, `timeouts`, mappings in a matrix, services and shards."""

import json
from datetime import timedelta

import pytest
import yaml
from pydantic import ValidationError

from bot.config.rules import job_if
from bot.config.rules.job_checks import cross_check, expand
from bot.config.rules.jobs import JobRule
from bot.model.accelerators import UnknownAccelerator, lookup
from bot.model.runs import RunResult
from bot.model.subjects import BranchTip, PullHead, QueueCandidate

PASSED, FAILED = RunResult("success", outputs={"code": "True"}), RunResult("timed_out")
SKIPPED = RunResult("success", skipped=True)


def job(text):
    return JobRule.model_validate({"run": "true", **yaml.load(text, yaml.BaseLoader)})


def request(rule, subject):
    return rule.run_request("1", "j", subject, commit="", base="", base_commit="", trusted=True, needs=())


@pytest.mark.parametrize(
    ("condition", "a", "b", "runs"),
    [
        (None, PASSED, PASSED, True),
        (None, PASSED, SKIPPED, False),
        ("always()", FAILED, SKIPPED, True),
        ("${{ failure() }}", PASSED, FAILED, True),
        ("failure()", PASSED, RunResult("cancelled"), False),
        ("needs.a.outputs.code == 'true'", PASSED, PASSED, True),
        ("needs.a.outputs.code == 'true'", PASSED, FAILED, False),
        ("needs.a.outputs.docs == 'true'", PASSED, PASSED, False),
        ("needs['a'].outputs.docs != 'a || b'", PASSED, PASSED, True),
        ("needs.a.outputs.docs == 'true' ||\n needs.a.outputs.code == 'true'", PASSED, PASSED, True),
        ("always() && needs.b.result == 'skipped'", PASSED, SKIPPED, True),
        ("failure() && needs.a.result == 'failure' || success()", PASSED, FAILED, False),
    ],
)
def test_if_reads_as_in_actions(condition, a, b, runs):
    assert job_if.holds(condition, {"a": a, "b": b}) is runs


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("{needs: a, if: github.ref == 'main'}", "cannot read `github.ref == 'main'`; write `always"),
        ("{needs: a, if: always() &&}", "ends too soon"),
        ("{needs: a, if: needs.a.result == 'failed'}", "no job's result is `failed`"),
        ("{needs: a, if: needs.a.result == 'failure'}", "begin its `if` with `always"),
        ("{if: always()}", "`if` asks about the jobs in `needs`"),
        ("{test_files: '*.py'}", "divided among `shards`"),
        ("{shards: 65}", "less than or equal to 64"),
        ("{run: '', workflow: a.yml, shards: 2}", "`shards` does nothing for a job that runs elsewhere"),
        ("{checkout: {history: false, tags: true}}", "`tags` point into the history"),
        ("{arch: ppc64le}", "use a `workflow` job"),
        ("{accelerator: windows-2022}", "use a `workflow` job"),
        ("{services: {My_DB: {image: a}}}", "cannot name a container"),
        ("{services: {a: {image: a, accelerator: true}}}", "the job names no `accelerator`"),
        ("{matrix: {tpu: [{a: [1]}]}}", "text, or a mapping of texts"),
        ("{matrix: {tpu: [{a: 1}], exclude: [{tpu: {a: 2}}]}}", "names no value `2`"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        job(keys)


def test_if_and_fail_fast_must_have_something_to_refer_to():
    jobs = {
        "build": job("{fail_fast: true}"),
        "b": job("{needs: build, if: needs.biuld.result == 'success'}"),
    }
    assert [steps[1:] for steps, _ in cross_check(jobs)] == [("build", "fail_fast"), ("b", "if")]


def test_a_matrix_entry_may_be_a_mapping():
    rule = job("""
        accelerator: ${{ matrix.tpu.type }}
        fail_fast: true
        services: {worker: {image: a, ports: [1], args: ["--cores=${{ matrix.tpu.cores }}"]}}
        matrix:
          tpu: [{type: v5e-8, cores: 8}, {name: old, type: v4-8, cores: 4}]
          py: ["3.12", "3.13"]
          exclude: [{tpu: {type: v5e-8}, py: "3.13"}]
          include: [{py: "3.14", tpu: {type: h100-8, cores: 1}}]
    """)
    checks = expand({"t": rule})
    assert {name: (one.accelerator, *one.services["worker"].args) for name, one in checks.items()} == {
        "t (v5e-8, 8, 3.12)": ("v5e-8", "--cores=8"),
        "t (old, 3.12)": ("v4-8", "--cores=4"),
        "t (old, 3.13)": ("v4-8", "--cores=4"),
        "t (h100-8, 1, 3.14)": ("h100-8", "--cores=1"),
    }
    assert {request(one, PullHead(1)).fails_with for one in checks.values()} == {"t"}


def test_a_run_gets_its_triggers_timeout_and_the_queue_shares_the_pull_requests():
    rule = job("{timeout: 1h, timeouts: {pull_request: 10m, schedule: 3h}}")
    subjects = (PullHead(1), QueueCandidate(), BranchTip("landed"), BranchTip("schedule"))
    stored = [request(rule, subject).definition for subject in subjects]
    assert [JobRule.model_validate_json(one).timeout / timedelta(minutes=1) for one in stored] == [
        10,
        10,
        60,
        180,
    ]
    assert stored[0] == stored[1]


def test_a_job_without_these_keys_keeps_its_stored_definition():
    assert json.loads(request(job("{timeout: 1h}"), PullHead(1)).definition) == {
        "run": "true",
        "timeout": "1h",
    }


@pytest.mark.parametrize(
    ("written", "name", "label", "chips"),
    [
        ("H100-8", "h100-8", "nvidia-h100-80gb", 8),
        ("a100-40gb-4", "a100-4", "nvidia-tesla-a100", 4),
        ("a100-80gb-2", "a100-80gb-2", "nvidia-a100-80gb", 2),
        ("nvidia-l4-1", "l4-1", "nvidia-l4", 1),
    ],
)
def test_gpus_are_named_by_kind_and_count(written, name, label, chips):
    found = lookup(written)
    assert (found.name, found.gke_label, found.chips_per_vm, found.devices) == (name, label, chips, chips)


@pytest.mark.parametrize("written", ["h100", "h100-3", "h100-16", "h100-2x4"])
def test_a_count_of_gpus_that_no_vm_has_is_refused(written):
    with pytest.raises(UnknownAccelerator, match="needs a count of 1, 2, 4, 8, as in `h100-1`"):
        lookup(written)
