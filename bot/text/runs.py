"""The wording of a job's check."""

from collections import Counter
from collections.abc import Sequence
from typing import assert_never
from urllib.parse import quote

from bot.model.accelerators import CUSTOM, is_gpu
from bot.model.runs import CONFIDENCE, Benchmark, Rehearsal, Run, RunRequest, RunResult
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Subject, Suspect
from bot.text import culprits, flakes, scheduling
from bot.text.escape import block, code, fit, one_line
from bot.text.phrases import count

BY_OPERATOR = "The operator cancelled it"
_SHOWN_FAILURES = 10
_VERDICTS = {"success": "Passed", "failure": "Failed", "timed_out": "Timed out", "cancelled": "Cancelled"}
_PHASES = {
    "setup": "during setup",
    "lowering": "while lowering a Pallas kernel for the TPU",
    "interpreting": "while interpreting a Pallas kernel",
    "run": "while running the script",
}
_TIMED = {
    "faster": "faster",
    "slower": "slower",
    "unchanged": "no clear change",
    "new": "new: not on the base",
    "broken_on_base": "broken on the base",
    "broken": "broken",
}


STOPPED_EARLY = "Stopped early by `fail_fast`"


def stopped_early(culprit: str) -> str:
    return f"{STOPPED_EARLY}: {culprit} failed."


def about_parts(parts: Sequence[Run]) -> str:
    """The log of a job with shards or retries: a line for each part."""
    lines = (f"{run.title}, run {run.request.id}: {describe(run)[0]}" for run in parts)
    return "\n".join(["Each of these runs has a log of its own.", *lines])


def _span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _caveats(run: Run) -> list[tuple[str, str]]:
    """What a reader must not miss, as words for the title and a sentence for the summary."""
    where = run.result if run.result and run.result.ran_on else run.placement
    if where is None or run.state == "queued" or (run.result and not run.result.ran_on):
        return []
    asked, caveats = run.request.accelerator, []
    if where.virtual_devices:
        chip = "GPU" if is_gpu(asked) else "TPU or GPU" if asked.startswith(CUSTOM) else "TPU"
        devices = count(where.virtual_devices, "virtual CPU device")
        caveats.append(
            (f"no {chip} was used", f"**No {chip} was used.** {devices} stood in for {code(asked)}.")
        )
    if not where.sandboxed:
        caveats.append(("unsandboxed", "**Run unsandboxed**, as the operator chose for this pool."))
    return caveats


def benchmark_time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = (
        ("us", seconds * 1e6) if seconds < 0.01 else ("ms", seconds * 1e3) if seconds < 10 else ("s", seconds)
    )
    return f"{size:.{0 if size >= 1000 else 1 if size >= 100 else 2}f} {unit}"


def figures(timed: Benchmark) -> tuple[str, str, str, str, str]:
    """The base's time, the head's, the change, its interval and the verdict."""
    change, interval = "-", "-"
    if timed.change is not None:
        change, interval = f"{timed.change:+.1%}", f"{timed.low:+.1%} to {timed.high:+.1%}"
    verdict = "slower than allowed" if timed.regressed else _TIMED[timed.verdict]
    return benchmark_time(timed.base_seconds), benchmark_time(timed.head_seconds), change, interval, verdict


def spell_benchmark(timed: Benchmark) -> str:
    """One line of plain text."""
    base, head, change, interval, verdict = figures(timed)
    if timed.change is not None:
        return (
            f"{timed.function}: {base} -> {head}, {change} ({CONFIDENCE:.0%} interval {interval}): {verdict}"
        )
    parts = (timed.function, head if timed.head_seconds else "", verdict, one_line(timed.error))
    return ": ".join(filter(None, parts))


