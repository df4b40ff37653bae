"""Decides who may grant what, which commit an act applies to, and what happens to grants after a push."""

from dataclasses import replace
from datetime import timedelta

from bot.config.rules.commands import COMMANDS
from bot.config.rules.schema import Rules
from bot.model.decisions.trust import AuthorTrust, RebaseCompared
from bot.model.people import Account, GrantKind, Role
from bot.model.pulls import Event
from bot.model.records import Grant
from bot.policy.inquiry import Inquiry, known
from bot.policy.ledger import Ledger
from bot.policy.picks import pick_heads
from bot.text import gates, replies

# Comparing an old commit with the head costs a fetch, so only the newest few are tried.
MAX_REBASE_PROOFS = 5
# Each rebase that keeps a permission to test starts the jobs again, at the author's will.
MAX_TESTED_REBASES = 5
_TICK = timedelta(seconds=1)


def app_rights(rules: Rules, account: Account) -> tuple[str, ...]:
    """Return the kinds of grant that the rules let this App give."""
    return next(
        (kinds for app, kinds in rules.trust.apps.items() if app.lower() == account.login.lower()), ()
    )


def rules_allow(rules: Rules, ask: Inquiry, account: Account, command: str) -> bool | None:
    """Tell whether the account may use the command. None means that its rights have yet to be read."""
    if account.is_app:
        return COMMANDS[command].grants in app_rights(rules, account)
    return ask.is_one_of(account, rules.who_may(command))


def may(ledger: Ledger, account: Account, command: str) -> bool | None:
    """Tell whether the account may use the command on this pull request."""
    return rules_allow(ledger.rules, ledger.ask, account, command)


def _head_is_borrowed(ledger: Ledger) -> bool:
    """Tell whether the head is in someone else's fork.

    Others can push to such a fork, so trust in the author does not cover it.
    """
    trusted_forks = map(str.lower, ledger.rules.trust.forks)
    return ledger.pull.borrowed_head and ledger.pull.head_owner.lower() not in trusted_forks


def _author_can_write(ledger: Ledger) -> bool | None:
    author = ledger.pull.author
    if author is None or author.is_app or _head_is_borrowed(ledger):
        return False
    return ledger.ask.has_role(author, Role.WRITE)


def _author_is_trusted(ledger: Ledger) -> bool | None:
    author = ledger.pull.author
    if ledger.snapshot.origin == "pick":
        # The bot's own commit is as trusted as if the asker had opened it. Nothing pushed on top of it is.
        if not (untouched := pick_heads.is_untouched(ledger)):
            return untouched
        author = pick_heads.answerable(ledger)
    if author is None or _head_is_borrowed(ledger):
        return False
    if author.is_app:
        return "test" in app_rights(ledger.rules, author)
    return ledger.ask.is_one_of(author, ("write", *ledger.rules.trust.teams))


def _never_moved(ledger: Ledger) -> bool:
    """Tell whether the head is provably the only one that the pull request has had.

    Only a force push can bring an earlier head back, and the timeline lists those.
    """
    return ledger.snapshot.records.opened_with_head and not ledger.pull.last("force_pushed", "closed")


def doubt_about_commit(ledger: Ledger, act: Event, names_head: bool, kind: GrantKind) -> str | None:
    """Return why an act may not have meant the head, or None if it did."""
    head, base_change = ledger.pull.head, ledger.base_change
    if base_change and base_change.at >= act.at:
        return replies.BASE_CHANGED
    if names_head:
        return None
    # GitHub's times are whole seconds, so a push in the act's own second may have come after it.
    since_push = None if _never_moved(ledger) else act.at - ledger.snapshot.head_moved_at
    pushed_after = since_push is not None and since_push <= timedelta()
    if pushed_after or (act.kind in ("review", "review_comment") and act.commit != head):
        return replies.HEAD_MOVED_AFTER
    settle = ledger.rules.trust.settle
    if since_push is not None and since_push < settle:
        doubt = replies.head_not_settled(settle)
    elif base_change and act.at - base_change.at < settle:
        doubt = replies.BASE_CHANGED
    else:
        return None
    return None if known((_author_is_trusted if kind == "test" else _author_can_write)(ledger)) else doubt


def _author_trust(ledger: Ledger) -> AuthorTrust:
    pull, trust, change = ledger.pull, ledger.rules.trust, ledger.base_change
    return AuthorTrust(pull.head, pull.base, change.id if change else None, trust.teams, trust.apps)


def author_trusted(ledger: Ledger) -> bool:
    return ledger.recall(_author_trust(ledger)) is True


