"""Implements `/revert`, `/cherry-pick` and the backport label, and decides what a request counts for."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from bot.config.loader.ref_names import is_ref_name
from bot.model.decisions.picks import CherryPickAsked, PickBranchRemoved, PickGranted, PickHandled
from bot.model.decisions.queue import MovedToFront
from bot.model.picks import LandedChange, PickRequest
from bot.model.records import ON_THE_BRANCH, Grant
from bot.model.snapshot import Snapshot
from bot.policy import restored, trust
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.commands.courtesy import is_courtesy
from bot.policy.ledger import Ledger
from bot.policy.picks import pick_heads
from bot.text import picks as text
from bot.text import replies

# A label on a pull request that landed long ago can be found long after anyone wanted its backport.
MAX_AGE = timedelta(days=7)
LONGEST_BRANCH = 200


def landed_change(snapshot: Snapshot) -> LandedChange | None:
    """Return where the pull request reached the public branch, if it has."""
    pull = snapshot.pull
    for one in reversed(snapshot.records.landings):
        is_latest = one.commit == pull.head or pull.state != "merged"
        if one.state in ("landed", "partly_landed") and one.landed_as and is_latest:
            return LandedChange(one.commit, one.base, one.landed_as, one.landed_on)
    merged = pull.state == "merged" and pull.merge_commit
    return LandedChange(pull.head, pull.base, pull.merge_commit) if merged else None


def _finally_landed(ledger: Ledger) -> LandedChange | None:
    """Like `landed_change`, but None while the pull request is open, as more of it may be to come."""
    return landed_change(ledger.snapshot) if ledger.pull.state != "open" else None


def _is_vetted(snapshot: Snapshot, landed: LandedChange) -> bool:
    """Tell whether a change is on the default branch, or passed the gates and was landed by the bot."""
    return landed.base == snapshot.repo.default_branch or any(
        (one.commit, one.base) == (landed.head, landed.base) and one.state in ON_THE_BRANCH
        for one in snapshot.records.landings
    )


def _send(ledger: Ledger, request: PickRequest, landed: LandedChange) -> None:
    closed = ledger.pull.last("closed")
    asked_afterwards = closed is not None and request.at >= closed.at and landed.head == ledger.pull.head
    approved = any(
        (grant.kind, grant.account, grant.commit) == ("approve", request.asker, landed.head)
        for grant in ledger.grants.values()
    )
    # Anyone with write access can merge anything into a branch of their own.
    is_unvetted = request.kind == "cherry-pick" and not _is_vetted(ledger.snapshot, landed)
    request = replace(request, seen=asked_afterwards or approved, is_unvetted=is_unvetted)
    ledger.send(request.cause, request.kind, names=(request.branch or landed.base,), feature="landing")
    ledger.outbox[-1] = replace(ledger.outbox[-1], pick=request)


def revert(call: CommandCall) -> None:
    if (landed := landed_change(call.ledger.snapshot)) is None:
        raise CommandRefused(text.NOT_LANDED)
    reason = "" if is_courtesy(call.rest) else call.rest[:200]
    _send(call.ledger, PickRequest("revert", call.act.id, call.act.at, call.actor, reason=reason), landed)


def _objection_to(ledger: Ledger, branch: str) -> str | None:
    if len(branch) > LONGEST_BRANCH or not is_ref_name(branch):
        return text.bad_branch(branch)
    return text.same_branch(branch) if branch == ledger.pull.base else None


def _take_branch(call: CommandCall) -> str | None:
    args = call.args[1:] if len(call.args) > 1 and call.args[0].lower() in ("to", "onto") else call.args
    call.args = args[1:]
    call.refuse_arguments()
    return args[0].rstrip(",.!").strip("`").removeprefix("refs/heads/") if args else None


def _handled(request: PickRequest) -> PickHandled:
    return PickHandled(f"{request.cause}:{request.branch}")


def _call_off(call: CommandCall) -> None:
    """Drop the cherry-picks that have not been passed on yet: all, or those to the branch that is named."""
    call.drop_courtesy()
    ledger, branch = call.ledger, _take_branch(call)
    # After an outage, a request and the landing can be read together with this command.
    unsent = [item.pick for item in ledger.outbox if item.pick and item.pick.kind == "cherry-pick"]
    waiting = [one for one, _ in _waiting_requests(ledger) if not ledger.is_decided(_handled(one))]
    dropped = [one for one in (*unsent, *waiting) if branch in (None, one.branch) and one.at <= call.act.at]
    if not dropped:
        raise CommandRefused(text.NONE_WAITING)
    for request in dropped:
        ledger.mark(_handled(request))
    ledger.outbox[:] = [item for item in ledger.outbox if item.pick not in dropped]
    call.answers.append(text.called_off(list(dict.fromkeys(one.branch for one in dropped))))


def cherry_pick(call: CommandCall) -> None:
    if call.cancel:
        _call_off(call)
        return
    ledger = call.ledger
    if (branch := _take_branch(call)) is None:
        raise CommandRefused(text.NEEDS_BRANCH)
    if objection := _objection_to(ledger, branch):
        raise CommandRefused(objection)
    if landed := _finally_landed(ledger):
        _send(ledger, PickRequest("cherry-pick", call.act.id, call.act.at, call.actor, branch), landed)
    elif ledger.pull.state == "closed":
        raise CommandRefused(text.CLOSED_UNLANDED)
    else:
        ledger.remember(CherryPickAsked(call.act.id, branch), call.actor)
        call.answers.append(text.will_cherry_pick([branch]))


def _waiting_requests(ledger: Ledger) -> Iterator[tuple[PickRequest, str]]:
    """Yield the cherry-picks that wait for the landing, each with the words for the act that asked."""
    for id, branch, asker, _ in CherryPickAsked.among(ledger.decisions.values()):
        # Its record has the time at which it was read, which may be after the landing that it came before.
        at = next((one.at for one in ledger.pull.timeline if one.id == id), ledger.pull.created_at)
        yield PickRequest("cherry-pick", id, at, asker, branch), replies.command("cherry-pick")
    prefix, pull = ledger.rules.land.backport_label_prefix, ledger.pull
    for label in pull.labels if prefix and ledger.rules.who_may("cherry-pick") else ():
        if prefix and label.lower().startswith(prefix.lower()):
            added = (one for one in reversed(pull.timeline) if (one.kind, one.text) == ("labeled", label))
            act = next(added, None)
            if act and act.actor and ledger.counts(act, "landing") and not restored.is_forgotten(ledger, act):
                request = PickRequest("cherry-pick", act.id, act.at, act.actor, label[len(prefix) :].strip())
                yield request, replies.label_act(label, True)


def follow_requests(ledger: Ledger) -> list[str]:
    """Ask for the cherry-picks whose time has come. Return the status note on those that still wait."""
    landed, closed, waiting = _finally_landed(ledger), ledger.pull.last("closed"), []
    if not ledger.has("landing") or (ledger.pull.state != "open" and not landed):
        return []
    for request, what in list(_waiting_requests(ledger)):
        handled = _handled(request)
        too_old = landed and closed and ledger.snapshot.now - max(request.at, closed.at) > MAX_AGE
        if too_old or ledger.is_decided(handled) or not request.asker:
            continue
        if (allowed := trust.may(ledger, request.asker, "cherry-pick")) is None:
            continue
        refusal = replies.not_allowed(ledger.rules.who_may("cherry-pick"))
        if objection := _objection_to(ledger, request.branch) if allowed else refusal:
            ledger.mark(handled)
            ledger.send(
                handled.id, "comment", replies.refusal(request.asker, what, objection), feature="landing"
            )
        elif landed:
            ledger.mark(handled)
            _send(ledger, request, landed)
        else:
            waiting.append(request.branch)
    return [text.will_cherry_pick(list(dict.fromkeys(waiting)))] if waiting else []


def grant_request(ledger: Ledger) -> None:
    """On the bot's revert or cherry-pick, store once what the request counts for.

    It is the asker's approval only if they may approve, meant the change as it landed, and are not its
    author, and only for the commit that is proven to be exact.
    """
    record = ledger.snapshot.bot_pull
    if not (record and (pick := record.pick)) or ledger.is_decided(granted := PickGranted(record.head)):
        return
    request, bot = pick.request, ledger.pull.author
    assert bot
    asker, approves = request.asker, False
    if asker and pick.exact and request.seen and not request.is_unvetted and asker.id not in pick.authors:
        if (allowed := trust.may(ledger, asker, "approve")) is None:
            return
        approves = allowed
    ledger.mark(granted)
    grant = Grant("approve", asker or bot, record.head, record.base, request.at, request.cause, "approve")
    if approves:
        ledger.grant(grant)
    if asker is None and pick.exact and ledger.rules.jobs:
        ledger.grant(replace(grant, kind="test", right="test", source="trust"))
    if asker and not asker.is_app:
        ledger.send(granted.id, "assign", names=(asker.login,), feature="landing")
    if request.kind == "revert" and ledger.rules.land.via != "none":
        ledger.remember(MovedToFront(request.cause), (asker or bot, f"reverts #{record.number}"))


def notes(ledger: Ledger) -> list[str]:
    """Return the status note that says how the bot's revert or cherry-pick stands."""
    record = ledger.snapshot.bot_pull
    if ledger.snapshot.origin != "pick" or (untouched := pick_heads.is_untouched(ledger)) is None:
        return []
    if not (record and record.pick):
        return [text.NO_RECORD]
    if not untouched:
        return [text.AMENDED]
    approves = any(grant.act == record.pick.request.cause for grant in ledger.granted("approve"))
    return [text.status_note(record.pick, record.number, approves)]


def remove_branch(ledger: Ledger) -> None:
    """Have the bot's branch deleted once its revert or cherry-pick has landed."""
    record, removed = ledger.snapshot.bot_pull, PickBranchRemoved(ledger.pull.head)
    if not (record and record.pick and ledger.has("landing")) or ledger.is_decided(removed):
        return
    if (landed := _finally_landed(ledger)) and landed.head == ledger.pull.head:
        ledger.mark(removed)
        ledger.send(removed.id, "delete_branch", landed.head, (record.branch,), feature="landing")
