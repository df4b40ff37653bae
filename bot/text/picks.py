"""The wording of `/revert`, `/cherry-pick` and `/rebase`, and of the pull requests that they open."""

import shlex
from collections.abc import Sequence

from bot.model.people import Account
from bot.model.picks import Pick, PickRequest
from bot.text.escape import block, code, one_line
from bot.text.phrases import codes, person, sentence, short

MAX_TITLE = 256
NOT_LANDED = "this pull request has not landed, so there is nothing to revert."
CLOSED_UNLANDED = "it was closed without landing, so there is nothing to cherry-pick."
NEEDS_BRANCH = "name the branch, as in `/cherry-pick release/1.2`."
NOT_ON_THE_BRANCH = "the commit with which it landed is no longer on the branch."
START_UNKNOWN = "it cannot be told which commits of the branch are this pull request's. Do it by hand."
GAVE_UP = "git has kept failing for a day. Ask again; the operator's log has the cause."
MIRRORS_BRANCH = "the mirror keeps this branch up to date by itself."
LANDING_BEGUN = "this commit has begun to land, and a new one would have to land again."
NOT_YOUR_BRANCH = "the branch is not in your own fork, so this needs someone with write access."
BRANCH_MOVED = "the head has moved since you asked. Ask again if it is still behind."
OWN_WORK = "you wrote this change or have pushed to it, so someone else must approve it."
NONE_WAITING = "no such cherry-pick is waiting. To stop one that has been opened, close its pull request."
NO_RECORD = (
    "Pullwright has no record of making this commit, as after a restore from a backup. "
    "It passes the gates like anyone else's change."
)
AMENDED = (
    "Someone has changed the commit that Pullwright made. Their commits need the contributor agreement, "
    "if there is one, and the approval of someone who has not pushed here."
)


def bad_branch(name: str) -> str:
    return f"{code(name)} cannot be the name of a branch."


def same_branch(name: str) -> str:
    return f"{code(name)} is this pull request's own base. Name another branch."


def long_lived(name: str) -> str:
    return (
        f"{code(name)} is a long-lived branch, whose history must not be rewritten. Merge the base into it."
    )


def will_cherry_pick(branches: Sequence[str]) -> str:
    return f"Once this has landed, it will be cherry-picked to {codes(branches)}."


def called_off(branches: Sequence[str]) -> str:
    return f"This will not be cherry-picked to {codes(branches)}."


def _noun(request: PickRequest) -> str:
    return "revert" if request.kind == "revert" else f"cherry-pick to {code(request.branch)}"


def _to(asker: Account | None, words: str) -> str:
    return f"@{asker.login}: {words}" if asker else sentence(words)


def opened(request: PickRequest, number: int) -> str:
    return _to(request.asker, f"opened #{number}, the {_noun(request)}.")


def already_opened(request: PickRequest, number: int, state: str) -> str:
    fate = {"merged": ", and has landed", "closed": ". It was closed; `/reopen` there brings it back"}
    return _to(request.asker, f"the {_noun(request)} is #{number}{fate.get(state, '')}.")


def not_opened(request: PickRequest, why: str) -> str:
    return _to(request.asker, f"the {_noun(request)} was not opened: {why}")


def no_such_branch(name: str) -> str:
    return f"there is no branch {code(name)}."


def nothing_to_change(request: PickRequest, base: str) -> str:
    state = "no longer has" if request.kind == "revert" else "already has"
    return f"{code(base)} {state} this change."


def branch_in_the_way(name: str) -> str:
    return f"the branch {code(name)} has a commit that Pullwright does not know. Delete it, and ask again."


def refused(message: str) -> str:
    if "`workflows` permission" in message:
        return (
            "it would change a workflow, for which the operator must give the App the permission Workflows."
        )
    if "not accessible by integration" in message:
        return "the App may not do that. Its operator can check that it has the permission Contents: write."
    return f"GitHub said: {code(message, 300)}"


