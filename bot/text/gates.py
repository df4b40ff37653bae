"""What each gate says: its state, then who can clear it and how."""

from collections.abc import Mapping, Sequence

from bot.model.people import Account
from bot.model.records import Grant, Hold, Landing
from bot.text import merging
from bot.text.escape import code
from bot.text.pauses import is_pause
from bot.text.phrases import codes, count, joined, person, sentence, short, who

Words = tuple[str, str]

_RETRYING = "Pullwright keeps trying."
DRAFT: Words = ("This is a draft", "The author marks it ready for review.")
FILES_UNKNOWN: Words = ("The changed files could not all be read", _RETRYING)
FACTS_UNKNOWN: Words = (
    "Its condition waits for a check to finish, or for an answer from GitHub",
    "Wait for it.",
)
ACTS_PENDING: Words = ("A command, label or review cannot be judged until GitHub answers", _RETRYING)
RULES_BROKEN: Words = (
    "The default branch's rule file is broken, so commands wait and nothing is granted or landed",
    "A maintainer mends it; the `pullwright/rules` check has the line.",
)
PROPOSAL_BROKEN: Words = (
    "This change would break the rule file",
    "The author mends it; the `pullwright/rules` check has the line.",
)
CONDITION_MET: Words = ("The rules' condition for landing is met", "")
ONE_COMMIT: Words = ("One commit, or the rule is waived", "")
NOT_NEEDED: Words = ("Not needed for this change", "")
REPLACED = "No longer the head"
IMPORTED = "Imported"
NOT_LANDED = "Closed before this could finish"
PASSED_AT_LANDING = ("Passed before landing", "Every gate had passed when the bot began to land this commit.")


def condition_fails(description: str) -> Words:
    return f"Landing needs: {description}", "The author or a maintainer brings that about."


def held(holds: Sequence[Hold], entries: Sequence[str]) -> Words:
    parts = [person(hold.account) + (f" ({code(hold.reason)})" if hold.reason else "") for hold in holds]
    others = who([entry for entry in entries if entry not in ("author", "anyone")] or ["write"])
    return f"Held by {joined(parts)}", f"The holder, or {others}, comments `/unhold`."


def many_commits(commits: int, waiver: str | None) -> Words:
    other_way = f", or a maintainer adds the label {code(waiver)}" if waiver else ""
    return f"{count(commits, 'commit')}, and the rules ask for one", f"The author squashes them{other_way}."


def overridden(grant: Grant) -> Words:
    return f"Overridden by {person(grant.account)}: {code(grant.reason)}", ""


def outside_check(conclusion: str | None, reported: bool) -> Words:
    if conclusion is None:
        return ("Running" if reported else "Has not reported on this commit"), "Wait for it."
    return sentence(code(conclusion)), "The author mends it, or runs it again."


def approvals(approvers: Sequence[Account], needed: int) -> str:
    by = f" ({joined([person(account) for account in approvers])})" if approvers else ""
    return f"{len(approvers)} of {needed} approvals{by}"


def ask_for_approval(entries: Sequence[str], requested: Sequence[str]) -> str:
    asked = f" Asked: {codes(f'@{name}' for name in requested)}." if requested else ""
    return f"{sentence(who(entries))}, other than the author, approves.{asked}"


def changes_requested(reviewers: Sequence[Account]) -> Words:
    names = joined([person(account) for account in reviewers])
    return (
        f"changes requested by {names}",
        f"The author answers; then {names} approves, or the review is dismissed.",
    )


def lapsed(grant: Grant, paths: Sequence[str] | None) -> str:
    """Say why a grant no longer counts.

    `paths` is None if the base changed, and empty if the commits could not be compared yet.
    """
    what = {"approve": "approval", "test": "permission to test"}.get(grant.kind, "go-ahead")
    start = f"The {what} that {person(grant.account)} gave {short(grant.commit)}"
    if paths is None:
        return f"{start} lapsed when the base branch changed"
    return (
        f"{start} lapsed: the new head changes {codes(paths)}" if paths else f"{start} is for an older commit"
    )


def approved_too_early(approvers: Sequence[Account]) -> str:
    names = joined([person(account) for account in approvers])
    return f"{names} approved before these rules applied, and would have to approve again"


