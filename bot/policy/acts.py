"""One-shot acts from the timeline: commands, reviews, labels that are buttons, and re-run buttons.

Each is judged once, in order, and its ruling is stored under its id.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from bot.config.commands import COMMANDS
from bot.model.people import Account
from bot.model.pulls import Event
from bot.policy import jobs, trust
from bot.policy.call import Call, Refusal
from bot.policy.commands import HANDLERS
from bot.policy.inquiry import Unanswered, known
from bot.policy.ledger import Ledger
from bot.policy.syntax import Command, find_commands
from bot.text import replies

MAX_COMMANDS = 20
MAX_REPLIES_AN_HOUR = 20
_REPLIED = ("replied",)


def _attempt(call: Call, what: str, handler: Callable[[Call], None] | None = None) -> bool:
    try:
        call.require_right()
        (handler or HANDLERS[call.name])(call)
    except Refusal as refusal:
        call.answers.append(replies.refusal(call.actor, what, str(refusal)))
        return False
    return True


def _call_for(ledger: Ledger, act: Event, actor: Account, command: Command, name: str) -> Call:
    spec, args = COMMANDS[name], command.args
    # For a hold, only the bare word cancels: "/hold cancel the release first" gives a reason.
    said_cancel = "cancel" in spec.arguments and [
        arg.lower() for arg in (args[:1] if name == "cc" else args)
    ] == ["cancel"]
    cancel = said_cancel or command.typed in spec.cancel_aliases
    return Call(ledger, act, actor, name, args[1:] if said_cancel else args, command.rest, cancel)


def _run_commands(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> list[bool]:
    """Whether each command of ours in the text was accepted."""
    results = []
    commands = [
        command
        for command in (() if act.edited else find_commands(act.text))
        if (name := command.name or command.near_miss) and ledger.rules.who_may(name)
    ]
    for command in commands[:MAX_COMMANDS]:
        if command.name:
            call = replace(_call_for(ledger, act, actor, command, command.name), answers=answers)
            results.append(_attempt(call, replies.command(command.typed)))
        elif command.near_miss:
            answers.append(replies.near_miss(actor, command.typed, command.near_miss))
            results.append(False)
    if len(commands) > MAX_COMMANDS:
        answers.append(replies.too_many(actor, MAX_COMMANDS))
    return results


def _count_verdict(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> str:
    """A review by someone without the right is an opinion: it neither counts nor gets a refusal."""
    rules = ledger.rules
    if not (rules.wants_review or rules.wants_landing or rules.trust.test_on_approval):
        return ""
    if act.verdict not in ("approved", "changes_requested") or ledger.is_author(actor):
        return ""
    if not known(trust.may(ledger, actor, "approve")):
        return "opinion"
    if act.verdict == "changes_requested":
        ledger.revoke(lambda grant: grant.kind in ("approve", "land") and grant.account.id == actor.id)
        return "objection"
    if not any(grant.act == act.id for grant in ledger.granted("approve")):
        _attempt(Call(ledger, act, actor, "approve", answers=answers), "your approval")
    return "approval"


def _ready_label_added(call: Call) -> None:
    HANDLERS["merge"](call)
    if not call.ledger.is_author(call.actor) and call.may("approve"):
        call.grant("approve", None, right="approve")
    if call.may("test"):
        call.grant("test", None, right="test")


def _ready_label_removed(call: Call) -> None:
    acts = {grant.act for grant in call.ledger.grants.values() if grant.kind == "land"}
    call.ledger.revoke(lambda grant: grant.kind != "test" and grant.act in acts)


def _press(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> str:
    """A label or a button that stands for a command."""
    rules, has_jobs = ledger.rules, bool(jobs.pull_request_jobs(ledger.rules))
    if act.kind == "rerun":
        if not has_jobs or (act.text and act.text not in jobs.pull_request_jobs(rules)):
            return ""
        args = tuple(filter(None, (act.text, act.commit)))
        call = Call(ledger, act, actor, "retest", args, answers=answers)
        return "accepted" if _attempt(call, "the re-run button") else "refused"
    buttons: list[tuple[str, str | None, str, Callable[[Call], None] | None]] = [
        ("labeled", rules.trust.force_run_label if has_jobs else None, "test", None),
        ("labeled", rules.trust.run_label if has_jobs else None, "ok-to-test", None),
        ("labeled", rules.land.label, "merge", _ready_label_added),
        ("unlabeled", rules.land.label, "merge", _ready_label_removed),
        ("labeled", rules.review.hold_label, "hold", None),
        ("unlabeled", rules.review.hold_label if ledger.holds else None, "unhold", None),
    ]
    for kind, label, name, handler in buttons:
        if kind == act.kind and label and label.lower() == act.text.lower():
            call = Call(ledger, act, actor, name, answers=answers)
            accepted = _attempt(call, replies.label_act(label, kind == "labeled"), handler)
            return "accepted" if accepted else "refused"
    return ""


def _may_reply(ledger: Ledger) -> bool:
    since = ledger.snapshot.now - timedelta(hours=1)
    recent = sum(ruling.details == _REPLIED and ruling.at > since for ruling in ledger.rulings.values())
    return recent < MAX_REPLIES_AN_HOUR


def _judge(ledger: Ledger, act: Event, actor: Account) -> None:
    answers: list[str] = []
    unnamed_app = actor.is_app and not trust.app_rights(ledger, actor)
    if act.at < ledger.snapshot.records.live_since:
        # An old objection still stands, since ignoring it would let more through, not less.
        outcome = _count_verdict(ledger, act, actor, answers) if act.verdict == "changes_requested" else ""
    elif act.kind in ("comment", "review"):
        results = [] if unnamed_app else _run_commands(ledger, act, actor, answers)
        outcome = _count_verdict(ledger, act, actor, answers)
        if results:
            ledger.send(act.id, "react", act.id, ("THUMBS_UP" if all(results) else "CONFUSED",))
            outcome = outcome or ("accepted" if all(results) else "refused")
    else:
        outcome = _press(ledger, act, actor, answers)
    # Answering another App could start a conversation that never ends.
    replying = (bool(answers) or act.id in ledger.why_asked) and not unnamed_app and _may_reply(ledger)
    if not replying:
        ledger.why_asked = [id for id in ledger.why_asked if id != act.id]
    elif answers:
        ledger.send(act.id, "comment", "\n\n".join(dict.fromkeys(answers)))
    # An act that meant nothing is ruled on too, so that a later change of rules cannot give it a meaning.
    ledger.rule(act.id, outcome or "nothing", _REPLIED if replying else ())


def _is_act(ledger: Ledger, event: Event) -> bool:
    if event.id in ledger.rulings or event.actor is None or ledger.snapshot.is_bot(event.actor):
        return False
    if event.kind == "comment":
        return bool(find_commands(event.text))
    return event.kind in ("review", "labeled", "unlabeled", "rerun")


def take_acts(ledger: Ledger) -> tuple[Ledger, bool]:
    """The ledger after all new acts; or as it was, and False, if one of them cannot be judged yet."""
    trial = ledger.draft()
    try:
        for event in ledger.pull.timeline:
            if _is_act(trial, event) and event.actor:
                _judge(trial, event, event.actor)
    except Unanswered:
        return ledger, False
    return trial, True


def pass_over_acts(ledger: Ledger) -> None:
    """What is said on a closed pull request must not take effect when it is reopened."""
    for event in ledger.pull.timeline:
        if _is_act(ledger, event) and event.verdict != "changes_requested":
            ledger.rule(event.id, "closed")
