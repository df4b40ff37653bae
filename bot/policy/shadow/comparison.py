"""Compares a plan that was not carried out with what people and other bots really did."""

import re
from collections.abc import Iterator, Sequence

from bot.config.rules.schema import Rules
from bot.model.decisions.people import PeopleChosen, PeopleRequest
from bot.model.modes import Feature
from bot.model.plan import Gate, Plan
from bot.model.pulls import Pull, ReportedCheck
from bot.model.records import DecisionRecord
from bot.model.shadow import Comparison, Outcome
from bot.policy import features
from bot.policy.conditions import PASSING, outside_checks

LABEL = "label "
_NAMES_A_CLA = re.compile(r"(?i)(\b|easy)cla\b")
_NOTHING = "no such check"


def _outcome(agrees: bool | None) -> Outcome:
    return "unknown" if agrees is None else "agrees" if agrees else "differs"


def _labels(pull: Pull, rules: Rules, plan: Plan) -> Iterator[Comparison]:
    """Compare the planned labels with the real ones.

    A label that is neither wanted nor present is left out, or agreement would be nearly certain.
    """
    owners = features.of_labels(rules, (label.name for label in plan.labels))
    present = {name.lower() for name in pull.labels}
    for label in plan.labels:
        if (there := label.name.lower() in present) or label.present:
            would, happened = ("on" if on else "off" for on in (label.present, there))
            feature = owners[label.name]
            yield Comparison(feature, LABEL + label.name, would, happened, _outcome(label.present == there))


def _passed(reports: Sequence[ReportedCheck]) -> bool | None:
    ended = [report.conclusion in PASSING for report in reports if report.conclusion]
    return False if False in ended else True if reports and len(ended) == len(reports) else None


def _in_words(reports: Sequence[ReportedCheck]) -> str:
    said = dict.fromkeys(f"{report.name}: {report.conclusion or 'pending'}" for report in reports)
    return ", ".join(list(said)[:3]) or _NOTHING


def _cla(pull: Pull, rules: Rules, plan: Plan) -> Iterator[Comparison]:
    """Compare the planned CLA result with that of another CLA service.

    That service's check has a name of its own, such as `cla/google`, and may stay pending.
    """
    theirs = [check for check in pull.checks if not check.ours and _NAMES_A_CLA.search(check.name)]
    for check in (check for check in plan.checks if check.name == rules.cla.check):
        passed = _passed(theirs)
        agrees = None if None in (passed, check.conclusion) else passed == (check.conclusion == "success")
        would = check.conclusion or "pending"
        yield Comparison("cla", f"check {check.name}", would, _in_words(theirs), _outcome(agrees))


def _jobs(pull: Pull, rules: Rules, plan: Plan) -> Iterator[Comparison]:
    """Compare which jobs would run with which did. Nothing runs in shadow, so results are not compared."""
    started = {request.job for request in plan.entries.runs}
    for name in (check.name for check in plan.checks if check.name in rules.all_jobs):
        runs = name in started or (bool(started) and name in plan.jobs)
        would = "run" if runs else "wait" if name in plan.jobs else "skip"
        theirs = outside_checks(pull, name)
        ran = any(report.conclusion != "skipped" for report in theirs)
        outcome = _outcome(runs == ran if theirs else None)
        yield Comparison("jobs", f"job {name}", would, _in_words(theirs), outcome)


def _people(pull: Pull, decisions: Sequence[DecisionRecord]) -> Iterator[Comparison]:
    reviewed = [event.actor.login for event in pull.timeline if event.kind == "review" and event.actor]
    parts: dict[PeopleRequest, tuple[str, tuple[str, ...]]] = {
        "assign": ("assignees", pull.assignees),
        "cc": ("reviewers", tuple(dict.fromkeys([*pull.reviewers, *reviewed]))),
    }
    for request, (subject, theirs) in parts.items():
        if chosen := PeopleChosen.everyone(request, decisions):
            agrees = {name.lower() for name in chosen} <= {name.lower() for name in theirs}
            yield Comparison(
                "people", subject, ", ".join(chosen), ", ".join(theirs) or "nobody", _outcome(agrees)
            )


def _blocks_landing(pull: Pull, gate: Gate, jobs_run: bool) -> bool:
    """Tell whether a gate would keep the pull request from landing.

    A job that does not run for real is taken to pass, unless someone else's check of its name fails.
    """
    if gate.feature == "jobs" and not jobs_run and gate.state == "waiting":
        return gate.required and _passed(outside_checks(pull, gate.name)) is False
    return gate.required and gate.state != "passed" and (gate.feature, gate.name) != ("landing", "landing")


def _landing(pull: Pull, rules: Rules, plan: Plan, jobs_run: bool, from_start: bool) -> Iterator[Comparison]:
    """Compare whether the bot would land the pull request with what happened to it.

    `from_start` is False if approvals may have been given before the shadow could count them.
    """
    blocking = [gate for gate in plan.gates if _blocks_landing(pull, gate, jobs_run)]
    subjects: dict[Feature, tuple[str, str, list[Gate]]] = {}
    if rules.wants_review and pull.state == "merged":
        subjects["review"] = ("approval", "approve", [gate for gate in blocking if gate.feature == "review"])
    if rules.wants_landing:
        subjects["landing"] = ("merge", "land" if rules.land.via != "none" else "clear to land", blocking)
    for feature, (subject, cleared, gates) in subjects.items():
        agrees: bool | None = (pull.state == "merged") != bool(gates)
        if pull.state == "open" or (gates and not agrees and not from_start):
            agrees = None
        would = f"wait for {', '.join(gate.name for gate in gates)}" if gates else cleared
        yield Comparison(feature, subject, would, pull.state, _outcome(agrees))


def compare(
    pull: Pull,
    rules: Rules,
    plan: Plan,
    decisions: Sequence[DecisionRecord],
    *,
    jobs_run: bool,
    from_start: bool,
) -> list[Comparison]:
    """Compare a plan with what happened on the pull request.

    For a closed or merged pull request, `plan` is the plan that it would have if it were still open.
    """
    return [
        *_labels(pull, rules, plan),
        *_cla(pull, rules, plan),
        *_jobs(pull, rules, plan),
        *_people(pull, decisions),
        *_landing(pull, rules, plan, jobs_run, from_start),
    ]
