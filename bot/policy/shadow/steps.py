"""Lists what the bot would do for a plan, for the shadow's report and the preview of going live."""

from collections.abc import Iterator, Mapping

from bot.config.rules.schema import Rules
from bot.model.plan import Plan
from bot.model.records import Grant, Hold, OutboxItem, OutboxKind
from bot.model.shadow import PlannedAction, StepKind
from bot.model.snapshot import Snapshot
from bot.model.writes import AddLabels, MoveCard, PutCheck, PutComment, RemoveLabel
from bot.policy import features
from bot.policy.difference import state_writes
from bot.text.phrases import plain

_STEP_KINDS: Mapping[OutboxKind, StepKind] = {
    "comment": "comment",
    "react": "react",
    "label": "add label",
    "unlabel": "remove label",
    "assign": "assign",
    "unassign": "unassign",
    "cc": "request review",
    "uncc": "withdraw review request",
    "close": "close",
    "reopen": "reopen",
    "retitle": "retitle",
    "edit": "edit comment",
    "retarget": "change base",
    "revert": "revert",
    "cherry-pick": "cherry-pick",
    "rebase": "rebase",
    "delete_branch": "delete branch",
}


def _outbox_action(item: OutboxItem) -> PlannedAction:
    base = "".join(item.names[1:])
    subjects = {"comment": plain(item.text), "edit": "", "reopen": "", "retarget": base, "rebase": base}
    subject = subjects.get(item.kind, ", ".join(item.names))
    return PlannedAction(item.feature or "commands", _STEP_KINDS[item.kind], subject)


def of_grant(rules: Rules, grant: Grant) -> PlannedAction:
    subject = f"{grant.kind} {grant.subject}".strip()
    return PlannedAction(features.of_grant(rules, grant), "grant", f"{subject}, by {grant.account.login}")


def of_hold(hold: Hold) -> PlannedAction:
    return PlannedAction("review", "hold", f"by {hold.account.login}")


def one_time(plan: Plan) -> dict[str, PlannedAction]:
    """Return the actions that happen once, each under an id that later plans give to the same action."""
    entries = plan.entries
    steps = {item.id: _outbox_action(item) for item in entries.errands}
    steps |= {request.id: PlannedAction("jobs", "run", request.job) for request in entries.runs}
    if entries.landing and entries.landing.state == "wanted":
        steps[f"land:{entries.landing.commit}"] = PlannedAction("landing", "land")
    return steps


def permissions(rules: Rules, plan: Plan) -> dict[str, PlannedAction]:
    given = {grant.id: of_grant(rules, grant) for grant in plan.entries.grants}
    return given | {f"hold:{hold.act}": of_hold(hold) for hold in plan.entries.holds}


def writes(snapshot: Snapshot, rules: Rules, plan: Plan) -> Iterator[PlannedAction]:
    """Yield the actions that would make GitHub show the plan."""
    for write in state_writes(snapshot, rules, plan):
        match write:
            case AddLabels(labels):
                owners = features.of_labels(rules, (label.name for label in labels))
                yield from (PlannedAction(feature, "add label", name) for name, feature in owners.items())
            case RemoveLabel(name):
                yield PlannedAction(features.of_labels(rules, [name])[name], "remove label", name)
            case PutCheck(check):
                state = check.conclusion or "pending"
                yield PlannedAction(features.of_check(rules, check.name), "check", f"{check.name}: {state}")
            case PutComment():
                yield PlannedAction("status", "status comment")
            case MoveCard(column=column):
                yield PlannedAction("board", "move card", column)
