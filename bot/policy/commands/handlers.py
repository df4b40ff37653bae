"""Maps each command to its handler, and implements the short ones. The caller has checked the right."""

import re
from collections.abc import Callable, Collection

from bot.config.rules.commands import COMMANDS
from bot.config.rules.consistency import label_owners, steers_gates
from bot.config.rules.features import OWNERS_GATE, PARENT_GATE
from bot.config.rules.schema import Rules
from bot.model.cla import Signature
from bot.model.decisions.queue import MovedToFront
from bot.model.modes import Feature
from bot.model.people import Role
from bot.model.records import Hold, OutboxKind
from bot.policy import cla, features
from bot.policy.commands import job_commands, open_close
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.commands.courtesy import is_courtesy
from bot.policy.inquiry import known
from bot.policy.picks import picks, rebase
from bot.policy.runs import jobs, try_jobs
from bot.text import replies
from bot.text.picks import OWN_WORK
from bot.text.queue import members as queue

MAX_NAMES = 10
_LOGIN = re.compile(r"[\w-]{1,39}(/[\w-][\w.-]*)?", re.ASCII)


def help_table(rules: Rules, dormant: Collection[Feature] = ()) -> str:
    return replies.help_table(
        (f"/{name} {spec.arguments}".strip(), spec.summary, who, (*spec.aliases, *spec.cancel_aliases))
        for name, spec in COMMANDS.items()
        if (who := rules.who_may(name)) and features.of_command(name) not in dormant
    )


def _help(call: CommandCall) -> None:
    rules = call.ledger.rules
    if call.typed == "help":
        call.answers.append(help_table(rules, call.ledger.snapshot.dormant))
    else:
        usual = jobs.pull_request_jobs(rules)
        listed = {
            name: rule.required if name in usual else None for name, rule in jobs.askable_jobs(rules).items()
        }
        call.answers.append(replies.job_list(listed, rules.who_may("test")))


def _why(call: CommandCall) -> None:
    if call.ledger.pull.state != "open":
        call.answers.append(replies.nothing_to_explain(call.ledger.pull.state))
    elif call.act.id not in call.ledger.why_asked:
        call.ledger.why_asked.append(call.act.id)


def _approve(call: CommandCall) -> None:
    ledger = call.ledger
    if call.cancel:
        if not ledger.revoke(lambda grant: grant.kind == "approve" and grant.account.id == call.actor.id):
            raise CommandRefused(replies.NOTHING_TO_WITHDRAW)
        return
    if ledger.wrote(call.actor):
        raise CommandRefused(replies.OWN_APPROVAL if ledger.is_author(call.actor) else OWN_WORK)
    named = call.take_commit()
    # Prow's way to say that no issue is linked, which is never asked for here.
    call.args = tuple(arg for arg in call.args if arg.lower() != "no-issue")
    call.refuse_arguments()
    call.grant("approve", named)
    if ledger.rules.trust.test_on_approval and call.may("test"):
        call.grant("test", named, right="test")


def _hold(call: CommandCall) -> None:
    if call.cancel:
        _unhold(call)
        return
    ledger = call.ledger
    ledger.holds = {
        act: hold
        for act, hold in ledger.holds.items()
        if hold.account.id != call.actor.id or hold.at > call.act.at
    }
    ledger.holds[call.act.id] = Hold(call.act.id, call.actor, call.act.at, call.rest[:200])


def _unhold(call: CommandCall) -> None:
    ledger = call.ledger
    # An act can be read late, and must not lift a hold that came after it.
    later = {act: hold for act, hold in ledger.holds.items() if hold.at > call.act.at}
    holds = {act: hold for act, hold in ledger.holds.items() if act not in later}
    if not holds:
        raise CommandRefused(replies.NO_HOLD)
    others = {act: hold for act, hold in holds.items() if hold.account.id != call.actor.id}
    if others and ledger.is_author(call.actor):
        lifts_all = known(ledger.ask.has_role(call.actor, Role.ADMIN))
    else:
        lifters = [entry for entry in ledger.rules.who_may("unhold") if entry not in ("anyone", "author")]
        lifts_all = not others or known(ledger.ask.is_one_of(call.actor, lifters or ["write"]))
    if not lifts_all and len(others) == len(holds):
        raise CommandRefused(replies.held_by_others(hold.account for hold in others.values()))
    ledger.holds = later if lifts_all else others | later


def _change_labels(call: CommandCall) -> None:
    ledger, rules = call.ledger, call.ledger.rules
    if not call.args:
        raise CommandRefused(replies.NEEDS_LABEL)
    owned = [name for name, _ in label_owners(rules)]
    existing = {*known(ledger.ask.repo_labels()), *rules.labels, *owned}
    names = call.take_names("label", existing)
    if not names:
        raise CommandRefused(replies.NEEDS_LABEL)
    if len(names) > MAX_NAMES:
        raise CommandRefused(replies.too_many_names(MAX_NAMES))
    by_hand = {name.lower() for name, rule in rules.labels.items() if rule.keep or not rule.when}
    guarded = {name.lower() for name, steps in label_owners(rules) if steps[0] != "labels"}
    guarded |= {name.lower() for name in owned} - by_hand
    for name in names:
        if name.lower() in guarded or steers_gates(rules, name):
            raise CommandRefused(replies.label_is_guarded(name))
    ledger.send(call.act.id, "label" if call.name == "label" else "unlabel", names=tuple(names))


