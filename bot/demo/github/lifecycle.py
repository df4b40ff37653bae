"""Opens, updates and closes pull requests. Callers of the coroutines must have the repository's lock."""

from bot.demo.github import hosting
from bot.demo.github.errors import Refusal, invalid
from bot.demo.github.hub import Hub
from bot.demo.github.objects import Comparison
from bot.demo.github.records import ROLES, Account, Pull, Repo

MAX_FILES = 3000
MAX_COMMITS = 250


def _cannot(field: str, message: str) -> Refusal:
    return invalid("PullRequest", field, "custom", message)


async def _propose(repo: Repo, base_ref: str, head_repo: Repo, head_ref: str) -> Comparison:
    """Compare the branches of a would-be pull request, or refuse it as GitHub would."""
    base, head = repo.tip(base_ref), None if head_repo.deleted else head_repo.tip(head_ref)
    if not base or not head:
        raise invalid("PullRequest", "head" if base else "base")
    name = f"{head_repo.owner.login}:{head_ref}"
    for other in repo.pulls.values():
        if other.open and (other.base_ref, other.head_repo, other.head_ref) == (
            base_ref,
            head_repo,
            head_ref,
        ):
            raise _cannot("head", f"A pull request already exists for {name}.")
    change = await repo.objects.compare(base, head)
    if not change:
        raise _cannot("head", f"The {name} branch has no history in common with {base_ref}")
    if not change.commits:
        raise _cannot("head", f"No commits between {base_ref} and {name}")
    return change


async def open_pull(
    hub: Hub, repo: Repo, base_ref: str, head_repo: Repo, head_ref: str,
    author: Account, title: str, body: str | None, draft: bool,
) -> Pull:  # fmt: skip
    change = await _propose(repo, base_ref, head_repo, head_ref)
    number, now = repo.next_number, hub.world.now()
    await hosting.write_refs(repo, {f"refs/pull/{number}/head": change.head})
    pull = repo.pulls[number] = Pull(
        id=hub.world.new_id(), number=number, repo=repo, author=author, title=title, body=body, draft=draft,
        base_ref=base_ref, head_repo=head_repo, head_ref=head_ref, change=change, created_at=now,
        updated_at=now,
    )  # fmt: skip
    hub.announce_pull(pull, "opened", author)
    return pull


async def follow_head(hub: Hub, pull: Pull, head: str, forced: bool, actor: Account) -> None:
    repo, before = pull.repo, pull.change.head
    change = await repo.objects.compare(repo.tip(pull.base_ref) or pull.change.base, head)
    if change:
        await hosting.write_refs(repo, {f"refs/pull/{pull.number}/head": head})
        pull.change = change
        if forced:
            hub.world.record(pull, "HeadRefForcePushedEvent", actor, beforeCommit=before, afterCommit=head)
        hub.announce_pull(pull, "synchronize", actor, before=before, after=head)
    # A branch with no commits left closes its pull request, without merging it.
    if not change or not change.commits:
        close(hub, pull, actor)


def close(hub: Hub, pull: Pull, actor: Account, merge_commit: str | None = None) -> None:
    pull.closed_at = hub.world.now()
    if merge_commit:
        pull.merge_commit, pull.merged_by = merge_commit, actor
        hub.world.record(pull, "MergedEvent", actor, commit=merge_commit, mergeRefName=pull.base_ref)
    hub.world.record(pull, "ClosedEvent", actor)
    hub.announce_pull(pull, "closed", actor)


async def reopen(hub: Hub, pull: Pull, actor: Account) -> None:
    if pull.merge_commit:
        raise _cannot("state", "state cannot be changed. The pull request has been merged.")
    change = await _propose(pull.repo, pull.base_ref, pull.head_repo, pull.head_ref)
    if not await pull.repo.objects.reaches(change.head, pull.change.head):
        raise _cannot(
            "state", f"state cannot be changed. The {pull.head_ref} branch was force-pushed or recreated."
        )
    await hosting.write_refs(pull.repo, {f"refs/pull/{pull.number}/head": change.head})
    pull.change, pull.closed_at = change, None
    hub.world.record(pull, "ReopenedEvent", actor)
    hub.announce_pull(pull, "reopened", actor)


async def retarget(hub: Hub, pull: Pull, base_ref: str, actor: Account, automatic: bool = False) -> None:
    if not pull.open:
        raise _cannot("base", "Cannot change the base branch of a closed pull request.")
    change = await _propose(pull.repo, base_ref, pull.head_repo, pull.head_ref)
    old_ref, old_sha = pull.base_ref, pull.change.base
    pull.base_ref, pull.change = base_ref, change
    if automatic:
        hub.world.record(pull, "AutomaticBaseChangeSucceededEvent", actor, oldBase=old_ref, newBase=base_ref)
    else:
        hub.world.record(pull, "BaseRefChangedEvent", actor, previousRefName=old_ref, currentRefName=base_ref)
    hub.announce_pull(
        pull, "edited", actor, changes={"base": {"ref": {"from": old_ref}, "sha": {"from": old_sha}}}
    )


def set_draft(hub: Hub, pull: Pull, draft: bool, actor: Account) -> None:
    if pull.draft != draft:
        pull.draft = draft
        hub.world.record(pull, "ConvertToDraftEvent" if draft else "ReadyForReviewEvent", actor)
        hub.announce_pull(pull, "converted_to_draft" if draft else "ready_for_review", actor)


async def mergeable(hub: Hub, pull: Pull) -> bool | None:
    base = pull.repo.tip(pull.base_ref)
    if not pull.open or not base or hub.faults.unknown_mergeable:
        return None
    if hub.faults.is_computing_merge(base, pull.change.head):
        return None
    return await pull.repo.objects.merged_tree(base, pull.change.head) is not None


async def merge_state(hub: Hub, pull: Pull, viewer: Account) -> str:
    can_merge = await mergeable(hub, pull)
    if not can_merge:
        return "unknown" if can_merge is None else "dirty"
    if pull.draft:
        return "draft"
    unmet = pull.repo.unmet_checks(pull.base_ref, pull.change.head, viewer)
    return "blocked" if unmet or lacks_approvals(pull, viewer) else "clean"


def lacks_approvals(pull: Pull, actor: Account) -> bool:
    """Whether the base branch requires more approvals of people with write access than there are."""
    protection = pull.repo.protections.get(pull.base_ref)
    if not protection or actor in protection.bypass:
        return False
    verdicts = {review.author: review.state for review in pull.reviews if review.state != "COMMENTED"}
    writers = (who for who in verdicts if ROLES.index(pull.repo.role(who)) >= ROLES.index("write"))
    return sum(verdicts[who] == "APPROVED" for who in writers) < protection.required_approvals
