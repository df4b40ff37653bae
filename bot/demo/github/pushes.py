"""Checks pushes, and applies their effects. Callers must have the repository's lock."""

from contextlib import suppress

from bot.demo.github import checks, hosting, lifecycle
from bot.demo.github.access import Caller, grants
from bot.demo.github.errors import Json, Refusal
from bot.demo.github.hub import Hub
from bot.demo.github.objects import ZERO, Commit
from bot.demo.github.records import Account, Pull, Repo

MAX_LISTED_COMMITS = 2048
# Listing a commit's files costs a process, so a long push lists them only for its last commits.
_COMMITS_WITH_FILES = 20


async def objection(repo: Repo, caller: Caller, ref: str, old: str, new: str) -> str | None:
    """Return GitHub's reason for rejecting this ref update, or None if it is allowed."""
    if new != ZERO and caller.installation and not grants(caller.permissions, "workflows=write"):
        known = old if old != ZERO else repo.tip(repo.default_branch)
        for file in await repo.objects.diff(known, new) if known else ():
            if file.path.startswith(".github/workflows/"):
                return f"refusing to let a GitHub App update `{file.path}` without `workflows` permission"
    branch = ref.removeprefix("refs/heads/")
    broken = {"creation"} if old == ZERO else {"deletion"} if new == ZERO else {"update", "pull_request"}
    if ref != branch and broken & repo.rules_on(branch, caller.actor):
        return "push declined due to repository rule violations"
    if branch not in repo.protections or old == ZERO:
        return None
    if new == ZERO or not await repo.objects.reaches(new, old):
        return "protected branch hook declined"
    # A merge commit may be pushed if the head that it merges has passed the checks.
    parents = (await repo.objects.commit(new)).parents
    vouching = [new, parents[1]] if len(parents) == 2 and parents[0] == old else [new]
    if all(repo.unmet_checks(branch, commit, caller.actor) for commit in vouching):
        return "protected branch hook declined"
    return None


async def move(hub: Hub, repo: Repo, ref: str, new: str, actor: Account) -> None:
    old = repo.refs.get(ref, ZERO)
    await hosting.write_refs(repo, {ref: new})
    await moved(hub, repo, ref, old, new, actor)


async def moved(hub: Hub, repo: Repo, ref: str, old: str, new: str, actor: Account) -> None:
    is_branch, branch = ref.startswith("refs/heads/"), ref.removeprefix("refs/heads/")
    forced = is_branch and ZERO not in (old, new) and not await repo.objects.reaches(new, old)
    if hub.world.installations_on(repo):
        hub.outbox.announce("push", repo, actor, await _payload(hub, repo, ref, old, new, forced, actor))
        if is_branch and new != ZERO:
            checks.request_suites(hub, repo, await repo.objects.commit(new), branch, actor)
    if not is_branch:
        return
    pulls = [pull for each in hub.world.repos for pull in each.pulls.values() if pull.open]
    for pull in pulls:
        if (pull.head_repo, pull.head_ref) == (repo, branch):
            if new == ZERO:
                lifecycle.close(hub, pull, actor)
            else:
                await lifecycle.follow_head(hub, pull, new, forced, actor)
    based = [pull for pull in pulls if pull.open and (pull.repo, pull.base_ref) == (repo, branch)]
    if new == ZERO:
        for pull in based:
            lifecycle.close(hub, pull, actor)
    elif based and old != ZERO:
        if hub.faults.indirect_merges_on_default_only and branch != repo.default_branch:
            return
        await _merge_reachable(hub, based, await repo.objects.log(f"{old}..{new}"), actor)


async def _merge_reachable(hub: Hub, pulls: list[Pull], arrived: list[Commit], actor: Account) -> None:
    """Mark pull requests as merged once their heads are reachable from their base, as GitHub does."""
    reached = {commit.oid for commit in arrived}
    for pull in pulls:
        if (head := pull.change.head) in reached:
            merge = next((commit.oid for commit in arrived if head in commit.parents[1:]), head)
            lifecycle.close(hub, pull, actor, merge)


async def delete_merged_branch(hub: Hub, merged: Pull, actor: Account) -> None:
    """Delete a merged pull request's branch as its button does, which first retargets those based on it.

    A deletion through git or the API closes them instead.
    """
    repo = merged.head_repo
    for pull in repo.pulls.values():
        if pull.open and pull.base_ref == merged.head_ref and repo is merged.repo:
            with suppress(Refusal):
                await lifecycle.retarget(hub, pull, merged.base_ref, actor, automatic=True)
    await move(hub, repo, f"refs/heads/{merged.head_ref}", ZERO, actor)


async def _payload(hub: Hub, repo: Repo, ref: str, old: str, new: str, forced: bool, actor: Account) -> Json:
    async def describe(commit: Commit, with_files: bool) -> Json:
        shape = hub.shapes.short_commit(commit) | {"distinct": True, "url": f"{repo.url}/commit/{commit.oid}"}
        if with_files:
            shape |= await _touched(repo, commit)
        return shape

    commits: list[Json] = []
    head = None
    if new != ZERO and (tip := await repo.objects.resolve({}, new)):
        known = [old] if old != ZERO else {oid for name, oid in repo.refs.items() if name != ref}
        arrived = await repo.objects.log(f"-{MAX_LISTED_COMMITS}", tip, *(f"^{oid}" for oid in known))
        recent = len(arrived) - _COMMITS_WITH_FILES
        commits = [await describe(commit, index >= recent) for index, commit in enumerate(arrived)]
        head = commits[-1] if commits else await describe(await repo.objects.commit(tip), True)
    # In this one event, a repository's times are numbers.
    repository = hub.shapes.repo(repo) | {"created_at": repo.created_at, "pushed_at": hub.world.now()}
    return {
        "ref": ref, "before": old, "after": new, "created": old == ZERO, "deleted": new == ZERO,
        "forced": forced, "base_ref": None, "compare": f"{repo.url}/compare/{old[:12]}...{new[:12]}",
        "commits": commits, "head_commit": head, "repository": repository,
        "pusher": {"name": actor.login, "email": None if actor.type == "Bot" else actor.email},
    }  # fmt: skip


async def _touched(repo: Repo, commit: Commit) -> dict[str, list[str]]:
    empty_tree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
    touched: dict[str, list[str]] = {"added": [], "removed": [], "modified": []}
    for file in await repo.objects.diff(next(iter(commit.parents), empty_tree), commit.oid):
        if file.previous:
            touched["removed"].append(file.previous)
        touched.get("added" if file.previous else file.status, touched["modified"]).append(file.path)
    return touched
