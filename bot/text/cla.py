"""The CLA check's wording."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from bot.model.cla import Agreement
from bot.model.people import Account
from bot.model.pulls import Identity
from bot.text.escape import block, code
from bot.text.gates import Words
from bot.text.phrases import codes, count, joined, person, short

_INLINE_BYTES = 40_000
SIGNED: Words = ("Everyone has signed", "")
DELETED_OPENER: Words = ("The opener's account is deleted", "An admin can use `/override`.")


def undefined(name: str) -> Words:
    return f"The operator has not given this repository an agreement called {code(name)}", (
        "The operator defines it, or a maintainer mends `cla.agreement`."
    )


def unreadable(commits: int) -> Words:
    if commits > 250:
        return f"GitHub lists 250 of these {commits:,} commits, so not all authors are known", (
            "The author squashes or splits the pull request."
        )
    return "The commits' authors could not all be read", "Pullwright keeps trying."


def can_show(agreement: Agreement, public_url: str | None) -> bool:
    return bool(public_url) or len(agreement.text.encode()) <= _INLINE_BYTES


def too_long(agreement: Agreement) -> Words:
    return f"The agreement {code(agreement.id)} is too long to show in a check", (
        "The operator sets `PULLWRIGHT_PUBLIC_URL`, so that it can be linked."
    )


def _link(agreement: Agreement, public_url: str) -> str:
    return f"[the agreement]({public_url}/cla/{quote(agreement.id, safe='')})"


def missing(
    unsigned: Sequence[Account],
    unlinked: Sequence[Identity],
    agreement: Agreement,
    check: str,
    url: str | None,
) -> Words:
    summary, steps = [], []
    if unsigned:
        names = joined([person(account) for account in unsigned])
        summary.append(f"Not signed by {names}")
        where = _link(agreement, url) if url else f"the agreement in the {code(check)} check"
        steps.append(f"Read {where}, then comment `/cla sign`.")
    if unlinked:
        summary.append(f"No account has the address {codes(identity.email for identity in unlinked)}")
        steps.append("Link the address to a GitHub account and comment `/cla check`, or amend the commit.")
    return ". ".join(summary), " ".join(steps)


def title(people: int) -> str:
    return f"{count(people, 'contributor')} must sign"


def _wrote(commits: Sequence[str]) -> str:
    return f"wrote {joined([short(commit) for commit in commits], most=4)}"


def details(
    unsigned: Mapping[Account, Sequence[str]],
    unlinked: Mapping[Identity, Sequence[str]],
    opener: Account | None,
) -> str:
    """A row for each person who is missing, with the commits that name them."""
    if not unsigned and not unlinked:
        return ""
    rows = ["| Who | Why | Way out |", "|---|---|---|"]
    for account, commits in list(unsigned.items())[:40]:
        why = ["opened the pull request"] if account == opener else []
        why += [_wrote(commits)] if commits else []
        amend = "" if account == opener else "; or, if that is the wrong author, amend the commit"
        rows.append(f"| {person(account)} | {' and '.join(why)} | They comment `/cla sign`{amend} |")
    for identity, commits in list(unlinked.items())[:40]:
        rows.append(
            f"| {code(f'{identity.name} <{identity.email}>', 120)} "
            f"| {_wrote(commits)}, and no account has this address "
            "| Add the address to your account's e-mail settings and comment `/cla check`; or amend the "
            "commit (`git commit --amend --reset-author`, or mend its `Co-authored-by` line) and push |"
        )
    return "\n".join(rows)


def agreement_section(agreement: Agreement, public_url: str | None) -> str:
    heading = (
        f"Commenting `/cla sign` accepts {code(agreement.id)}, version {code(agreement.version)} "
        f"(SHA-256 {code(agreement.sha256[:16])})"
    )
    if public_url:
        return f"{heading}. Read {_link(agreement, public_url)} first."
    return f"{heading}:\n\n{block(agreement.text, _INLINE_BYTES + 5000)}"