def _benchmarks(result: RunResult) -> list[str]:
    if not result.benchmarks:
        return []
    rows = [
        f"| Function | Base | Head | Change | {CONFIDENCE:.0%} interval | Verdict |",
        "|---|--:|--:|--:|--:|---|",
    ]
    rows += [f"| {code(timed.function)} | {' | '.join(figures(timed))} |" for timed in result.benchmarks]
    parts = ["### Benchmarks", "\n".join(rows)]
    if rounds := max(timed.rounds for timed in result.benchmarks):
        where = (result.ran_on or "machine").upper()
        parts.append(
            f"Each time is the median of {rounds} interleaved rounds on the {where}, after compilation."
        )
    return parts + [
        f"{code(timed.function)}: {code(timed.error, 600)}" for timed in result.benchmarks if timed.error
    ]


def _benchmark_tally(timed: tuple[Benchmark, ...]) -> str:
    if len(timed) == 1 and timed[0].verdict in ("faster", "slower"):
        return f"{timed[0].function} is {abs(timed[0].change or 0):.1%} {timed[0].verdict}"
    counts = Counter(each.verdict.replace("_on_", " on the ") for each in timed)
    return ", ".join(f"{count(number, 'benchmark')} {verdict}" for verdict, number in counts.items())


def about_rehearsal(rehearsal: Rehearsal | None) -> list[str]:
    if rehearsal is None:
        return []
    processes = f"{rehearsal.processes} process{'' if rehearsal.processes == 1 else 'es'}"
    on = f"{count(rehearsal.devices, 'virtual CPU device')} in {processes}"
    if rehearsal.passed:
        kernels = f", with {count(rehearsal.kernels, 'Pallas kernel')} lowered" if rehearsal.kernels else ""
        return [f"The rehearsal passed in {_span(rehearsal.seconds)} on {on}{kernels}."]
    how = f"failed {_PHASES[rehearsal.phase]}, on {on}" if rehearsal.phase else "did not finish"
    return [
        f"**No chips were used.** The rehearsal {how}.",
        block(rehearsal.fault) if rehearsal.fault else "",
    ]


def _headline(run: Run, result: RunResult) -> str:
    if result.skipped:
        return "Skipped"
    verdict = _VERDICTS[result.conclusion]
    if result.rehearsal and not result.rehearsal.passed:
        verdict += " in rehearsal"
        if result.rehearsal.phase in ("lowering", "interpreting"):
            return f"{verdict}: {result.reason.rstrip('.')}"
    if result.conclusion == "success" and run.request.rehearsal_only:
        return "Rehearsal passed"
    if result.conclusion == "success" and result.benchmarks:
        return f"{verdict}: {_benchmark_tally(result.benchmarks)}"
    if result.conclusion == "success" and result.quarantined:
        aside = len(result.quarantined)
        return f"{verdict}: {count(result.tests, 'test')}, of which {aside:,} failed in quarantine"
    if result.conclusion == "success":
        return f"{verdict}: {count(result.tests, 'test')}" if result.tests else verdict
    if result.conclusion == "failure" and result.failures:
        return f"{verdict}: {result.failures:,} of {count(result.tests, 'test')}"
    reason = _reason(run, result)
    return f"{verdict}: {reason.rstrip('.')}" if reason else verdict


def _reason(run: Run, result: RunResult) -> str:
    return (run.cancelled if result.conclusion == "cancelled" else None) or result.reason


def was_stopped_by_operator(run: Run) -> bool:
    """Tell from its reason, which is all that is stored. A parent's reason quotes its shard's."""
    of_shard = run.result.reason if run.result and run.result.conclusion == "cancelled" else ""
    return BY_OPERATOR in (run.cancelled or of_shard)


def _failed_tests(result: RunResult) -> list[str]:
    shown = result.failed_tests[:_SHOWN_FAILURES]
    parts = ["### Failed tests"] if shown else []
    for test in shown:
        place = f" at {code(f'{test.path}:{test.line or 1}')}" if test.path else ""
        parts += [code(test.name) + place, block(test.message, 2000) if test.message else ""]
    if shown and result.failures > len(shown):
        parts.append(f"And {result.failures - len(shown):,} more.")
    return parts