def _change_people(call: CommandCall) -> None:
    args = call.args
    end = next(at for at in range(len(args) + 1) if is_courtesy(" ".join(args[at : at + 50])))
    args = ("@" + call.actor.login,) if [arg.lower() for arg in args[:end]] == ["me"] else args[:end]
    typed = [word.removeprefix("@") for arg in args for word in arg.split(",") if word]
    names = tuple(dict.fromkeys(typed or [call.actor.login]))
    if len(names) > MAX_NAMES:
        raise CommandRefused(replies.too_many_names(MAX_NAMES))
    kind: OutboxKind = "assign" if call.name == "assign" else "unassign"
    if call.name == "cc":
        kind = "uncc" if call.cancel else "cc"
    author = call.ledger.pull.author
    for name in names:
        if not _LOGIN.fullmatch(name) or ("/" in name and call.name != "cc"):
            raise CommandRefused(replies.not_a_login(name))
    if kind == "cc" and author and author.login.lower() in map(str.lower, names):
        if not (names := tuple(name for name in names if name.lower() != author.login.lower())):
            raise CommandRefused(replies.own_review(author))
        call.answers.append(replies.own_review(author))
    call.ledger.send(call.act.id, kind, names=names)


def _cla(call: CommandCall) -> None:
    ledger = call.ledger
    agreement = cla.agreement(ledger)
    if agreement is None:
        raise CommandRefused(replies.NO_AGREEMENT)
    words = [arg.lower() for arg in call.args]
    words = [] if is_courtesy(call.rest) else words
    if words in ([], ["check"]):
        return
    if words != ["sign"]:
        raise CommandRefused(replies.unexpected(call.rest, "cla", COMMANDS["cla"].arguments))
    if not agreement.by_comment:
        raise CommandRefused(cla.page_only(ledger, agreement))
    if not cla.shown_by(ledger, agreement, call.act.at):
        raise CommandRefused(replies.read_agreement_first(ledger.rules.cla.check))
    evidence = f"{call.act.kind} {call.act.id} on {ledger.pull.url}"
    ledger.signatures.append(
        Signature(agreement.id, agreement.version, agreement.sha256, call.actor, call.act.at, evidence)
    )


def _sync(call: CommandCall) -> None:
    call.require_head(call.take_commit())
    call.refuse_arguments()
    landing = call.ledger.head_landing()
    if landing is None or landing.state not in ("failed", "waiting"):
        raise CommandRefused(replies.NO_FAILED_LANDING)
    call.ledger.retry_landing = True


def warn_if_still_landing(call: CommandCall) -> None:
    if call.ledger.rules.land.auto and call.ledger.granted("approve") and not call.ledger.holds:
        call.answers.append(replies.still_landing(call.actor))


def _merge(call: CommandCall) -> None:
    ledger = call.ledger
    if not ledger.rules.wants_landing:
        raise CommandRefused(replies.NO_LANDING)
    if call.cancel:
        withdrawn = ledger.revoke(lambda grant: grant.kind == "land")
        warn_if_still_landing(call)
        if not withdrawn:
            raise CommandRefused(replies.NOTHING_TO_WITHDRAW)
        return
    named = call.take_commit()
    call.refuse_arguments()
    call.grant("land", named)
    ledger.retry_landing = True


def _prioritise(call: CommandCall) -> None:
    if call.ledger.rules.land.via == "none":
        raise CommandRefused(queue.NO_QUEUE)
    call.ledger.remember(MovedToFront(call.act.id), (call.actor, call.rest[:200]))


def _override(call: CommandCall) -> None:
    rules = call.ledger.rules
    named = call.take_commit()
    args = call.args
    if not args:
        raise CommandRefused(replies.NEEDS_REASON)
    checks = [*jobs.pull_request_jobs(rules), *(check.name for check in rules.land.checks)]
    checks += [OWNERS_GATE] if rules.review.code_owners else []
    checks += [PARENT_GATE] if call.ledger.snapshot.parent else []
    checks += [rules.cla.check] if rules.cla.is_on else []
    check = call.take_name(
        "check", [name for name in checks if call.ledger.has(features.of_check(rules, name))]
    )
    if not (reason := " ".join(call.args)):
        raise CommandRefused(replies.NEEDS_REASON)
    call.args = args
    call.grant("override", named, subject=check, reason=reason[:200])


HANDLERS: dict[str, Callable[[CommandCall], None]] = {
    "help": _help,
    "why": _why,
    "ok-to-test": job_commands.ok_to_test,
    "test": job_commands.test,
    "try": try_jobs.try_job,
    "retest": job_commands.retest,
    "cancel": job_commands.cancel,
    "lgtm": _approve,
    "approve": _approve,
    "hold": _hold,
    "unhold": _unhold,
    "label": _change_labels,
    "remove-label": _change_labels,
    "assign": _change_people,
    "unassign": _change_people,
    "cc": _change_people,
    "retitle": open_close.retitle,
    "close": open_close.close,
    "reopen": open_close.reopen,
    "cla": _cla,
    "sync": _sync,
    "merge": _merge,
    "prioritise": _prioritise,
    "revert": picks.revert,
    "cherry-pick": picks.cherry_pick,
    "rebase": rebase.rebase,
    "override": _override,
}
