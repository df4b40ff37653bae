"""Tells from a job's runs on a branch whether it has turned red, and what each run says of that failure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from bot.config.rules.jobs import JobRule
from bot.model.culprits import Hunt, Outcome
from bot.model.runs import Run, RunResult


def failed_tests(result: RunResult) -> tuple[str, ...]:
    return tuple(dict.fromkeys(test.name for test in (*result.failed_tests, *result.members_failed_tests)))


def regressions(result: RunResult) -> tuple[str, ...]:
    return tuple(one.function for one in result.benchmarks if one.regressed)


def failed_in_rehearsal(result: RunResult) -> bool:
    return result.rehearsal is not None and not result.rehearsal.passed


def _is_void(run: Run, result: RunResult) -> bool:
    """Tell whether a run failed without having tried the code."""
    if result.infrastructure or result.mended_by:
        return True
    return not (result.ran_on or JobRule.model_validate_json(run.request.definition).is_external)


def _names_every_failure(result: RunResult) -> bool:
    names = failed_tests(result)
    return result.conclusion == "failure" and bool(names) and result.failures <= len(names)


def hunted_tests(red: RunResult, known: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in failed_tests(red) if name not in known)


def outcome_of(run: Run, red: RunResult, known: Collection[str] = ()) -> Outcome:
    """Tell whether an ended run shows the failure that `red` does, leaving aside the `known` tests."""
    result, tests = run.result, hunted_tests(red, known)
    assert result
    if result.skipped or result.conclusion == "cancelled":
        return "skip"
    # A quarantine that begins during a hunt must not make the commits from then on look good.
    if {test.name for test in result.quarantined}.intersection(tests):
        return "fail"
    if result.conclusion == "success":
        return "pass"
    if _is_void(run, result):
        return "void"
    if failed_in_rehearsal(red) and result.rehearsal and result.rehearsal.passed:
        return "pass"
    if result.is_unbuilt:
        return "fail" if red.is_unbuilt else "skip"
    if _names_every_failure(result) and not hunted_tests(result, known):
        return "pass"
    if signs := {*regressions(red), *tests}:
        return "fail" if signs & {*regressions(result), *failed_tests(result)} else "unclear"
    is_same = result.conclusion == red.conclusion and not (red.is_unbuilt or failed_tests(result))
    return "fail" if is_same else "unclear"


@dataclass(frozen=True)
class Breakage:
    red: Run
    green: str
    """The last commit without the failure. Empty for the red commit's parent."""
    known: tuple[str, ...] = ()
    """The tests that were failing before, if the job was red already."""


@dataclass(frozen=True)
class JobHealth:
    """How one job stands on one branch, after landings or on its schedule."""

    new: tuple[Breakage, ...]
    """The breakages that no hunt has taken up."""
    red_runs: frozenset[str]
    """The runs whose failure is still there."""
    is_unsettled: bool = False
    """Whether the job is red, but an earlier commit's run has yet to end."""


def _fails_more(before: Run, after: Run) -> bool:
    """Tell whether a run fails all that an earlier one did, and more.

    Anything less may be an old failure that another had hidden, as when the tests stop at the first.
    """
    old, new = before.result, after.result
    assert old and new
    return (
        _names_every_failure(old)
        and set(failed_tests(old)) < set(failed_tests(new))
        and failed_in_rehearsal(old) == failed_in_rehearsal(new)
        and before.request.commit != after.request.commit
        and not JobRule.model_validate_json(before.request.definition).fail_fast
    )


def _further_breakages(streak: Sequence[Run]) -> Iterator[Breakage]:
    """Yield the runs of a red job in which tests fail for the first time."""
    known: set[str] = set()
    for before, after in pairwise(streak):
        assert before.result and after.result
        known.update(failed_tests(before.result))
        if hunted_tests(after.result, known) and _fails_more(before, after):
            yield Breakage(
                after, before.request.commit, tuple(sorted(known.intersection(failed_tests(after.result))))
            )


def job_health(history: Sequence[Run], hunts: Collection[Hunt]) -> JobHealth:
    """Find what has turned a job red. `history` is in the order of asking.

    A benchmark is measured against an earlier commit, so a later pass does not mend its regression.
    """
    places = {commit: place for place, commit in enumerate(dict.fromkeys(r.request.commit for r in history))}
    hunted = {hunt.red_run: hunt for hunt in hunts}
    green, streak, slower = "", list[Run](), dict[str, Run]()
    # How much of the streak comes before the first run that has yet to end.
    settled: int | None = None
    for run in sorted(history, key=lambda run: places[run.request.commit]):
        result, hunt = run.result, hunted.get(run.request.id)
        if result is None:
            settled = len(streak) if settled is None else settled
        elif (outcome := outcome_of(run, result)) in ("pass", "fail"):
            if regressions(result):
                slower.setdefault(run.request.commit, run)
            by_chance = hunt and hunt.finding.ending == "chance" and not hunt.known
            if outcome == "pass" or regressions(result) or by_chance:
                green, streak, settled = run.request.commit, [], None
            else:
                streak.append(run)
    new = [Breakage(run, run.request.baseline) for run in slower.values() if run.request.id not in hunted]
    taken = [hunted[run.request.id] for run in streak if run.request.id in hunted]
    due = [one for one in _further_breakages(streak) if one.red.request.id not in hunted]
    if green and streak and all(hunt.known for hunt in taken):
        due.insert(0, Breakage(streak[0], green))
    ready = [one for one in due if one.red in streak[:settled]]
    red_runs = frozenset(run.request.id for run in (*streak, *slower.values()))
    return JobHealth((*new, *ready), red_runs, len(ready) < len(due))


def repeats(history: Sequence[Run], red_runs: Collection[str], hunt: Hunt) -> list[Run]:
    """List the runs that have failed as a hunt's red run did, with no pass between."""
    red = next((run for run in history if run.request.id == hunt.red_run), None)
    if red is None or red.result is None or hunt.red_run not in red_runs:
        return []
    if regressions(red.result):
        same = [run for run in history if run.request.commit == hunt.red_commit]
    else:
        same = [run for run in history if run.request.id in red_runs]
    return [run for run in same if run.result and outcome_of(run, red.result, hunt.known) == "fail"]
