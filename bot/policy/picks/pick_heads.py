"""Tells whose work the head of a revert or cherry-pick is. That the bot opened it proves nothing."""

from bot.model.decisions.picks import PushersSeen
from bot.model.decisions.trust import RebaseCompared
from bot.model.people import Account
from bot.model.picks import Pick
from bot.model.snapshot import Snapshot
from bot.policy.ledger import Ledger


def pick_of(snapshot: Snapshot) -> Pick | None:
    return record.pick if (record := snapshot.bot_pull) else None


def is_untouched(ledger: Ledger) -> bool | None:
    """Tell whether the head is the bot's own commit, or a clean rebase of it. None if that is not known."""
    record, pull = ledger.snapshot.bot_pull, ledger.pull
    if not (record and record.pick) or record.base != pull.base or ledger.base_change:
        return False
    if record.head == pull.head:
        return True
    compared = RebaseCompared(record.head, pull.head, pull.base)
    if not ledger.is_decided(compared):
        if (paths := ledger.ask.changed_since(record.head)) is None:
            return None
        ledger.remember(compared, paths)
    return ledger.recall(compared) == ()


def answerable(ledger: Ledger) -> Account | None:
    """Return the account that stands in for the author in matters of trust: the asker, if there is one."""
    return pick.request.asker if (pick := pick_of(ledger.snapshot)) else None


def landed_before(ledger: Ledger) -> set[str]:
    """Return the commits that only repeat or undo what has landed, and so need no contributor agreement."""
    if ledger.snapshot.origin != "pick" or not (record := ledger.snapshot.bot_pull):
        return set()
    if record.pick and record.pick.request.is_unvetted:
        return set()
    # Several commits can add up to the same change, and still put other work into the history.
    commits = {commit.id for commit in ledger.pull.commits or ()}
    return commits if len(commits) == 1 and is_untouched(ledger) else {record.head}


def authors_on_record(snapshot: Snapshot) -> set[int]:
    """Return the ids of those whose change a pull request is, as far as the records say."""
    pick, opener = pick_of(snapshot), snapshot.pull.author
    found = {*(pick.authors if pick else ()), *PushersSeen.everyone(snapshot.records.rulings)}
    if snapshot.is_mirrors:
        # The mirror opened it for whoever wrote its commits.
        found |= {account.id for account in snapshot.pull.people()}
    return found | ({opener.id} if opener else set())


def _suspects(ledger: Ledger) -> set[int]:
    """Return who may have pushed a head whose push GitHub did not announce."""
    pull, own = ledger.pull, landed_before(ledger)
    named = [one.account for commit in pull.commits or () if commit.id not in own for one in commit.authors]
    forced = [event.actor for event in pull.timeline if event.kind == "force_pushed"]
    return {account.id for account in (*named, *forced, answerable(ledger)) if account}


def bar_authors(ledger: Ledger) -> None:
    """Keep the change's authors, and anyone who has pushed other work here, from approving the head."""
    if ledger.snapshot.origin != "pick":
        return
    pick, pull = pick_of(ledger.snapshot), ledger.pull
    ledger.co_authors = frozenset(pick.authors if pick else ())
    if (untouched := is_untouched(ledger)) is True:
        return
    seen = PushersSeen(pull.head)
    if (
        untouched is False
        and not ledger.is_decided(seen)
        and (ids := ledger.ask.pushers_since(pull.created_at))
    ):
        ledger.remember(seen, tuple(sorted(ids)))
    pushers = PushersSeen.everyone(ledger.decisions.values())
    ledger.co_authors |= pushers | (set() if ledger.is_decided(seen) else _suspects(ledger))
    # An approval can be read before the push is announced.
    late = {grant.id for grant in ledger.granted("approve") if grant.account.id in pushers}
    ledger.revoke(lambda grant: grant.id in late)