def _ways_to_run_again(subject: Subject) -> tuple[str, str]:
    """How the reader gets a fresh run in place of a reused pass, and how they retry a failed one."""
    match subject:
        case PullHead():
            return "A maintainer can comment `/test`", "Comment `/retest`"
        case BranchTip():
            button = "Press the check's re-run button"
            return button, button
        case QueueCandidate():
            return "A maintainer can comment `/test`", "Wait for the merge queue"
        case Suspect():
            return ("Wait for the search for the culprit",) * 2
        case _:
            assert_never(subject)


def why_untrusted(request: RunRequest) -> str:
    """Say why a run went without its secrets."""
    if request.ref:
        return (
            "the job's rule does not trust this branch, tag or commit, "
            "or no ruleset restricts both who creates that branch and who pushes to it"
        )
    return "the job's rule does not trust pull requests" if request.is_guest else "the author is not trusted"


def _details(run: Run, result: RunResult) -> list[str]:
    afresh, retry = _ways_to_run_again(run.subject)
    if run.request.trial:
        retry = "Press the check's re-run button"
    parts = scheduling.remarks(result, f"{afresh} to run it anyway.") + about_rehearsal(result.rehearsal)
    if reason := _reason(run, result):
        parts.append(f"Why: {code(reason, 600)}")
    if result.infrastructure:
        parts.append(f"This says nothing about the change. {retry} to try again.")
    if run.quarantine_since:
        parts.append(f"**{flakes.SINCE_THE_RUN[run.quarantine_since]}** {retry} to run it again.")
    if result.shards:
        parts.append(f"It was split into {result.shards} shards.")
    if result.retries:
        parts.append(f"It was retried after {count(result.retries, 'failed attempt')}.")
    if result.chip_hours:
        parts.append(f"It took {scheduling.hours(result.chip_hours)}.")
    if result.preemptions:
        parts.append(f"Its machines were taken away {count(result.preemptions, 'time')}.")
    if result.interruptions:
        parts.append(f"Its server stopped {count(result.interruptions, 'time')} while it ran.")
    if result.withheld:
        parts.append(f"It ran without {', '.join(map(code, result.withheld))}: {why_untrusted(run.request)}.")
    if result.details_url:
        parts.append(f"[See the run]({quote(result.details_url, safe=':/?&=#%')})")
    parts += flakes.in_check(result)
    parts += culprits.in_check(result.culprit) + _benchmarks(result) + _failed_tests(result)
    if result.log_is_private:
        parts.append("This job's log is for members only, so it is not quoted here.")
    elif result.log_tail.strip():
        parts += ["### End of the log", block(result.log_tail, 8000)]
    return parts


def describe(run: Run) -> tuple[str, str]:
    """The check's title, which is plain text, and its summary in Markdown."""
    request, result = run.request, run.result
    subject = f"{code(request.job)} for {code(request.accelerator)}, at commit {code(request.commit[:12])}"
    details = []
    if result:
        title, details = _headline(run, result), _details(run, result)
        took = f" after {_span(result.seconds)}" if result.seconds else ""
        took = " in rehearsal" * request.rehearsal_only + took
        opening = f"{'Skipped' if result.skipped else _VERDICTS[result.conclusion]}{took}: {subject}."
    elif run.state == "queued":
        title, opening = f"Queued for {request.accelerator}", f"Waiting for a machine: {subject}."
        details = ["The rehearsal passed." if run.is_rehearsed else ""]
        if wait := run.booking.shown:
            title, why = scheduling.waiting(wait, request.accelerator)
            details.append(why)
    elif run.placement and run.placement.rehearsal:
        title, opening = "Rehearsing", f"Rehearsing on the CPU, before any chip is taken: {subject}."
    else:
        title, opening = "Running", f"Running: {subject}."
    if run.cancelled and not result:
        title, details = "Stopping", [f"It is being stopped: {code(run.cancelled, 600)}"]
    caveats = _caveats(run)
    tags = [*(scheduling.tags(result) if result else ()), *(words for words, _ in caveats)]
    title = one_line(title, 140) + (f" ({'; '.join(tags)})" if tags else "")
    return title, fit("\n\n".join(filter(None, [opening, *(said for _, said in caveats), *details])))
