"""Answers to commands. No line starts with a slash, so no bot can take one for a command."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from bot.model.people import Account
from bot.text.escape import code
from bot.text.phrases import codes, count, joined, person, short, span, who

BASE_CHANGED = "the base branch changed around the time of it, so it may not be the change that was read."
HEAD_MOVED_AFTER = "the commit now at the head cannot be shown to have been there before it."
OWN_APPROVAL = "a pull request's author cannot approve it."
NOTHING_FAILED = "no job has failed on this commit."
NO_REQUIRED_FAILED = "no required job has failed on this commit."
NOTHING_RUNS = "no such job is queued or running."
NO_JOBS = "the rules define no jobs for pull requests."
NO_HOLD = "there is no hold to lift."
NOTHING_TO_WITHDRAW = "there is nothing of yours to withdraw."
NO_AGREEMENT = "this repository asks for no contributor agreement."
NO_FAILED_LANDING = "no import or merge has failed for this commit."
NO_LANDING = "the rules do not land pull requests here."
NEEDS_LABEL = "name a label, as in `/label bug`."
NEEDS_REASON = "name a check and give a reason, as in `/override lint the linter is down`."
MANY_COMMITS = "name one commit only."


def refusal(account: Account, what: str, reason: str) -> str:
    return f"@{account.login}: {what} did not take effect: {reason}"


def command(name: str) -> str:
    return code(f"/{name}")


def label_act(name: str, added: bool) -> str:
    return f"{'adding' if added else 'removing'} the label {code(name)}"


def near_miss(account: Account, typed: str, meant: str) -> str:
    return f"@{account.login}: there is no {command(typed)}. Did you mean {command(meant)}?"


def too_many(account: Account, limit: int) -> str:
    return f"@{account.login}: only the first {limit} commands of a comment are run."


def too_intricate(account: Account) -> str:
    return (
        f"@{account.login}: that comment nests too much to be searched for commands. Send them on their own."
    )


def still_landing(account: Account) -> str:
    return (
        f"@{account.login}: these rules land a pull request on approval alone. To stop that, comment `/hold`."
    )


def not_allowed(entries: Sequence[str]) -> str:
    return f"it takes {who(entries)}."


def head_not_settled(settle: timedelta) -> str:
    return f"the head had moved less than {span(settle)} before, so it may not be the commit that was read."


def doubted(account: Account, acts: Sequence[str], reason: str, again: Sequence[str], head: str) -> str:
    """Refuse acts that may have meant another commit, and offer the commands that name this one."""
    commands = joined([code(f"/{one} {head}", 400) for one in again])
    each = ", each on its own line" * (len(again) > 1)
    return (
        f"{refusal(account, joined(acts), reason)} If you have read {short(head)}, comment {commands}{each}."
    )


def not_the_head(named: str, head: str) -> str:
    return f"{short(named)} is not the head; that is now {code(head)}."


def abbreviated(head: str) -> str:
    return f"a short commit id can be forged, so give all of it. The head is {code(head)}."


def unexpected(argument: str, name: str, usage: str) -> str:
    return f"{code(argument)} is not understood. Write {code(f'/{name} {usage}'.strip())}."


def unknown(kind: str, name: str, nearest: str | None, known: Sequence[str]) -> str:
    if nearest:
        return f"there is no {kind} {code(name)}. Did you mean {code(nearest)}?"
    return f"there is no {kind} {code(name)}." + (f" There are {codes(known)}." if known else "")


def not_for_pulls(job: str) -> str:
    return f"{code(job)} is a job, but does not run on pull requests. `/test ?` lists those that do."


def still_running(job: str) -> str:
    return f"{code(job)} is still running. Wait for it, or comment {code(f'/cancel {job}')} first."


def bad_inputs(reason: str) -> str:
    return f"the inputs do not fit: {code(reason.replace('`', chr(39)), 400)}."


ONLY_BY_NAME = "the jobs here run only by name. `/test ?` lists them."
INPUTS_ONLY_BY_HAND = "inputs are only for `manual` jobs that pull requests do not otherwise run."


def has_not_failed(job: str) -> str:
    return f"{code(job)} has not failed on this commit. {code(f'/test {job}')} runs it whatever its result."


def job_list(jobs: Mapping[str, bool | None], entries: Sequence[str]) -> str:
    """Write the answer to `/test ?`. `jobs` says if each is required, or None if it runs only by name."""
    if not jobs:
        return NO_JOBS.capitalize()
    remarks = {True: "", False: " (optional)", None: " (only by name)"}
    lines = [f"- {code(f'/test {name}', 300)}{remarks[needed]}" for name, needed in jobs.items()]
    return "\n".join([f"These take {who(entries)}. `/test all` runs every job that applies.", "", *lines])


REOPENED_SINCE = "it was closed and reopened after that."


def already(state: str) -> str:
    return f"the pull request is {state}."


def nothing_to_explain(state: str) -> str:
    return f"This pull request is {state}, so it waits for nothing."


def closed_by_another(closer: Account) -> str:
    return f"{person(closer)} closed it, so ask a maintainer to reopen it."


def needs_title(limit: int) -> str:
    return f"give a title of at most {limit} characters, as in `/retitle Fix the gradient of relu`."


def needs_test_grant(entries: Sequence[str], head: str) -> str:
    return (
        f"this commit may not be tested yet. That takes {who(entries)}, with {code(f'/ok-to-test {head}')}."
    )


def retests_used_up(limit: int, entries: Sequence[str]) -> str:
    return f"the job has had {count(limit, 'run')} on this commit. Another takes {who(entries)}."


def held_by_others(holders: Iterable[Account]) -> str:
    return f"the hold is {codes(f'@{account.login}' for account in holders)}'s, and an author cannot lift it."


def label_is_guarded(name: str) -> str:
    return f"the rules set {code(name)} or act on it, so a command cannot change it."


def not_a_login(name: str) -> str:
    return f"{code(name)} is not a login."


def own_review(account: Account) -> str:
    return f"{person(account)} is the author, and cannot review it."


def too_many_names(limit: int) -> str:
    return f"name at most {limit} at a time."


def read_agreement_first(check: str) -> str:
    return f"the agreement had not been shown here yet. Read it in the {code(check)} check, then sign again."


_REFUSED_VERBS = {
    "assign": "assign",
    "unassign": "unassign",
    "cc": "request a review from",
    "uncc": "withdraw the request for a review from",
    "label": "add",
    "unlabel": "remove",
    "retitle": "change the title to",
    "reopen": "reopen",
    "retarget": "change the base branch between",
}
_USUAL_CAUSES = {
    "assign": "an assignee needs access here, or must have commented.",
    "cc": "a reviewer must be a collaborator.",
    "label": "the label may be archived.",
    "reopen": "its branch may have been deleted or rewritten.",
}
REFUSALS_TO_TELL = frozenset(_REFUSED_VERBS)


def github_refused(kind: str, reasons: Mapping[str, str]) -> str:
    """Say what GitHub refused. `reasons` has each refused name, with GitHub's words if it gave any."""
    lines = []
    for reason in dict.fromkeys(reasons.values()):
        names = codes([name for name in reasons if reasons[name] == reason])
        # "Validation Failed" tells a reader nothing.
        vague = not reason or (reason.startswith("Validation Failed") and reason.endswith(": invalid"))
        why = _USUAL_CAUSES.get(kind, "it gave no reason.") if vague else code(reason, 300)
        lines.append(f"GitHub would not {_REFUSED_VERBS[kind]} {names}: {why}")
    return "\n\n".join(lines)


def app_refused(kind: str, names: Sequence[str], message: str) -> str:
    return (
        f"GitHub would not let Pullwright {_REFUSED_VERBS[kind]} {codes(names)}: {code(message, 300)}. "
        "Its operator can check the App's permissions with `pullwright doctor`."
    )


def help_table(rows: Iterable[tuple[str, str, Sequence[str], Sequence[str]]]) -> str:
    """Write the answer to `/help`. Each row is a usage, a summary, who may use it, and its other names."""
    lines = ["| Command | What it does | Who may use it |", "|---|---|---|"]
    for usage, summary, entries, aliases in rows:
        also = f" Also {codes(f'/{alias}' for alias in aliases)}." if aliases else ""
        lines.append(f"| {code(usage)} | {summary}{also} | {who(entries)} |")
    return "\n".join(lines)
