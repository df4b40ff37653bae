"""Decides on the pull requests that show pending internal changes. They are tested, and never landed."""

from dataclasses import replace

from bot.config.rules.schema import LandRules, Rules
from bot.model.mirror import EXPORT_PULL
from bot.model.plan import Gate, Plan
from bot.model.snapshot import Snapshot
from bot.model.turns import Cause
from bot.policy.findings import Findings, check_of, gate
from bot.policy.landing.landing import overall_check
from bot.text import mirror

# These sections of the rules ask things of a contributor or a reviewer, and these pull requests have neither.
_FOR_PEOPLE = ("cla", "review", "assign", "reviewers", "comments", "stale", "board")


def _applies(snapshot: Snapshot) -> bool:
    """Tell whether this is an export, or a pull request of the bot's whose head it cannot vouch for."""
    return snapshot.origin in ("export", "unchecked", "foreign")


def rules_for(snapshot: Snapshot, rules: Rules) -> Rules:
    """Return the rules that apply to this pull request.

    An export gets no rules for landing or review, and its head is trusted only if the mirror pushed it.
    """
    if not _applies(snapshot):
        return rules
    login = snapshot.bot_login
    apps = {app: rights for app, rights in rules.trust.apps.items() if app.lower() != login.lower()}
    if snapshot.origin == "export":
        apps[login] = ("test",)
    unset = Rules(version=rules.version)
    changes = {name: getattr(unset, name) for name in _FOR_PEOPLE} | {
        "land": LandRules().model_copy(update={"checks": rules.land.checks}),
        "trust": rules.trust.model_copy(update={"apps": apps}),
        # The change lands internally, where a hold could not stop it.
        "commands": {**rules.commands, "hold": ()},
    }
    return rules.model_copy(update=changes)


def _gate(snapshot: Snapshot) -> Gate:
    if snapshot.origin == "export":
        is_pending = snapshot.export is not None and snapshot.export.number != EXPORT_PULL
        return gate("export", "passed", mirror.OWN_EXPORT if is_pending else mirror.PROPOSED_EXPORT, None)
    return gate("export", Cause.FOREIGN_EXPORT, mirror.FOREIGN_EXPORT, None, snapshot.head_moved_at)


def judge(snapshot: Snapshot) -> Findings:
    """Build the `export` gate and the notes for the status.

    It fails for a head that the mirror did not push.
    """
    record = snapshot.export
    if not _applies(snapshot):
        return Findings()
    if snapshot.pull.state != "open":
        ended = record and record.state != "open" and record.number != EXPORT_PULL
        return Findings(notes=[mirror.export_ended(record)] if record and ended else [])
    return Findings([_gate(snapshot)], notes=[mirror.HELD_BACK] if record and record.held_back else [])


def with_required_checks(snapshot: Snapshot, rules: Rules, plan: Plan) -> Plan:
    """Add the CLA check and the overall check to an export's plan: branch protection may require them."""
    if not _applies(snapshot) or snapshot.pull.state != "open":
        return plan
    checks = list(plan.checks)
    if rules.cla.is_on:
        checks.append(check_of(_gate(snapshot), rules.cla.check))
    if rules.land.check:
        checks.append(overall_check(snapshot.pull, rules.land.check, plan.gates))
    return replace(plan, checks=tuple(checks))
