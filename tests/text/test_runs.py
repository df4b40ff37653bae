from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from bot.model.runs import Benchmark, FailedTest, Placement, Rehearsal, Run, RunRequest, RunResult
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


def test_a_failed_rehearsal_names_its_phase_and_says_that_no_chips_were_used():
    rehearsal = Rehearsal(False, 8, 2, phase="lowering", fault="block (8, 100)")
    result = RunResult("failure", "It does not lower.", tests=3, failures=1, rehearsal=rehearsal, **STAND_IN)
    title, summary = describe(run("done", result))
    assert title.startswith("Failed in rehearsal: It does not lower (no TPU was used")
    assert "**No chips were used.** The rehearsal failed while lowering" in summary and "(8, 100)" in summary


def test_a_failure_on_the_chips_is_not_blamed_on_the_rehearsal():
    result = RunResult("failure", "It broke.", "tpu", rehearsal=Rehearsal(True, 8, 2, 12, kernels=3))
    title, summary = describe(run("done", result))
    assert title == "Failed: It broke" and "No chips" not in summary
    assert "passed in 12 s on 8 virtual CPU devices in 2 processes, with 3 Pallas kernels" in summary
    rehearsing = run("running", placement=Placement("cpu", "cpu", 8, rehearsal=True))
    assert describe(rehearsing)[0].startswith("Rehearsing")


def test_benchmarks_show_both_times_the_change_and_its_interval():
    benchmarks = (
        Benchmark("b.py:dot", "faster", 7943e-6, 7643e-6, -0.038, -0.055, -0.02, 80),
        Benchmark("b.py:added", "new", None, 0.25, rounds=80),
        Benchmark("b.py:old", "broken_on_base", None, 12.0, rounds=80, error="@everyone <b>"),
    )
    title, summary = describe(run("done", RunResult("success", ran_on="tpu", benchmarks=benchmarks)))
    assert title == "Passed: 1 benchmark faster, 1 benchmark new, 1 benchmark broken on the base"
    assert "| `b.py:dot` | 7943 us | 7643 us | -3.8% | -5.5% to -2.0% | faster |" in summary
    assert "| - | 250.0 ms | - | - | new: not on the base |" in summary and "`@everyone <b>`" in summary
