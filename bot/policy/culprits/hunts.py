"""Takes a hunt one step on: weighs its runs, and asks for the next ones within its budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import Rules
from bot.model.accelerators import CUSTOM, lookup
from bot.model.culprits import Bisect, BisectResult, Ending, Hunt, HuntFinding, Outcome
from bot.model.digests import digest
from bot.model.runs import Run, RunRequest, RunResult
from bot.model.scheduling import chip_hours
from bot.policy.culprits.breakages import (
    failed_in_rehearsal,
    failed_tests,
    hunted_tests,
    outcome_of,
    regressions,
)
from bot.policy.culprits.search import Search, SearchStep, next_step
from bot.policy.runs.parts import deciding

_SHORTEST_TIMEOUT = timedelta(minutes=1)
_FLAKY_SHARE = 0.08


@dataclass(frozen=True)
class HuntSnapshot:
    """Everything that a hunt's next step depends on. None of its own runs is live."""

    hunt: Hunt
    red: Run
    needs: Sequence[RunRequest] = ()
    """All that the red run needed, directly or not."""
    runs: Sequence[Run] = ()
    """The hunt's own, oldest first."""
    history: Sequence[Run] = ()
    """The job's runs on this branch for the same trigger."""
    on_trees: Sequence[tuple[str, Run]] = ()
    """The job's trusted runs for any trigger, each with its tree."""
    others: Sequence[Hunt] = ()
    """The repository's recent hunts."""
    parts: Sequence[Run] = ()
    """The red run's shards and attempts."""
    custom_chips: Mapping[str, int] = field(default_factory=dict)
    """How many chips each accelerator has that the operator added, by its name in a rule file."""

    @property
    def failure(self) -> RunResult:
        assert self.red.result
        return self.red.result

    def outcome(self, run: Run) -> Outcome:
        return outcome_of(run, self.failure, self.hunt.known)


@dataclass(frozen=True)
class HuntPlan:
    finding: HuntFinding
    runs: tuple[RunRequest, ...] = ()


def is_wanted(rules: Rules, job: str) -> bool:
    return job in rules.all_jobs and rules.all_jobs[job].bisect is not False


def _has_side_effects(rules: Rules, snapshot: HuntSnapshot) -> bool:
    """Tell whether the job may publish or deploy, which on an old commit would undo newer work."""
    if rules.all_jobs[snapshot.hunt.job].bisect:
        return False
    asked = (JobRule.model_validate_json(one.definition) for one in (snapshot.red.request, *snapshot.needs))
    return any(rule.has_credentials for rule in asked)


def _own_trials(snapshot: HuntSnapshot) -> list[BisectResult]:
    lost = {run.request.id for run in snapshot.runs if snapshot.outcome(run) == "void"}
    for run in snapshot.runs:
        if any(id in lost for _, id in run.request.needs):
            lost.add(run.request.id)
    return [
        BisectResult(
            asked.commit,
            "void" if asked.id in lost else snapshot.outcome(run),
            asked.id,
            is_narrowed=bool(asked.bisect and asked.bisect.tests),
        )
        for run in snapshot.runs
        if (asked := run.request).job == snapshot.hunt.job
    ]


def _stored(snapshot: HuntSnapshot, commit: str, run: Run) -> list[BisectResult]:
    outcome = snapshot.outcome(run) if run.result and not run.result.reused else None
    return (
        [BisectResult(commit, outcome, run.request.id, is_stored=True)] if outcome in ("pass", "fail") else []
    )


def _hints(snapshot: HuntSnapshot) -> list[BisectResult]:
    """Collect the results that suggest where to look first, and prove nothing.

    A script may test less for another trigger, and another job may have another culprit.
    """
    hunt, known = snapshot.hunt, {run.request.id for run in snapshot.history}
    commits = dict(zip(hunt.trees, hunt.commits, strict=True))
    hints = [
        trial
        for tree, run in snapshot.on_trees
        if tree in commits and run.request.id not in known
        for trial in _stored(snapshot, commits[tree], run)
    ]
    if any(hint.outcome == "pass" and hint.commit == hunt.red_commit for hint in hints):
        hints = []
    for found in (other.finding for other in snapshot.others if other.finding.ending == "found"):
        if {found.passes, found.fails} <= set(hunt.commits):
            hints += [BisectResult(found.passes, "pass"), BisectResult(found.fails, "fail")]
    return hints


def _is_flaky(snapshot: HuntSnapshot) -> bool:
    """Tell whether the job fails by chance far more often than every search allows for."""
    by_chance = {one.red_run for one in snapshot.others if one.finding.ending == "chance"}
    return sum(run.request.id in by_chance for run in snapshot.history) > _FLAKY_SHARE * len(snapshot.history)


def _search(snapshot: HuntSnapshot, rules: Rules, own: Sequence[BisectResult]) -> Search:
    hunt, is_paired = snapshot.hunt, bool(regressions(snapshot.failure))
    # Other runs of a benchmark had other baselines.
    earlier = [run for run in snapshot.history if run.request.commit in hunt.commits]
    stored = [
        trial
        for run in ([snapshot.red] if is_paired else earlier)
        for trial in _stored(snapshot, run.request.commit, run)
    ]
    return Search(
        hunt.commits,
        [*stored, *own],
        () if is_paired else _hints(snapshot),
        can_narrow=bool(failed_tests(snapshot.failure)),
        is_paired=is_paired,
        is_flaky=_is_flaky(snapshot),
        will_revert=rules.culprits.revert,
    )


