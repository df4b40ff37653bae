"""From how a job ended to a result that may be shown in public."""

from collections.abc import Sequence
from dataclasses import replace

from bot.config.sizes import spelled
from bot.jobs.assignment import LOCAL_DISK, LOCAL_MEMORY
from bot.jobs.inputs import MOST_FILES, MOST_REPORT_BYTES, Job
from bot.jobs.outputs import Ending, keep_caches
from bot.jobs.reports import MOST_FAILED_TESTS
from bot.model.runs import Conclusion, RunResult

PROBLEMS = {
    "timeout": "The job ran past its timeout of {timeout}.",
    "setup": "The setup script stopped with status {status}.",
    "checkout": "The commit could not be checked out.",
    "tools": "The job's image or machine needs git and bash.",
    "memory": "The job used more memory than it may have{memory}.",
    "disk": "The job filled its disk{disk}.",
    "processes": "The job started more than {processes} processes and threads.",
    "log": "The job printed more than {log}.",
    "escape": "An artifact or a report leads outside the workspace.",
    "artifact-name": "An artifact's name cannot be stored.",
    "large-artifact": f"The artifacts are over {{artifacts}}, or {MOST_FILES:,} files.",
    "large-report": f"The test reports are over {spelled(MOST_REPORT_BYTES)}, or {MOST_FILES:,} files.",
    "no-artifact": "The job left no file that matches `artifacts`.",
    "no-report": "The job wrote no file that matches `reports`.",
    "broken-report": "A test report is not valid JUnit XML.",
    "lost": "The job ended without reporting a result.",
}


def _reason(job: Job, ending: Ending) -> str:
    rule, pool = job.assignment.rule, job.assignment.pool
    if not ending.problem:
        if ending.status:
            return f"The script exited with status {ending.status}."
        return "The script exited with status 0, but its report has failed tests."
    local, seconds = pool.runner == "local", rule.timeout.total_seconds()
    memory = rule.memory or pool.memory or (LOCAL_MEMORY if local else 0)
    disk = pool.disk or (LOCAL_DISK if local else 0)
    return PROBLEMS.get(ending.problem, PROBLEMS["lost"]).format(
        status=ending.status,
        timeout=f"{seconds:g} s" if seconds % 60 else f"{seconds / 60:g} min",
        memory=f" ({spelled(memory)})" if memory else "",
        disk=f" ({spelled(disk)})" if disk else "",
        processes=pool.processes,
        log=spelled(pool.max_log),
        artifacts=spelled(pool.max_artifacts),
    )


def judge(job: Job, endings: Sequence[Ending]) -> RunResult:
    """The first ending that did not pass gives the reason. All VMs run the same tests, which count once."""
    failed = {test.name: test for ending in reversed(endings) for test in ending.tally.failed_tests}
    result = RunResult(
        "success",
        tests=max(ending.tally.tests for ending in endings),
        failures=max(len(failed), *(ending.tally.failures for ending in endings)),
        failed_tests=tuple(failed.values())[:MOST_FAILED_TESTS],
    )
    if bad := next((ending for ending in endings if not ending.passed), None):
        conclusion: Conclusion = "timed_out" if bad.problem == "timeout" else "failure"
        return replace(result, conclusion=conclusion, reason=_reason(job, bad))
    return result


def conclude(job: Job, result: RunResult, seconds: float | None) -> RunResult:
    """Add where the job ran and the end of its log. `seconds` is None if it never started. It blocks."""
    if result.conclusion == "success":
        keep_caches(job)
    if seconds is not None:
        where = job.assignment.placement
        result = replace(
            result, ran_on=where.runs_on, virtual_devices=where.virtual_devices, sandboxed=where.sandboxed,
            seconds=round(seconds, 1), withheld=job.assignment.withheld,
        )  # fmt: skip
    if job.assignment.rule.logs == "members":
        return replace(result, failed_tests=(), log_is_private=True)
    return replace(result, log_tail=job.folder.log_tail())
