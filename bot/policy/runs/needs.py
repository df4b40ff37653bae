"""Decides whether a job runs, once the jobs that it needs have ended."""

from collections.abc import Mapping
from dataclasses import replace

from bot.config.rules import job_if
from bot.config.rules.jobs import JobRule
from bot.model.runs import Run, RunRequest, RunResult
from bot.text.phrases import joined

_PASS = RunResult("success")


def _as_need(run: Run | None) -> RunResult:
    """Return a need's result. One that never started because its own needs failed counts as failed."""
    if run is None or run.result is None or (run.result.conclusion == "cancelled" and not run.cancelled):
        return RunResult("failure")
    return run.result


def _failed(needs: Mapping[str, Run | None]) -> tuple[str, ...]:
    return tuple(name for name, run in needs.items() if _as_need(run).conclusion != "success")


def with_outcomes(request: RunRequest, needs: Mapping[str, Run | None]) -> RunRequest:
    """Note on a request which of its needs failed or were skipped, and so may have left no artifacts."""
    skipped = tuple(name for name, run in needs.items() if _as_need(run).skipped)
    return replace(request, failed_needs=_failed(needs), skipped_needs=skipped)


def _might_run_but_for(failed: tuple[str, ...], rule: JobRule, results: Mapping[str, RunResult]) -> bool:
    """Tell whether the job might have run, had these needs passed."""
    terms = job_if.terms(rule.if_)
    if not rule.runs_after_failure or job_if.holds(rule.if_, {**results, **dict.fromkeys(failed, _PASS)}):
        return True
    lacks_output = any(term.output and term.job in failed for term in terms)
    return lacks_output and any(term.function == "always" for term in terms)


def result_without_running(
    rule: JobRule, needs: Mapping[str, Run | None], checks_base: bool = False
) -> RunResult | None:
    """Return how the job ends if it is not to run, or None if it is. `needs` are by their checks' names.

    A run with which the merge queue checks its base is not skipped for an output: outputs tell what has
    changed, and there nothing has.
    """
    failed, results = _failed(needs), {name: _as_need(run) for name, run in needs.items()}
    runs_anyway = rule.runs_after_failure and job_if.holds(rule.if_, results)
    if failed and not runs_anyway and _might_run_but_for(failed, rule, results):
        # Not skipped, which is a pass: a failed or cancelled optional job would let the change land untested.
        return RunResult("cancelled", f"It needs {joined(failed)} to pass.")
    if checks_base and not failed and any(term.output for term in job_if.terms(rule.if_)):
        return None
    for term in job_if.terms(rule.if_):
        # After a restore, a pass may be known only from its check. To guess "no output" could skip the tests.
        need = results[term.job] if term.job and term.output else None
        if need and need.conclusion == "success" and not (need.ran_on or need.skipped):
            said = f"The outputs of {term.job} are no longer known. Run that job again first."
            return RunResult("failure", said, infrastructure=True)
    if job_if.holds(rule.if_, results):
        return None
    skipped = [name for name, result in results.items() if result.skipped]
    if skipped and not rule.runs_after_failure:
        return RunResult("success", f"It needs {joined(skipped)}, which did not run.", skipped=True)
    return RunResult("success", f"Its `if` is false: {' '.join((rule.if_ or '').split())}", skipped=True)
