"""Words for a pull request whose base is another one's branch."""

from bot.model.stacks import Parent
from bot.text.escape import code
from bot.text.gates import Words


def _if_long_lived(base: str) -> str:
    return f"If {code(base)} is a long-lived branch, a maintainer adds it to `land.long_lived_branches`."


def waits(parent: Parent, base: str) -> Words:
    then = f"Once that lands, this moves to {code(parent.base)} by itself, and is approved and tested there."
    return (
        f"Its base is the branch of #{parent.number}, which has not landed",
        f"{then} {_if_long_lived(base)}",
    )


def moving(parent: Parent) -> Words:
    return f"#{parent.number} has landed", f"This moves to {code(parent.base)} by itself."


def closed(parent: Parent, base: str) -> Words:
    advice = f"The author changes the base to {code(parent.base)}, or has #{parent.number} reopened."
    summary = f"Its base is the branch of #{parent.number}, which was closed without landing"
    return summary, f"{advice} {_if_long_lived(base)}"


def left_behind(parent: Parent, base: str) -> Words:
    summary = f"#{parent.number} has landed, so a change to its branch would not reach {code(parent.base)}"
    return summary, f"The author changes the base to {code(parent.base)}. {_if_long_lived(base)}"


def follows(parent: Parent, was_approved: bool, may_be_rewritten: bool) -> str:
    """Announce the move. `may_be_rewritten` means that the parent may have landed as other commits."""
    parts = [f"#{parent.number} has landed, so this pull request follows it to {code(parent.base)}."]
    if was_approved:
        parts.append("An approval is for one base branch, so it needs approving again there.")
    if may_be_rewritten:
        command = code(f"git rebase --onto FETCH_HEAD {parent.head}", 200)
        parts.append(
            f"If the commits of #{parent.number} now show here, fetch {code(parent.base)}, run {command} and "
            "force-push."
        )
    return " ".join(parts)


def closed_with_base(parent: Parent, base: str, will_follow: bool) -> str:
    onto = code(parent.base)
    last = f"It then moves to {onto} by itself." if will_follow else f"Change its base to {onto}."
    return (
        f"The base branch {code(base)} was deleted, and GitHub closes the pull requests on such a branch. "
        "This one has not landed. To get it back with its reviews:\n\n"
        f"1. Someone with write access presses **Restore branch** on #{parent.number}.\n"
        f"2. Reopen this pull request. {last}\n\n"
        "Do not force-push before it is open again, or GitHub will refuse to reopen it. "
        f"Or open a new pull request from the same branch to {onto}."
    )
