"""The CLA check's wording. It is public, so it names no employer and nothing from the signing form."""

from collections.abc import Mapping, Sequence
from typing import Literal
from urllib.parse import quote

from bot.model.cla import Agreement
from bot.model.people import Account
from bot.model.pulls import Identity
from bot.text.escape import block, code
from bot.text.gates import Words
from bot.text.phrases import codes, count, joined, person, short

WhyUncovered = Literal["unsigned", "outdated", "revoked", "company lapsed"]
"""Why someone is not covered."""
_PAST = {
    "outdated": "signed only an earlier version",
    "revoked": "had their signature revoked",
    "company lapsed": "is listed by a company that has not signed this version",
}
_COMPANY_SIGNS = "The company signs this version, and the operator records that"
_INLINE_BYTES = 40_000
# Few enough that the longest rows leave room in a check for a whole quoted agreement.
_MAX_ROWS = 20
SIGNED: Words = ("Everyone has signed", "")
EXEMPT: Words = ("Everyone is exempt", "")
DELETED_OPENER: Words = ("The opener's account is deleted", "An admin can use `/override`.")
LABEL_REASONS = {
    "passed": "the CLA check passes",
    "failed": "the CLA check fails",
    "waiting": "the CLA check has no verdict yet",
}
_NO_SIGN_IN = "The agreement is signed on its page, so the operator must set up sign-in."


def undefined(name: str) -> Words:
    return f"The operator has not given this repository an agreement called {code(name)}", (
        "The operator defines it, or a maintainer mends `cla.agreement`."
    )


def unreadable(commits: int) -> Words:
    if commits > 250:
        return f"The authors of these {commits:,} commits could not all be read", (
            "Pullwright keeps trying. If this stays, split the pull request, or ask an admin for `/override`."
        )
    return "The commits' authors could not all be read", "Pullwright keeps trying."


def can_show(agreement: Agreement, public_url: str | None) -> bool:
    return bool(public_url) or len(agreement.text.encode()) <= _INLINE_BYTES


def too_long(agreement: Agreement) -> Words:
    return f"The agreement {code(agreement.id)} is too long to show in a check", (
        "The operator sets `PULLWRIGHT_PUBLIC_URL`, so that it can be linked."
    )


def _link(agreement: Agreement, public_url: str | None) -> str:
    return f"[the agreement]({public_url}/cla/{quote(agreement.id, safe='')})"


def _how_to_sign(agreement: Agreement, check: str, url: str | None) -> str:
    if agreement.on_page:
        return f"Sign {_link(agreement, url)}{', or read it and comment `/cla sign`' * agreement.by_comment}."
    if not agreement.by_comment:
        return _NO_SIGN_IN
    where = _link(agreement, url) if url else f"the agreement in the {code(check)} check"
    return f"Read {where}, then comment `/cla sign`."


def page_only(agreement: Agreement, url: str | None) -> str:
    step = f"Sign {_link(agreement, url)} on its page." if agreement.on_page else _NO_SIGN_IN
    return f"this agreement asks for details that do not belong in a comment. {step}"


def _why_missing(missing: Mapping[Account, WhyUncovered], agreement: Agreement) -> list[str]:
    said: dict[WhyUncovered, str] = {
        "unsigned": "Not signed by {names}",
        "outdated": "The agreement has a new version, {version}, since {names} signed",
        "revoked": "The signature of {names} was revoked",
        "company lapsed": "The company agreement that listed {names} does not cover version {version}",
    }
    return [
        words.format(names=joined(names), version=code(agreement.version))
        for reason, words in said.items()
        if (names := [person(account) for account, theirs in missing.items() if theirs == reason])
    ]


def missing(
    unsigned: Mapping[Account, WhyUncovered],
    unlinked: Sequence[Identity],
    agreement: Agreement,
    check: str,
    url: str | None,
) -> Words:
    summary = _why_missing(unsigned, agreement)
    reasons = {reason for account, reason in unsigned.items() if not account.is_app}
    steps = [_how_to_sign(agreement, check, url)] if reasons - {"company lapsed"} else []
    steps += [f"{_COMPANY_SIGNS}."] if "company lapsed" in reasons else []
    steps += [f"{_way_out(account, True, agreement, url)}." for account in unsigned if account.is_app][:1]
    if unlinked:
        summary.append(f"No account has the address {codes(identity.email for identity in unlinked)}")
        steps.append("Link the address to a GitHub account and comment `/cla check`, or amend the commit.")
    return ". ".join(summary), " ".join(steps)


