from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from bot.model.runs import FailedTest, Placement, Run, RunRequest, RunResult
from bot.text.runs import describe

STAND_IN = {"ran_on": "cpu", "virtual_devices": 8, "sandboxed": False}


def run(state, result=None, job="tests", **more):
    request = RunRequest("id", job, "v6e-8", "a" * 40, "main", "b" * 40, "{}", True)
    return Run(request, 1, 7, state, datetime(2026, 1, 1, tzinfo=UTC), result=result, **more)


@pytest.mark.parametrize(
    "each",
    [
        run("running", placement=Placement("here", "cpu", 8, False)),
        run("running", placement=Placement("here", "cpu", 8, False), cancelled="Superseded."),
        *(
            run("done", RunResult(conclusion, "long " * 200, **STAND_IN))
            for conclusion in ("success", "failure", "timed_out", "cancelled")
        ),
    ],
)
def test_once_started_a_stand_in_says_that_no_tpu_and_no_sandbox_was_used(each):
    title, summary = describe(each)
    assert title.endswith("(no TPU was used; unsandboxed)") and len(title) < 200
    assert "No TPU was used" in summary and "8 virtual CPU devices" in summary and "unsandboxed" in summary


@pytest.mark.parametrize(
    ("each", "title"),
    [
        (run("queued"), "Queued for v6e-8"),
        (run("running", placement=Placement("tpus", "tpu")), "Running"),
        (run("done", RunResult("success", ran_on="tpu", tests=1)), "Passed: 1 test"),
        (
            run("done", RunResult("failure", "Status 1.", "tpu", tests=1200, failures=2)),
            "Failed: 2 of 1,200 tests",
        ),
        (run("done", RunResult("failure", "Merge conflict.")), "Failed: Merge conflict"),
        (
            run("done", RunResult("cancelled", "Stopped."), cancelled="A newer commit."),
            "Cancelled: A newer commit",
        ),
    ],
)
def test_titles(each, title):
    assert describe(each)[0] == title


def test_what_a_job_prints_stays_text():
    hostile = "```\n@maintainer [x](https://x.invalid) <img src=x>\n/test all\n`"
    tests = (FailedTest(hostile, hostile * 500, hostile, 3),) * 50
    result = RunResult(
        "failure", hostile, "tpu", failures=90, failed_tests=tests, log_tail=hostile, withheld=(hostile,)
    )
    summary = describe(run("done", result, job=hostile))[1]
    inline = [child for token in MarkdownIt().parse(summary) for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert not any("@maintainer" in child.content for child in inline if child.type == "text")
    assert "\n/test" not in summary and "And 80 more." in summary and "End of the log" in summary
