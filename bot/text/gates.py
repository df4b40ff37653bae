"""What each gate says: its state, then who can clear it and how."""

from collections.abc import Mapping, Sequence

from bot.model.people import Account
from bot.model.records import Grant, Hold, Landing
from bot.model.turns import Cause
from bot.text import merging
from bot.text.escape import code
from bot.text.flakes import SINCE_THE_RUN
from bot.text.pauses import is_pause
from bot.text.phrases import codes, count, joined, person, sentence, short, who

Words = tuple[str, str]

_RETRYING = "Pullwright keeps trying."
RESUMES = "It goes on by itself when the operator resumes."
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


def conflict(base: str, paths: Sequence[str] | None) -> Words:
    """`paths` is None if the files could not be found out."""
    where = f" in {codes(paths)}" if paths else ""
    step = f"The author merges {code(base)} in, or rebases onto it, and pushes."
    return f"This conflicts with {code(base)}{where}", step


def awaits_response(label: str) -> Words:
    return f"The label {code(label)} asks for an answer", "The author replies or pushes."


def many_commits(commits: int, waiver: str | None) -> Words:
    other_way = f", or a maintainer adds the label {code(waiver)}" if waiver else ""
    return f"{count(commits, 'commit')}, and the rules ask for one", f"The author squashes them{other_way}."


def overridden(grant: Grant) -> Words:
    return f"Overridden by {person(grant.account)}: {code(grant.reason)}", ""


def outside_check(cause: Cause, conclusion: str | None, reported: bool) -> Words:
    if conclusion is None:
        return ("Running" if reported else "Has not reported on this commit"), "Wait for it."
    if cause is Cause.CHECK_NOT_RUN:
        return code(conclusion), "It has not judged the change. A maintainer lets it run, or runs it again."
    return code(conclusion), "The author mends it, or runs it again."


def approvals(approvers: Sequence[Account], needed: int) -> str:
    by = f" ({joined([person(account) for account in approvers])})" if approvers else ""
    if len(approvers) > needed or not needed:
        return f"{count(len(approvers), 'approval')}{by}"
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


def changes_answered(reviewers: Sequence[Account]) -> Words:
    names = joined([person(account) for account in reviewers])
    return (
        f"changes requested by {names}, and the author has answered",
        f"{names} {'looks' if len(reviewers) == 1 else 'look'} again. An approval or dismissal ends it.",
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


def able_owners(owners: Sequence[str], author: Account | None) -> list[str]:
    """Select the code owners who could approve: neither the author, nor an e-mail address."""
    own = f"@{author.login}".lower() if author else ""
    return [owner for owner in owners if owner.startswith("@") and owner.lower() != own]


def owners_missing(missing: Mapping[tuple[str, ...], Sequence[str]], author: Account | None) -> Words:
    asked, stuck = [], list[str]()
    for owners, paths in missing.items():
        if able := able_owners(owners, author):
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


def need_stuck(name: str, its_words: Words) -> Words:
    return f"Cannot start until {code(name)} has passed. {its_words[0]}", its_words[1]


def need_overridden(name: str) -> Words:
    summary = f"Cannot start, as it needs {code(name)}, which was overridden and so will not pass"
    return summary, "A maintainer has this job overridden too."


def after_failed_job(cause: Cause, entries: Sequence[str], base: str) -> str:
    """Advise on a job that did not pass. `entries` are those who may run it again."""
    retest = f"{who(entries)} comments `/retest`."
    return {
        Cause.JOB_FAILED: f"The author pushes a fix. To run it again, {retest}",
        Cause.JOB_FAILS_ON_BASE: f"It fails on {code(base)} too. A maintainer mends that; then {retest}",
        Cause.JOB_MACHINE_FAILED: (
            f"The change is not at fault: the operator looks at the machines. To run it again, {retest}"
        ),
        Cause.JOB_NOT_PROVIDED_FOR: (
            "The change is not at fault. The operator provides what it lacks, or a maintainer changes the "
            f"job; then {retest}"
        ),
        Cause.JOB_MISCONFIGURED: (
            f"The change is not at fault. A maintainer sees to what its check says; then {retest}"
        ),
        Cause.JOB_DOES_NOT_MERGE: f"The author merges {code(base)} in, or rebases onto it, and pushes.",
        Cause.JOB_CANCELLED_BY_AUTHOR: f"The author stopped it. To run it again, {retest}",
        Cause.JOB_CANCELLED: f"The change was not judged. A maintainer decides when it runs again: {retest}",
    }[cause]


def after_quarantine_changed(since: str, entries: Sequence[str]) -> str:
    return f"{SINCE_THE_RUN[since]} To run it again, {who(entries)} comments `/retest`."


def superseded(head: str) -> str:
    return f"The commit or its base was replaced; the head is now {head[:7]}."


def cancelled_by(account: Account) -> str:
    return f"{account.login} cancelled it."


RUN_NOT_WANTED = "The job is no longer needed, or no longer permitted."
PULL_CLOSED = "The pull request was closed."


def _after_failed_landing(cause: Cause | None, entries: Sequence[str]) -> str:
    if cause is Cause.LANDING_NEEDS_REBASE:
        return "The author brings the branch up to date with its base, and pushes."
    if cause is Cause.LANDING_REFUSED:
        return f"The author sees to that. If it needs no push, {who(entries)} then comments `/sync`."
    if cause is Cause.LANDING_NOT_SET_UP:
        return f"The operator mends that; then {who(entries)} can try again with `/sync`."
    return f"{sentence(who(entries))} can try again with `/sync`."


def landing(record: Landing, cause: Cause | None, mirror: bool, entries: Sequence[str]) -> Words:
    if record.state == "failed":
        summary = f"{'The import' if mirror else 'The merge'} failed: {code(record.reason, 600)}"
        return summary, _after_failed_landing(cause, entries)
    if record.state == "partly_landed":
        return (
            f"Landed {short(record.commit)}, except for its edits to files that exist only in public, "
            "which no longer applied",
            "The author merges the base branch in and settles the conflict; the rest then lands anew.",
        )
    stage = {
        "in_review": "In internal review; it lands when that is done",
        "imported": "Imported; it shows as merged after the next export",
        "landed": f"Landed as {short(record.landed_as)}"
        if record.landed_as
        else f"Landed {short(record.commit)}",
    }.get(record.state, "Being imported" if mirror else "Being merged")
    if merging.is_too_early(record.reason):
        summary, step = merging.waiting(record.reason)
        blocked = cause is Cause.LANDING_BLOCKED
        return summary, f"A maintainer sees to what the branch's rules ask. {step}" if blocked else step
    if is_pause(record.reason):
        waits = "Imported, and not yet exported" if record.state == "imported" else "Cleared to land"
        return f"{waits}. {code(record.reason, 600)}", RESUMES
    step = f"The operator looks into it. {_RETRYING}" if cause is Cause.LANDING_DELAYED else _RETRYING
    return (f"{stage}. Delayed: {code(record.reason, 600)}", step) if record.reason else (stage, "")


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
