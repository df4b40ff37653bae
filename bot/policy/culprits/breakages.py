"""Tells from a job's runs on a branch whether it has turned red, and what each run says of that failure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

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


def outcome_of(run: Run, red: RunResult) -> Outcome:
    """Tell whether an ended run shows the failure that `red` does."""
    result = run.result
    assert result
    if result.skipped or result.conclusion == "cancelled":
        return "skip"
    # A quarantine that begins during a hunt must not make the commits from then on look good.
    if {test.name for test in result.quarantined}.intersection(failed_tests(red)):
        return "fail"
    if result.conclusion == "success":
        return "pass"
    if _is_void(run, result):
        return "void"
    if failed_in_rehearsal(red) and result.rehearsal and result.rehearsal.passed:
        return "pass"
    if result.is_unbuilt:
        return "fail" if red.is_unbuilt else "skip"
    if signs := {*regressions(red), *failed_tests(red)}:
        return "fail" if signs & {*regressions(result), *failed_tests(result)} else "unclear"
    is_same = result.conclusion == red.conclusion and not (red.is_unbuilt or failed_tests(result))
    return "fail" if is_same else "unclear"


@dataclass(frozen=True)
class Breakage:
    red: Run
    green: str
    """The last commit without the failure. Empty for the red commit's parent."""


@dataclass(frozen=True)
class Standing:
    """How one job stands on one branch, after landings or on its schedule."""

    new: tuple[Breakage, ...]
    """The breakages that no hunt has taken up."""
    red_runs: frozenset[str]
    """The runs whose failure is still there."""
    is_unsettled: bool = False
    """Whether the job is red, but an earlier commit's run has yet to end."""


def standing(history: Sequence[Run], hunts: Collection[Hunt]) -> Standing:
    """Find what has turned a job red. `history` is in the order of asking.

    A benchmark is measured against an earlier commit, so a later pass does not mend its regression.
    """
    places = {commit: place for place, commit in enumerate(dict.fromkeys(r.request.commit for r in history))}
    hunted = {hunt.red_run: hunt for hunt in hunts}
    green, streak, is_unsettled, slower = "", list[Run](), False, dict[str, Run]()
    for run in sorted(history, key=lambda run: places[run.request.commit]):
        result, hunt = run.result, hunted.get(run.request.id)
        if result is None:
            is_unsettled |= not streak
        elif (outcome := outcome_of(run, result)) in ("pass", "fail"):
            if regressions(result):
                slower.setdefault(run.request.commit, run)
            if outcome == "pass" or regressions(result) or (hunt and hunt.finding.ending == "chance"):
                green, streak, is_unsettled = run.request.commit, [], False
            else:
                streak.append(run)
    new = [Breakage(run, run.request.baseline) for run in slower.values() if run.request.id not in hunted]
    is_new = bool(green and streak) and not any(run.request.id in hunted for run in streak)
    if is_new and not is_unsettled:
        new.append(Breakage(streak[0], green))
    red_runs = frozenset(run.request.id for run in (*streak, *slower.values()))
    return Standing(tuple(new), red_runs, is_new and is_unsettled)


def repeats(history: Sequence[Run], red_runs: Collection[str], hunt: Hunt) -> list[Run]:
    """List the runs that have failed as a hunt's red run did, with no pass between."""
    red = next((run for run in history if run.request.id == hunt.red_run), None)
    if red is None or red.result is None or hunt.red_run not in red_runs:
        return []
    if regressions(red.result):
        same = [run for run in history if run.request.commit == hunt.red_commit]
    else:
        same = [run for run in history if run.request.id in red_runs]
    return [run for run in same if run.result and outcome_of(run, red.result) == "fail"]
