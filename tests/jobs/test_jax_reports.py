"""What a job says of its kernels and timings is its own code's word."""

import json

import pytest

from bot.config.rules.jobs import JobRule
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.placement import assign
from bot.jobs.results.jax_reports import read_jax_reports
from tests.jobs.project import server

TIMING = {
    "function": "b.py:f",
    "new": False,
    "base": [1] * 10,
    "base_error": "",
    "head": [2] * 10,
    "head_error": "",
}


@pytest.fixture
def read(project, tmp_path):
    def read_as(fault="", logs="public", **timing):
        rule = JobRule.model_validate({"benchmarks": {"functions": "b.py:f", "rounds": 10}, "logs": logs})
        assignment = assign(server(), "acme/widgets", rule, True)
        job = Job(project.work(rule), assignment, JobFiles(tmp_path), {"hub": "the-hub-token"})
        return read_jax_reports(
            job, json.dumps({"kernels": 0, "fault": fault, "timings": [TIMING | timing]}).encode()
        )

    return read_as


@pytest.mark.parametrize("head", [[0] * 10, [-1] * 10, [float("nan")] * 10, [1e300] * 10, [1] * 501, "fast"])
def test_impossible_timings_are_refused(read, head):
    assert read(head=head) is None


def test_only_the_rules_functions_and_rounds_count(read):
    assert read().benchmarks[0].change == pytest.approx(1)
    assert read(function="b.py:other").benchmarks == ()
    assert read(head=[2] * 9).benchmarks[0].verdict == "broken"


def test_messages_keep_secrets_and_private_logs_to_themselves(read):
    found = read("the-hub-token" * 76 + "the-hub-tok", head=[], head_error="bad the-hub-token")
    assert (set(found.fault), found.benchmarks[0].error) == ({"*"}, "bad ***")
    private = read("a kernel", "members", head=[], head_error="a message")
    assert private.fault == private.benchmarks[0].error == ""