def _commands(*lines: Sequence[str]) -> str:
    return block("\n".join(map(shlex.join, lines)))


def _conflict(base: str, paths: Sequence[str]) -> str:
    return f"it conflicts with {code(base)} in {codes(paths)}." if paths else "git cannot apply it."


def pick_conflict(
    request: PickRequest, url: str, number: int, base: str, paths: Sequence[str], commits: Sequence[str]
) -> str:
    """Name the files in conflict, and the commands to do it by hand. `commits` are git's arguments."""
    commands = _commands(
        ("git", "fetch", url, commits[-1].rpartition("..")[2]),
        ("git", "fetch", url, f"refs/heads/{base}"),
        ("git", "switch", "--create", f"{request.kind}-{number}", "FETCH_HEAD"),
        ("git", request.kind, *(["-x"] if request.kind == "cherry-pick" else []), *commits),
    )
    then = f"Settle the conflicts, run `git {request.kind} --continue`, and open a pull request."
    return f"{_conflict(base, paths)} To do it by hand:\n\n{commands}\n\n{then}"


def title(request: PickRequest, original: str) -> str:
    if request.kind == "revert":
        return f'Revert "{one_line(original, MAX_TITLE - 9)}"'
    return one_line(f"[{request.branch}] {original}", MAX_TITLE)


def commit_message(
    request: PickRequest, original: str, number: int, commit: str, people: Sequence[str]
) -> str:
    """Build the commit's message. It copies no other, as a mirror reads the trailers of exported commits."""
    if request.kind == "revert":
        parts = [f"Reverts #{number}. This reverts commit {commit}."]
        parts += [f"Reason: {one_line(request.reason)}"] if request.reason else []
    else:
        parts = [f"Cherry-pick of #{number}.\n(cherry picked from commit {commit})"]
        parts += ["\n".join(f"Co-authored-by: {one}" for one in people)] if people else []
    return "\n\n".join([title(request, original), *parts])


def description(request: PickRequest, number: int, author: Account | None, commit: str) -> str:
    verb = "Reverts" if request.kind == "revert" else "Cherry-picks"
    by = f" by @{author.login}" if author and not author.is_app else ""
    asked = f"@{request.asker.login} asked for it." if request.asker else "The rules asked for it."
    reason = f"\n\nReason: {code(request.reason)}" if request.reason else ""
    return f"{verb} #{number}{by}, which landed as {commit}. {asked}{reason}"


def status_note(pick: Pick, number: int, approves: bool) -> str:
    """Say in the status comment what the request counts for."""
    request = pick.request
    what = f"the exact inverse of #{number}" if request.kind == "revert" else f"the same change as #{number}"
    if not pick.exact:
        return f"This is not provably {what}, so read it before you approve it."
    if request.is_unvetted:
        return f"This is {what}, which was merged by hand into another branch, so it passes every gate anew."
    if approves and request.asker:
        return f"This is {what}, so the request of {person(request.asker)} counts as an approval."
    if request.asker and request.asker.id in pick.authors:
        return f"This is {what}. The change is by {person(request.asker)}, so someone else approves it."
    return f"This is {what}."


def not_rebased(asker: str, why: str) -> str:
    return f"@{asker}: the branch was not rebased: {why}"


def up_to_date(base: str) -> str:
    return f"it already has everything on {code(base)}."


def rebase_by_hand(url: str, base: str) -> str:
    commands = _commands(
        ("git", "fetch", url, f"refs/heads/{base}"),
        ("git", "rebase", "FETCH_HEAD"),
        ("git", "push", "--force-with-lease"),
    )
    return f"To do it by hand, on the branch:\n\n{commands}"


def rebase_conflict(base: str, paths: Sequence[str], head: str) -> str:
    return f"{_conflict(base, paths)} It is still at {short(head)}."


FORK_FORBIDS = (
    'the fork does not allow it. Its author can tick "Allow edits by maintainers", '
    "which GitHub offers only for a personal fork."
)
