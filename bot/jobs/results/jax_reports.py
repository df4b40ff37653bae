"""What the harness's JAX steps report. The job's code can forge it, so it is bounded and checked."""

import statistics
from dataclasses import dataclass
from typing import Annotated

import msgspec

from bot.config.rules.jobs import MAX_FUNCTIONS, MAX_ROUNDS, Benchmarks
from bot.jobs.inputs.job import Job
from bot.jobs.results.benchmarks import compare
from bot.model.runs import Benchmark

MAX_BYTES = 2 << 20
_LONGEST_TEXT = 600
_Seconds = Annotated[
    list[Annotated[float, msgspec.Meta(ge=1e-12, le=1e9)]], msgspec.Meta(max_length=MAX_ROUNDS)
]


@dataclass(frozen=True)
class _Timing:
    function: str
    new: bool
    base: _Seconds
    base_error: str
    head: _Seconds
    head_error: str


@dataclass(frozen=True)
class _Sent:
    kernels: Annotated[int, msgspec.Meta(ge=0, le=1 << 31)]
    fault: str
    timings: Annotated[list[_Timing], msgspec.Meta(max_length=MAX_FUNCTIONS)]


@dataclass(frozen=True)
class JaxReports:
    kernels: int = 0
    fault: str = ""
    benchmarks: tuple[Benchmark, ...] = ()


def _quotable(job: Job, text: str) -> str:
    if job.assignment.rule.logs == "members":
        return ""
    data = text.encode(errors="replace")
    # The harness cuts a long message, perhaps inside a secret.
    whole = job.masker.safe_length(data, len(data)) if len(text) > _LONGEST_TEXT else len(data)
    return job.masker.mask(data[:whole]).decode(errors="replace")[:_LONGEST_TEXT]


def _benchmark(job: Job, rule: Benchmarks, timing: _Timing) -> Benchmark:
    if len(timing.head) != rule.rounds:
        return Benchmark(timing.function, "broken", error=_quotable(job, timing.head_error))
    if len(timing.base) == rule.rounds:
        return compare(timing.function, timing.base, timing.head, rule.allowed_slowdown)
    return Benchmark(
        timing.function, "new" if timing.new else "broken_on_base", rounds=rule.rounds,
        head_seconds=statistics.median(timing.head), error=_quotable(job, timing.base_error),
    )  # fmt: skip


def read_jax_reports(job: Job, data: bytes) -> JaxReports | None:
    """Parse the reports, keeping only the functions that the rule names. None if they are unreadable."""
    try:
        sent = msgspec.json.decode(data, type=_Sent)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    timed, benchmarks = {timing.function: timing for timing in sent.timings}, []
    if rule := job.assignment.rule.benchmarks:
        benchmarks = [_benchmark(job, rule, timed[name]) for name in rule.functions if name in timed]
    return JaxReports(sent.kernels, _quotable(job, sent.fault), tuple(benchmarks))