def owners_missing(missing: Mapping[tuple[str, ...], Sequence[str]], author: Account | None) -> Words:
    own = f"@{author.login}".lower() if author else ""
    asked, stuck = [], list[str]()
    for owners, paths in missing.items():
        if able := [owner for owner in owners if owner.startswith("@") and owner.lower() != own]:
            asked.append(f"{codes(able, 'or')} for {codes(paths[:3])}")
        else:
            stuck += paths
    steps = [f"An approval is needed from {joined(asked)}."] if asked else []
    if stuck:
        steps.append(
            f"Only the author or an e-mail address owns {codes(stuck[:3])}, and neither can approve: "
            "add an owner to CODEOWNERS, or an admin comments `/override code owners REASON`."
        )
    return f"No owner has approved {count(sum(map(len, missing.values())), 'file')}", " ".join(steps)


OWNERS_APPROVED: Words = ("Every owned file has an owner's approval", "")


def go_ahead(grant: Grant) -> Words:
    return f"Given by {person(grant.account)}", ""


def needs_go_ahead(entries: Sequence[str], label: str | None, head: str, approval_will_do: bool) -> Words:
    ways = ["approves"] if approval_will_do else []
    ways += [f"adds the label {code(label)}"] if label else []
    ways.append(f"comments {code(f'/merge {head}')}")
    return "Nobody has asked for this commit to land", f"{sentence(who(entries))} {joined(ways, 'or')}."


def needs_test_grant(entries: Sequence[str], label: str, head: str, draft: bool) -> Words:
    how = f"adds the label {code(label)} or comments {code(f'/test {head}')}"
    summary = "A draft is tested only when asked" if draft else "Waiting for permission to test this commit"
    return summary, f"{sentence(who(entries))} {how}."


def needs_jobs(names: Sequence[str]) -> Words:
    return f"Waiting for {codes(names)} to pass", ""


def job_failed(title: str, entries: Sequence[str]) -> Words:
    return code(title), f"The author pushes a fix. To run it again, {who(entries)} comments `/retest`."


def job_not_judged(title: str, entries: Sequence[str]) -> Words:
    """Describe a run that failed through no fault of the change."""
    return code(title), f"The change is not at fault. To run it again, {who(entries)} comments `/retest`."


def superseded(head: str) -> str:
    return f"The commit or its base was replaced; the head is now {head[:7]}."


def cancelled_by(account: Account) -> str:
    return f"{account.login} cancelled it."


RUN_NOT_WANTED = "The job is no longer needed, or no longer permitted."
PULL_CLOSED = "The pull request was closed."


def landing(record: Landing, mirror: bool, entries: Sequence[str]) -> Words:
    if record.state == "failed":
        again = f"{sentence(who(entries))} can try again with `/sync`."
        return f"{'The import' if mirror else 'The merge'} failed: {code(record.reason, 600)}", again
    if record.state == "partly_landed":
        return (
            f"Landed {short(record.commit)}, except for its edits to files that exist only in public, "
            "which no longer applied",
            "The author merges the base branch in and settles the conflict; the rest then lands anew.",
        )
    stage = {
        "in_review": "In internal review; it lands when that is done",
        "imported": "Imported; it shows as merged after the next export",
        "landed": f"Landed {short(record.commit)}",
    }.get(record.state, "Being imported" if mirror else "Being merged")
    if merging.is_too_early(record.reason):
        return merging.waiting(record.reason)
    if is_pause(record.reason):
        waits = "Imported, and not yet exported" if record.state == "imported" else "Cleared to land"
        return f"{waits}. {code(record.reason, 600)}", "It goes on by itself when the operator resumes."
    return (f"{stage}. Delayed: {code(record.reason, 600)}", _RETRYING) if record.reason else (stage, "")


def earlier_landing(record: Landing) -> str:
    if record.state == "in_review":
        return (
            f"{short(record.commit)} is in internal review. "
            "The head replaces it there once every gate has passed."
        )
    verb = {"landed": "has landed", "partly_landed": "has landed in part"}.get(record.state, "was imported")
    rest = "What was pushed after it has not landed, and goes through the gates anew."
    return f"{short(record.commit)} {verb}. {rest}"


def label_fight(name: str) -> str:
    return f"Another App keeps undoing the label {code(name)}, so it is left alone until the next push."
