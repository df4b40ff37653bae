"""The merge button and the merge queue. Callers must have the repository's lock."""

from bot.demo.github import hosting, lifecycle, pushes
from bot.demo.github.errors import Refusal
from bot.demo.github.hub import Hub
from bot.demo.github.objects import ZERO, Signature
from bot.demo.github.records import Account, Pull, Repo

_STACKED = (
    "Merging stacked PRs via this endpoint is not supported. Use the asynchronous merge endpoint instead."
)


def _github(hub: Hub) -> Signature:
    return Signature("GitHub", "noreply@github.com", hub.world.now())


def _signature(hub: Hub, account: Account) -> Signature:
    return Signature(account.login, account.noreply, hub.world.now())


def _merge_title(pull: Pull) -> str:
    return f"Merge pull request #{pull.number} from {pull.head_repo.owner.login}/{pull.head_ref}"


async def _merged_tree(pull: Pull, onto: str) -> str:
    tree = await pull.repo.objects.merged_tree(onto, pull.change.head) if pull.open else None
    if not tree:
        raise Refusal(405, "Pull Request is not mergeable")
    if pull.draft:
        raise Refusal(405, "Pull Request is still a draft")
    return tree


def require_checks(pull: Pull, actor: Account) -> None:
    if unmet := pull.repo.unmet_checks(pull.base_ref, pull.change.head, actor):
        raise Refusal(405, f'Required status check "{unmet[0]}" is expected.')


async def merge(
    hub: Hub, pull: Pull, actor: Account, method: str, title: str | None, message: str | None
) -> str:
    repo, change = pull.repo, pull.change
    base = repo.tip(pull.base_ref) or change.base
    if pull.in_stack:
        raise Refusal(403, _STACKED)
    if "merge_queue" in repo.rules_on(pull.base_ref, actor):
        raise Refusal(405, "Repository rule violations found\n\nChanges must be made through the merge queue")
    if hub.faults.is_computing_merge(base, change.head):
        raise Refusal(405, "Pull Request is not mergeable")
    tree = await _merged_tree(pull, base)
    require_checks(pull, actor)
    if lifecycle.lacks_approvals(pull, actor):
        count = repo.protections[pull.base_ref].required_approvals
        needed = "1 approving review is" if count == 1 else f"{count} approving reviews are"
        raise Refusal(405, f"At least {needed} required by reviewers with write access.")
    if method == "rebase":
        result = await rebased(hub, pull, base, actor)
    else:
        if method == "squash":
            parents, author = [base], pull.author
            heading = f"{pull.title} (#{pull.number})"
            body = "\n\n".join(f"* {commit.message}" for commit in change.commits)
        else:
            parents, author, heading, body = [base, change.head], actor, _merge_title(pull), pull.title
        text = f"{title or heading}\n\n{body if message is None else message}".rstrip()
        result = await repo.objects.write_commit(tree, parents, text, _signature(hub, author), _github(hub))
    ref = f"refs/heads/{pull.base_ref}"
    await hosting.write_refs(repo, {ref: result})
    lifecycle.close(hub, pull, actor, result)
    await pushes.moved(hub, repo, ref, base, result, actor)
    return result


async def rebased(hub: Hub, pull: Pull, tip: str, actor: Account) -> str:
    objects, committer = pull.repo.objects, _signature(hub, actor)
    tree: str | None = (await objects.commit(tip)).tree
    for commit in await objects.log("--no-merges", f"{tip}..{pull.change.head}"):
        if tree and commit.parents:
            # Git 2.39 cannot be told a merge base, so give the tip's tree the picked commit's parent.
            stand_in = await objects.write_commit(tree, commit.parents, "rebase", committer, committer)
            tree = await objects.merged_tree(stand_in, commit.oid)
        if not tree or not commit.parents:
            raise Refusal(405, "This branch can't be rebased")
        tip = await objects.write_commit(tree, [tip], commit.message, commit.author, committer)
    return tip


async def enqueue(hub: Hub, pull: Pull, actor: Account) -> str:
    """Make the commit that the queue tests, on top of the entries ahead, and ask for its checks."""
    hub.world.record(pull, "AddedToMergeQueueEvent", actor)
    head = await _build_group(hub, pull, actor)
    hub.announce_pull(pull, "enqueued", actor)
    return head


async def _build_group(hub: Hub, pull: Pull, actor: Account) -> str:
    repo = pull.repo
    ahead = [each.queue_ref for each in queue(pull) if each is not pull]
    base = repo.refs[ahead[-1] if ahead and ahead[-1] else f"refs/heads/{pull.base_ref}"]
    tree = await _merged_tree(pull, base)
    message = f"{_merge_title(pull)}\n\n{pull.title}"
    author = _signature(hub, actor)
    head = await repo.objects.write_commit(tree, [base, pull.change.head], message, author, _github(hub))
    pull.queue_ref = f"refs/heads/gh-readonly-queue/{pull.base_ref}/pr-{pull.number}-{base}"
    await pushes.move(hub, repo, pull.queue_ref, head, actor)
    await _announce_group(hub, pull, actor, {"action": "checks_requested"})
    return head


def built_on(pull: Pull) -> str:
    return (pull.queue_ref or "").rpartition("-")[2]


async def _announce_group(hub: Hub, pull: Pull, actor: Account, fields: dict[str, str]) -> None:
    repo, head = pull.repo, pull.repo.refs[pull.queue_ref or ""]
    group = {
        "head_sha": head,
        "head_ref": pull.queue_ref,
        "base_sha": built_on(pull),
        "base_ref": f"refs/heads/{pull.base_ref}",
        "head_commit": hub.shapes.short_commit(await repo.objects.commit(head)),
    }
    hub.outbox.announce("merge_group", repo, actor, fields | {"merge_group": group})


async def _destroy_group(hub: Hub, pull: Pull, actor: Account, reason: str) -> None:
    await _announce_group(hub, pull, actor, {"action": "destroyed", "reason": reason})
    ref, pull.queue_ref = pull.queue_ref or "", None
    await pushes.move(hub, pull.repo, ref, ZERO, actor)


async def dequeue(hub: Hub, pull: Pull, actor: Account, reason: str = "MANUAL") -> None:
    """Take an entry out, and build the groups behind it again."""
    behind = (entries := queue(pull))[entries.index(pull) + 1 :]
    await _destroy_group(hub, pull, actor, "dequeued")
    hub.announce_pull(pull, "dequeued", actor, reason=reason)
    for each in behind:
        await _destroy_group(hub, each, actor, "invalidated")
    for each in behind:
        await _build_group(hub, each, actor)


async def finish_front(hub: Hub, repo: Repo, branch: str) -> bool:
    """Merge the first entry if its group has passed the required checks, or else take it out."""
    pull = queued(repo, branch)[0]
    group, actor = repo.refs[pull.queue_ref or ""], pull.author
    if repo.unmet_checks(branch, group, actor):
        await dequeue(hub, pull, actor, "CI_FAILURE")
        return False
    await _destroy_group(hub, pull, actor, "merged")
    lifecycle.close(hub, pull, actor, group)
    await pushes.move(hub, repo, f"refs/heads/{branch}", group, actor)
    return True


def queue(pull: Pull) -> list[Pull]:
    return queued(pull.repo, pull.base_ref)


def queued(repo: Repo, branch: str) -> list[Pull]:
    """The pull requests queued for a branch, in the order in which their refs were made."""
    entries = {each.queue_ref: each for each in repo.pulls.values() if each.open}
    return [entries[ref] for ref in repo.refs if ref in entries and entries[ref].base_ref == branch]