def _rule_for(request: RunRequest, snapshot: HuntSnapshot) -> JobRule:
    """Return the job as the red run had it, less what the hunt does not need. It repeats runs by itself."""
    rule = JobRule.model_validate_json(request.definition)
    if request.job != snapshot.hunt.job:
        return rule
    timed, slower = rule.benchmarks, regressions(snapshot.failure)
    timed = timed.model_copy(update={"functions": slower}) if timed and slower else timed
    return rule.model_copy(update={"retries": 0, "benchmarks": timed})


def _failed_shares(snapshot: HuntSnapshot) -> tuple[tuple[str, ...], ...]:
    failed = (run.request.part for run in deciding(snapshot.parts) if run.result and failed_tests(run.result))
    return tuple(part.files for part in failed if part and part.files)


def _most_chip_hours(rule: JobRule, snapshot: HuntSnapshot) -> float:
    if rule.is_external:
        return 0
    name = rule.accelerator
    # A job whose accelerator the operator has removed is refused, and so costs nothing.
    chips = snapshot.custom_chips.get(name, 0) if name.startswith(CUSTOM) else lookup(name).chips
    return chip_hours(chips * rule.shards * (1 + rule.retries), rule.timeout)


def _requests(
    snapshot: HuntSnapshot, step: SearchStep, own: Sequence[BisectResult], left: float
) -> list[RunRequest]:
    """Request the job and its needs on the step's commit. None at all if the budget does not reach.

    Their timeouts are cut so that together they cannot spend more than is left.
    """
    hunt, on_cpus = snapshot.hunt, failed_in_rehearsal(snapshot.failure)
    originals: Mapping[str, RunRequest] = {one.job: one for one in (*snapshot.needs, snapshot.red.request)}
    rules = {name: _rule_for(one, snapshot) for name, one in originals.items()}
    # A commit is built once, unless that went wrong.
    builds = sum(trial.commit == step.commit and trial.outcome in ("skip", "void") for trial in own)
    ids = {name: digest(hunt.id, name, step.commit, builds) for name in rules}
    ids[hunt.job] = digest(hunt.id, len(own))
    known = {run.request.id for run in snapshot.runs}
    names = [name for name in with_needs(rules, [hunt.job]) if ids[name] not in known]
    costs = {name: _most_chip_hours(rules[name], snapshot) for name in names}
    costs |= {hunt.job: 0} if on_cpus else {}
    share = min(1, left / most) if (most := sum(costs.values())) else 1
    spent = [run.result.chip_hours for run in snapshot.runs if run.result and run.request.job == hunt.job]
    if most and left < min(filter(None, spent), default=0):
        return []
    requests = []
    for name in names:
        rule, is_capped, is_tested = rules[name], share < 1 and costs[name] > 0, name == hunt.job
        if is_capped:
            timeout = timedelta(seconds=int(rule.timeout.total_seconds() * share))
            if timeout < _SHORTEST_TIMEOUT:
                return []
            rule = rule.model_copy(update={"timeout": timeout})
        tests = hunted_tests(snapshot.failure, hunt.known) if is_tested and step.narrowed else ()
        request = replace(
            originals[name],
            id=ids[name],
            commit=step.commit,
            base_commit=step.commit,
            definition=rule.definition,
            needs=tuple((need, ids[need]) for need in rule.needs),
            reusable=False,
            rehearsal_only=on_cpus and is_tested,
            fails_with="",
            baseline=hunt.commits[0] if regressions(snapshot.failure) else "",
            bisect=Bisect(hunt.id, tests, is_capped, _failed_shares(snapshot) if tests else ()),
        )
        requests.append(request)
    return requests


def _cut_short(snapshot: HuntSnapshot) -> Ending | None:
    for run in snapshot.runs:
        if run.cancelled:
            return "stopped"
        is_capped = run.request.bisect and run.request.bisect.is_capped
        if is_capped and run.result and run.result.conclusion == "timed_out":
            return "budget"
    return None


def _definition_changed(snapshot: HuntSnapshot) -> bool:
    green = (run.request for run in snapshot.history if run.request.commit == snapshot.hunt.commits[0])
    return any(one.definition != snapshot.red.request.definition for one in green)


def _spent_by_others(snapshot: HuntSnapshot) -> float:
    """Add up the chip-hours of the hunts from the same red commit, which share a budget and take turns."""
    place = (snapshot.hunt.branch, snapshot.hunt.red_commit)
    return sum(one.finding.chip_hours for one in snapshot.others if (one.branch, one.red_commit) == place)


def decide_hunt(snapshot: HuntSnapshot, rules: Rules, is_red: bool = True) -> HuntPlan:
    """Plan a hunt's next runs, or its end. `is_red` is whether the branch still has the failure."""
    hunt, own = snapshot.hunt, _own_trials(snapshot)
    budget = max(0, rules.culprits.chip_hours - _spent_by_others(snapshot))
    spent = sum(run.result.chip_hours for run in snapshot.runs if run.result)
    search = _search(snapshot, rules, own)
    step, requests = next_step(search), list[RunRequest]()
    ending = _cut_short(snapshot) or step.ending
    if not is_red:
        ending = "mended"
    elif not is_wanted(rules, hunt.job):
        ending = "stopped"
    elif ending == "outside" and _definition_changed(snapshot):
        ending = "definition"
    elif ending is None and _has_side_effects(rules, snapshot):
        ending = "side_effects"
    elif ending is None and not (requests := _requests(snapshot, step, own, max(0, budget - spent))):
        ending = "budget"
    finding = HuntFinding(
        ending,
        hunt.commits[step.passes],
        hunt.commits[step.fails],
        step.fails - step.passes,
        trials=tuple(sorted(search.trials, key=lambda trial: hunt.commits.index(trial.commit))),
        chip_hours=spent,
        budget=budget,
        on_cpus=failed_in_rehearsal(snapshot.failure),
        was_red=bool(hunt.known),
    )
    return HuntPlan(finding, tuple(requests))
