"""Pull requests that the bot opened for pending internal changes: tested here, and landed elsewhere."""

from dataclasses import replace

from bot.config.rules.schema import LandRules, Rules
from bot.model.plan import Gate, Plan
from bot.model.snapshot import Snapshot
from bot.policy.findings import Findings, check_of, gate
from bot.policy.landing import overall_check
from bot.text import mirror

# They ask things of a contributor or a reviewer, and these pull requests have neither.
_FOR_PEOPLE = ("cla", "review", "assign", "reviewers", "comments", "stale", "board")


def rules_for(snapshot: Snapshot, rules: Rules) -> Rules:
    """The rules less all that would land the bot's own pull request. Only the mirror's head is trusted."""
    if snapshot.origin == "contributor":
        return rules
    login = snapshot.bot_login
    apps = {app: rights for app, rights in rules.trust.apps.items() if app.lower() != login.lower()}
    if snapshot.origin == "mirror":
        apps[login] = ("test",)
    unset = Rules(version=rules.version)
    changes = {name: getattr(unset, name) for name in _FOR_PEOPLE} | {
        "land": LandRules().model_copy(update={"checks": rules.land.checks}),
        "trust": rules.trust.model_copy(update={"apps": apps}),
        # A hold would promise what the bot cannot keep.
        "commands": {**rules.commands, "hold": ()},
    }
    return rules.model_copy(update=changes)


def _gate(snapshot: Snapshot) -> Gate:
    if snapshot.origin == "mirror":
        return gate("export", "passed", mirror.OWN_EXPORT, None)
    return gate("export", "failed", mirror.FOREIGN_EXPORT, None, snapshot.head_moved_at)


def judge(snapshot: Snapshot) -> Findings:
    record = snapshot.export
    if snapshot.origin == "contributor":
        return Findings()
    if snapshot.pull.state != "open":
        return Findings(notes=[mirror.export_ended(record)] if record and record.state != "open" else [])
    return Findings([_gate(snapshot)], notes=[mirror.HELD_BACK] if record and record.held_back else [])


def with_required_checks(snapshot: Snapshot, rules: Rules, plan: Plan) -> Plan:
    """A branch's rules may require the CLA check and the overall one, so they report here too."""
    if snapshot.origin == "contributor" or snapshot.pull.state != "open":
        return plan
    checks = list(plan.checks)
    if rules.cla.is_on:
        checks.append(check_of(_gate(snapshot), rules.cla.check))
    if rules.land.check:
        checks.append(overall_check(snapshot.pull, rules.land.check, plan.gates))
    return replace(plan, checks=tuple(checks))