def looking_up(accounts: Sequence[Account], agreement: Agreement, check: str, url: str | None) -> Words:
    names = joined([person(account) for account in accounts])
    return f"Asking GitHub whether an imported signature or a company's team covers {names}", (
        f"Pullwright keeps trying. Signing ends the wait too: {_how_to_sign(agreement, check, url)}"
    )


def _reporter(name: str, app: str) -> str:
    return f"{code(name)} from {code(app)}"


def outside_passed(name: str, app: str) -> Words:
    return f"{_reporter(name, app)} has passed", ""


def outside_pending(name: str, app: str, started: bool) -> Words:
    return f"{_reporter(name, app)} has not {'finished' if started else 'reported'} on this commit", (
        "Wait for it, or have that service check again. Only that App's report counts."
    )


def outside_refused(name: str, app: str, conclusion: str) -> Words:
    return f"{_reporter(name, app)} says {code(conclusion)}", (
        "Follow the steps in that check. Only `success` passes."
    )


def title(people: int) -> str:
    return f"{count(people, 'contributor')} must sign"


def _wrote(commits: Sequence[str]) -> str:
    return f"wrote {joined([short(commit) for commit in dict.fromkeys(commits)], most=4)}"


def _way_out(account: Account, is_opener: bool, agreement: Agreement, url: str | None) -> str:
    if account.is_app:
        return f"An App cannot sign: a maintainer adds {code(account.login)} to `cla.exempt`"
    ways = ["comment `/cla sign`"] if agreement.by_comment else []
    ways += [f"sign {_link(agreement, url)} on its page"] if agreement.on_page or not ways else []
    ways += ["have their employer list them, if it has signed"] if agreement.companies else []
    amend = "" if is_opener else "; or, if that is the wrong author, amend the commit"
    return f"They {', or '.join(ways)}{amend}"


def _unlinked_row(identity: Identity, commits: Sequence[str]) -> str:
    domain = identity.email.lower().rpartition("@")[2]
    can_link = "." in domain and not domain.startswith("users.noreply.") and not domain.endswith(".local")
    link = "Add the address to your account's e-mail settings and comment `/cla check`; or amend"
    return (
        f"| {code(f'{identity.name} <{identity.email}>', 120)} "
        f"| {_wrote(commits)}, and no account has this address "
        f"| {link if can_link else 'This address cannot be linked. Set `user.email`, amend'} the commit "
        "(`git commit --amend --reset-author`, or mend its `Co-authored-by` line) and push |"
    )


def details(
    unsigned: Mapping[Account, Sequence[str]],
    unlinked: Mapping[Identity, Sequence[str]],
    reasons: Mapping[Account, WhyUncovered],
    opener: Account | None,
    agreement: Agreement,
    url: str | None,
) -> str:
    """Write the check's summary: a row for each person who is missing, with the commits that name them."""
    rows = []
    for account, commits in unsigned.items():
        why = ["opened the pull request"] if account == opener else []
        why += [_wrote(commits)] if commits else []
        why += [_PAST[reasons[account]]] if reasons[account] in _PAST else []
        way_out = _way_out(account, account == opener, agreement, url)
        if reasons[account] == "company lapsed":
            way_out = (
                f"{_COMPANY_SIGNS}. To contribute in their own name, {way_out.replace('They', 'they', 1)}"
            )
        rows.append(f"| {person(account)} | {' and '.join(why)} | {way_out} |")
    rows += [_unlinked_row(identity, commits) for identity, commits in unlinked.items()]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS:] = [f"| {len(rows) - _MAX_ROWS:,} more | | They show as those above are cleared |"]
    return "\n".join(["| Who | Why | Way out |", "|---|---|---|", *rows]) if rows else ""


def agreement_section(agreement: Agreement, public_url: str | None) -> str:
    heading = (
        f"{'Commenting `/cla sign`' if agreement.by_comment else 'Signing'} accepts {code(agreement.id)}, "
        f"version {code(agreement.version)} (SHA-256 {code(agreement.sha256[:16])})"
    )
    if public_url:
        return f"{heading}. Read {_link(agreement, public_url)} first."
    return f"{heading}:\n\n{block(agreement.text, _INLINE_BYTES + 5000)}"