def grant_trusted_author(ledger: Ledger) -> None:
    """Read the author's rights once for each head, and let a trusted author's commit be tested."""
    decision, pull = _author_trust(ledger), ledger.pull
    has_jobs = ledger.rules.jobs and ledger.has("jobs")
    if ledger.is_decided(decision) or not has_jobs or (trusted := _author_is_trusted(ledger)) is None:
        return
    ledger.remember(decision, trusted)
    if trusted and pull.author:
        now = ledger.snapshot.now
        at = max(now, ledger.base_change.at + _TICK) if ledger.base_change else now
        ledger.grant(
            Grant("test", pull.author, pull.head, pull.base, at, decision.id, "test", source="trust")
        )


def _left_behind(ledger: Ledger) -> list[Grant]:
    """Return people's grants for earlier commits that have no counterpart on the head, newest first."""
    grants = [
        grant
        for grant in ledger.grants.values()
        if grant.source == "act"
        and grant.kind not in ("override", "try")
        and (
            not ledger.on_this_base(grant) or replace(grant, commit=ledger.pull.head).id not in ledger.grants
        )
    ]
    return sorted(grants, key=lambda grant: grant.at, reverse=True)


def _rebase(ledger: Ledger, commit: str) -> RebaseCompared:
    return RebaseCompared(commit, ledger.pull.head, ledger.pull.base)


def carry_over_rebase(ledger: Ledger) -> None:
    """Derive a grant for the head from one for an earlier commit, if the change is exactly the same."""
    behind = [grant for grant in _left_behind(ledger) if ledger.on_this_base(grant)]
    for commit in list(dict.fromkeys(grant.commit for grant in behind))[:MAX_REBASE_PROOFS]:
        compared = _rebase(ledger, commit)
        if not ledger.is_decided(compared) and (paths := ledger.ask.changed_since(commit)) is not None:
            ledger.remember(compared, paths)
    for grant in behind:
        is_same_change = ledger.recall(_rebase(ledger, grant.commit)) == ()
        commits = {
            other.commit for other in ledger.grants.values() if (other.act, other.kind) == (grant.act, "test")
        }
        used_up = grant.kind == "test" and len(commits - {ledger.pull.head}) > MAX_TESTED_REBASES
        if is_same_change and not used_up and _keeps_right(ledger, grant):
            ledger.grant(replace(grant, commit=ledger.pull.head, source="rebase"))


def keep_approvals(ledger: Ledger) -> None:
    """Where the rules choose that, derive approvals of the head from those before the author's own pushes."""
    if not ledger.rules.trust.keep_approvals:
        ledger.revoke(lambda grant: grant.source == "kept")
        return
    pull = ledger.pull
    # The bot pushes to an author's branch only for `/rebase`, which changes nothing.
    forced = (event.actor for event in pull.timeline if event.kind == "force_pushed")
    rebaser = {str(actor.id) for actor in forced if actor and ledger.snapshot.is_bot(actor)}
    for grant in _left_behind(ledger):
        if grant.kind != "approve" or not ledger.on_this_base(grant) or not _author_can_write(ledger):
            continue
        pushers = set(ledger.ask.pushers_since(grant.at) or ()) - rebaser
        if pull.author and pushers == {str(pull.author.id)} and _keeps_right(ledger, grant):
            ledger.grant(replace(grant, commit=pull.head, source="kept"))


def _keeps_right(ledger: Ledger, grant: Grant) -> bool | None:
    """Read the giver's right again, and revoke the grant if it is gone."""
    allowed = may(ledger, grant.account, grant.right)
    if allowed is False:
        ledger.revoke(lambda other: (other.act, other.kind) == (grant.act, grant.kind))
    return allowed


def confirm_rights(ledger: Ledger) -> bool:
    """Read every giver's right again before landing. Return False if one could not be read.

    A kept approval rests on the author's write access too.
    """
    kinds: tuple[GrantKind, ...] = ("approve", "land", "override")
    grants = [grant for kind in kinds for grant in ledger.granted(kind)]
    rights = [_keeps_right(ledger, grant) for grant in grants]
    if any(grant.source == "kept" for grant in grants):
        rights.append(can_write := _author_can_write(ledger))
        ledger.revoke(lambda grant: grant.source == "kept" and can_write is False)
    return None not in rights


def lapses(ledger: Ledger, kind: GrantKind) -> list[str]:
    """Explain what became of the earlier grants of people who have given none for the head."""
    seen = {grant.account.id for grant in ledger.granted(kind)}
    notes = []
    for grant in _left_behind(ledger):
        if grant.kind == kind and grant.account.id not in seen:
            seen.add(grant.account.id)
            paths = ledger.recall(_rebase(ledger, grant.commit)) or ()
            notes.append(gates.lapsed(grant, paths if ledger.on_this_base(grant) else None))
    return notes[:3]
