"""The contributor agreement: the opener, every author and every co-author must have signed."""

from datetime import datetime

from bot.model.cla import Agreement
from bot.model.people import Account
from bot.model.plan import GateState
from bot.model.pulls import Identity
from bot.policy.findings import Findings, check_of, gate
from bot.policy.ledger import Ledger, digest
from bot.text import cla as text
from bot.text import gates


def agreement(ledger: Ledger) -> Agreement | None:
    return next((one for one in ledger.snapshot.agreements if one.id == ledger.rules.cla.agreement), None)


def _shown_ruling_id(agreement: Agreement) -> str:
    return f"cla-shown:{digest(agreement.id, agreement.version, agreement.sha256)}"


def shown_by(ledger: Ledger, agreement: Agreement, at: datetime) -> bool:
    """Whether this very text had been shown here, so that nobody signs what they could not have read."""
    ruling = ledger.rulings.get(_shown_ruling_id(agreement))
    return ruling is not None and ruling.at.replace(microsecond=0) <= at


def _missing(
    ledger: Ledger, agreement: Agreement
) -> tuple[dict[Account, list[str]], dict[Identity, list[str]]]:
    """The accounts that have not signed and the identities that have no account, each with its commits."""
    exempt = {entry.lower().removeprefix("@") for entry in ledger.rules.cla.exempt}
    signed = {
        signature.account.id
        for signature in (*ledger.snapshot.records.signatures, *ledger.signatures)
        if (signature.agreement, signature.version) == (agreement.id, agreement.version)
    }
    accounts: dict[int, Account] = {}
    unsigned: dict[Account, list[str]] = {}
    unlinked: dict[Identity, list[str]] = {}

    def require(account: Account, *commits: str) -> None:
        account = accounts.setdefault(account.id, account)
        if account.id not in signed and account.login.lower() not in exempt:
            unsigned.setdefault(account, []).extend(commits)

    if opener := ledger.pull.author:
        require(opener)
    for commit in ledger.pull.commits or ():
        for identity in dict.fromkeys(commit.authors):
            if "@" in identity.email and identity.email.lower() in exempt:
                continue
            if identity.account:
                require(identity.account, commit.id)
            else:
                unlinked.setdefault(identity, []).append(commit.id)
    return unsigned, unlinked


def judge(ledger: Ledger) -> Findings:
    rules, pull, url = ledger.rules.cla, ledger.pull, ledger.snapshot.public_url
    if rules.agreement is None:
        return Findings()
    state: GateState = "failed"
    title, details = "", []
    if override := ledger.override(rules.check):
        state, words = "passed", gates.overridden(override)
    elif (current := agreement(ledger)) is None:
        words = text.undefined(rules.agreement)
    elif not text.can_show(current, url):
        words = text.too_long(current)
    else:
        ledger.rule(_shown_ruling_id(current), "shown")
        unsigned, unlinked = _missing(ledger, current)
        details = [text.details(unsigned, unlinked, pull.author), text.agreement_section(current, url)]
        if unsigned or unlinked:
            words = text.missing(list(unsigned), list(unlinked), current, rules.check, url)
            title = text.title(len(unsigned) + len(unlinked))
        elif pull.commits is None:
            state, words = "waiting", text.unreadable(pull.commit_count)
        elif pull.author is None:
            words = text.DELETED_OPENER
        else:
            state, words = "passed", text.SIGNED
    found = gate(
        rules.check, state, words, ledger.rules.place("cla", "agreement"), ledger.snapshot.head_moved_at
    )
    return Findings([found], [check_of(found, title=title, details="\n\n".join(filter(None, details)))])
