"""Turns how a job ended into a result that may be shown in public."""

from collections.abc import Sequence
from dataclasses import replace

from bot.config.loader.sizes import spelled
from bot.jobs.inputs.jax_plan import processes
from bot.jobs.inputs.job import MAX_FILES, MAX_REPORT_BYTES, Job
from bot.jobs.results.job_outputs import MAX_OUTPUT_BYTES
from bot.jobs.results.junit import MAX_FAILED_TESTS
from bot.jobs.results.outputs import WorkerEnding
from bot.jobs.results.quarantine import set_aside, stopped_early
from bot.model.runs import Benchmark, Conclusion, FailedTest, Phase, Rehearsal, RunResult
from bot.text.flakes import NOT_EXPLAINED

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
    "large-artifact": f"The artifacts are over {{artifacts}}, or {MAX_FILES:,} files.",
    "large-report": f"The test reports are over {spelled(MAX_REPORT_BYTES)}, or {MAX_FILES:,} files.",
    "no-artifact": "The job left no file that matches `artifacts`.",
    "no-report": "The job wrote no file that matches `reports`.",
    "broken-report": "A test report cannot be read, or is not valid JUnit XML.",
    "service": "A service did not open its ports in time.",
    "outputs": f"$PULLWRIGHT_OUTPUT takes only KEY=VALUE lines, up to {MAX_OUTPUT_BYTES:,} bytes in all.",
    "lost": "The job ended without reporting a result.",
    "no-jax": "The job's Python has no JAX. Install it in `setup`, or set `probe: false` if it uses none.",
    "probe": "The probe could not start JAX on {accelerator}.",
    "probe-platform": "The probe found that JAX is not using {accelerator}.",
    "probe-devices": "The probe found the wrong number of devices for {accelerator}.",
    "probe-answer": "The probe got a wrong answer from {accelerator}.",
    "lowering": "A Pallas kernel does not lower for {accelerator}.",
    "interpreting": "A Pallas kernel failed in the interpreter.",
    "race": "A Pallas kernel has a data race.",
    "benchmarks": "The benchmarks stopped with status {status}.",
}
# The status with which a script tells `git bisect run` to skip a commit.
_CANNOT_BE_TESTED = 125
_INFRASTRUCTURE = ("probe", "probe-platform", "probe-devices", "probe-answer")
_PHASES: dict[str, Phase] = {
    "checkout": "setup", "tools": "setup", "setup": "setup", "no-jax": "setup", "service": "setup",
    "lowering": "lowering", "interpreting": "interpreting", "race": "interpreting",
}  # fmt: skip


def _reason(job: Job, ending: WorkerEnding) -> str:
    rule, pool = job.assignment.rule, job.assignment.pool
    if not ending.problem:
        if ending.status:
            return f"The script exited with status {ending.status}."
        return "The script exited with status 0, but its report has failed tests."
    seconds = rule.timeout.total_seconds()
    memory, disk = rule.memory or job.assignment.memory, job.assignment.disk
    return PROBLEMS.get(ending.problem, PROBLEMS["lost"]).format(
        status=ending.status,
        accelerator=job.assignment.asked_for.name,
        timeout=f"{seconds:g} s" if seconds % 60 else f"{seconds / 60:g} min",
        memory=f" ({spelled(memory)})" if memory else "",
        disk=f" ({spelled(disk)})" if disk else "",
        processes=pool.processes,
        log=spelled(pool.max_log),
        artifacts=spelled(pool.max_artifacts),
    )


def _against_benchmarks(job: Job, timed: Sequence[Benchmark]) -> str:
    """Why the benchmarks fail the job, if they do."""
    if not (rule := job.assignment.rule.benchmarks):
        return ""
    if len(timed) < len(rule.functions):
        return "The job ended without timing every benchmark."
    if broken := next((each for each in timed if each.verdict == "broken"), None):
        return f"The benchmark {broken.function} does not run."
    uncompared = next((each for each in timed if each.verdict == "broken_on_base"), None)
    if uncompared and rule.max_slowdown:
        return f"The benchmark {uncompared.function} does not run on the base, so no limit can be checked."
    if slow := next((each for each in timed if each.regressed), None):
        return f"{slow.function} is {slow.change:.1%} slower, and the limit is {rule.max_slowdown}."
    return ""


def _rehearsal(job: Job, ending: WorkerEnding) -> Rehearsal | None:
    if not (slice_ := job.assignment.rehearsing):
        return None
    phase = None if ending.passed else _PHASES.get(ending.problem, "run")
    fault = ending.findings.fault if phase in ("lowering", "interpreting") else ""
    return Rehearsal(
        ending.passed, slice_.devices, processes(job.assignment), 0, ending.findings.kernels, phase, fault
    )


def judge(job: Job, endings: Sequence[WorkerEnding]) -> RunResult:
    """Combine the VMs' endings into one result.

    The first ending that did not pass gives the reason. All VMs run the same tests, which count once.
    """
    judged = [set_aside(ending, job.work.quarantine) for ending in endings]
    is_cut_short = any(own for _, own in judged) and stopped_early(job.folder.log_tail(100_000, 2000))
    if is_cut_short:
        judged = [(ending, []) for ending in endings]
    endings, aside = [left for left, _ in judged], {test.name: test for _, own in judged for test in own}
    failed = {test.name: test for ending in reversed(endings) for test in ending.tally.failed_tests}
    # When the probe fails on one VM, the others may fail for the lack of it.
    unsound = [ending for ending in endings if ending.problem in _INFRASTRUCTURE]
    bad = next((ending for ending in (*unsound, *endings) if not ending.passed), None)
    result = RunResult(
        "success",
        tests=max(ending.tally.tests for ending in endings),
        failures=max(len(failed), *(ending.tally.failures for ending in endings)),
        failed_tests=tuple(failed.values())[:MAX_FAILED_TESTS],
        quarantined=tuple(aside.values()),
        failed_despite_quarantine=not job.work.quarantine.isdisjoint(failed),
        infrastructure=bool(unsound),
        rehearsal=_rehearsal(job, bad or endings[0]),
        benchmarks=endings[0].findings.benchmarks,
        outputs={key: value for ending in endings for key, value in ending.outputs.items()},
    )
    if bad:
        conclusion: Conclusion = "timed_out" if bad.problem == "timeout" else "failure"
        is_unbuilt = bad.problem in ("checkout", "setup") or bad.status == _CANNOT_BE_TESTED
        reason = _reason(job, bad) + f" {NOT_EXPLAINED}" * bool(
            is_cut_short or (aside and not (bad.problem or result.failures))
        )
        return replace(result, conclusion=conclusion, reason=reason, is_unbuilt=is_unbuilt)
    if reason := _against_benchmarks(job, result.benchmarks):
        return replace(result, conclusion="failure", reason=reason)
    return result


def conclude(job: Job, result: RunResult, seconds: float | None) -> RunResult:
    """Add where the job ran and the end of its log. `seconds` is None if it never started. It blocks."""
    if seconds is not None:
        where = job.assignment.placement
        result = replace(
            result, ran_on=where.runs_on, virtual_devices=where.virtual_devices, sandboxed=where.sandboxed,
            seconds=round(seconds, 1), withheld=job.assignment.withheld,
        )  # fmt: skip
    if job.assignment.rule.logs == "members":
        result = replace(result, quarantined=tuple(FailedTest(test.name, "") for test in result.quarantined))
        return replace(result, failed_tests=(), members_failed_tests=result.failed_tests, log_is_private=True)
    return replace(result, log_tail=job.folder.log_tail())
