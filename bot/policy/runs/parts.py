"""Decides what becomes of a job with `shards` or `retries`. No I/O, and no clock.

Its run, the parent, holds no machine. Each attempt at each shard is a run of its own, a part, which queues
and is charged like any other. The parent's result is made from theirs, and only it has a check.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from bot.config.rules.jobs import JobRule
from bot.model.digests import digest
from bot.model.runs import Part, Run, RunRequest, RunResult
from bot.model.scheduling import Precedent
from bot.model.subjects import PullHead
from bot.policy.runs.quarantines import no_longer_excused

_MAX_FAILED_TESTS = 50


def _request(request: RunRequest, part: Part) -> RunRequest:
    id = digest(part.parent, part.shard, part.attempt)
    return replace(request, id=id, part=part, reusable=False, fails_with="")


def first_attempts(parent: RunRequest, rule: JobRule, shares: Sequence[tuple[str, ...]]) -> list[RunRequest]:
    """Request one part for each share of the test files."""
    return [
        _request(parent, Part(parent.id, shard, len(shares), 1, files, rule.retries, rule.fail_fast))
        for shard, files in enumerate(shares, 1)
    ]


def _was_tried(result: RunResult) -> bool:
    """Tell a run that a machine had a go at from one that was stopped or refused, say for a conflict."""
    return result.conclusion != "cancelled" and bool(
        result.ran_on or result.details_url or result.infrastructure
    )


def next_attempt(request: RunRequest, result: RunResult) -> RunRequest | None:
    """Request a part's next attempt, if it failed in a way that can be chance and has retries left."""
    part = request.part
    if (
        part is None
        or result.conclusion == "success"
        or part.attempt > part.retries
        or not _was_tried(result)
    ):
        return None
    return _request(request, replace(part, attempt=part.attempt + 1))


def _by_shard(parts: Sequence[Run]) -> list[list[Run]]:
    attempts = defaultdict(list)
    for run in parts:
        assert run.request.part
        attempts[run.request.part.shard].append(run)
    return [attempts[shard] for shard in sorted(attempts)]


def _result(run: Run) -> RunResult:
    return run.result or RunResult("cancelled")


def deciding(parts: Sequence[Run]) -> list[Run]:
    """Return the attempt that counts for each shard. `parts` are oldest first.

    It is the last, unless that ended with nothing to say about the code and an earlier one did not.
    """

    def speaks(run: Run) -> bool:
        return run.result is None or (_was_tried(run.result) and not run.result.infrastructure)

    return [next(filter(speaks, reversed(attempts)), attempts[-1]) for attempts in _by_shard(parts)]


def shards_to_keep(
    run: Run,
    last: Run,
    its_parts: Sequence[Run],
    lasts: timedelta,
    now: datetime,
    quarantine: Collection[str] = (),
) -> list[Run]:
    """Return the passed shards that a pull request's run takes over from the failed one that it repeats.

    Elsewhere a run is repeated to learn whether it fails again, or because it is another night.
    """
    asked, attempts = run.request, deciding(its_parts)
    is_same = replace(last.request, id=asked.id, reusable=asked.reusable) == asked
    if not (is_same and isinstance(run.subject, PullHead)) or _result(last).conclusion == "success":
        return []
    is_whole = all(one.request.part and one.request.part.shards == len(attempts) for one in attempts)
    if not is_whole or JobRule.model_validate_json(asked.definition).reuse is False:
        return []

    def age(one: Run) -> timedelta:
        reused = _result(one).reused
        return now - (reused.ended_at if reused else one.ended_at or one.created_at)

    passed = [one for one in attempts if _result(one).conclusion == "success" and age(one) < lasts]
    return [one for one in passed if not no_longer_excused(one.result, quarantine)]


def most_telling(parts: Sequence[Run]) -> Run:
    """Return the attempt that best explains the job's result: a failure of the code, before all else."""

    def rank(run: Run) -> tuple[bool, ...]:
        result = _result(run)
        said = result.conclusion
        return said == "success", said == "cancelled", result.infrastructure, bool(result.reused)

    return min(deciding(parts), key=rank)


def _flaky(parts: Sequence[Run]) -> Precedent | None:
    """Point to the failed attempts of a job that passed, except those where a machine was at fault."""
    failed = [
        run for run in parts if _result(run).conclusion != "success" and not _result(run).infrastructure
    ]
    if not failed:
        return None
    names = sorted({test.name for run in failed for test in _result(run).failed_tests})[:_MAX_FAILED_TESTS]
    first = failed[0]
    return Precedent(first.request.id, first.request.commit, first.ended_at or first.created_at, tuple(names))


def combined(parts: Sequence[Run]) -> RunResult:
    """Build the parent's result from all of its parts, which have ended. It passes only if each shard did."""
    telling, results, every = (
        most_telling(parts),
        list(map(_result, deciding(parts))),
        list(map(_result, parts)),
    )
    result, part = _result(telling), telling.request.part
    assert part
    if result.conclusion == "success" and len(results) < part.shards:
        said = f"The results of only {len(results)} of its {part.shards} shards are still kept."
        return RunResult("failure", said, infrastructure=True)
    reason = (telling.cancelled if result.conclusion == "cancelled" else None) or result.reason
    return replace(
        result,
        reason=f"Shard {part.shard} of {part.shards}: {reason}" if reason and part.shards > 1 else reason,
        seconds=max(sum(_result(run).seconds for run in attempts) for attempts in _by_shard(parts)),
        tests=sum(each.tests for each in results),
        failures=sum(each.failures for each in results),
        members_failed_tests=tuple(test for each in results for test in each.members_failed_tests)[
            :_MAX_FAILED_TESTS
        ],
        failed_tests=tuple(test for each in results for test in each.failed_tests)[:_MAX_FAILED_TESTS],
        quarantined=tuple(test for each in results for test in each.quarantined),
        failed_despite_quarantine=any(each.failed_despite_quarantine for each in results),
        outputs={key: value for each in results for key, value in each.outputs.items()},
        preemptions=sum(each.preemptions for each in every),
        interruptions=sum(each.interruptions for each in every),
        chip_hours=sum(each.chip_hours for each in every),
        # Beside a shard that failed every time, the word would suggest that the change is not at fault.
        flaky=_flaky(parts) if result.conclusion == "success" else None,
        shards=part.shards if part.shards > 1 else 0,
        retries=len(parts) - len(results),
    )
