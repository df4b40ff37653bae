"""The pull requests that are associated with a commit."""

from bot.demo.github.records import Pull
from bot.demo.github.rest.repos import named_commit
from bot.demo.github.rest.routing import REPO, Reply, Request, route


async def _brought(pull: Pull, oid: str) -> bool:
    """Whether the commit is what the merge made, one of the pull request's own, or a rebased copy of one."""
    if not pull.merge_commit:
        return False
    own = pull.change.commits
    if oid in (pull.merge_commit, *(commit.oid for commit in own)):
        return True
    newest = await pull.repo.objects.log("--first-parent", f"--max-count={len(own)}", pull.merge_commit)
    is_rebased = sorted(one.message for one in newest) == sorted(one.message for one in own)
    return is_rebased and any(one.oid == oid for one in newest)


@route("GET", f"{REPO}/commits/{{ref}}/pulls", "pull_requests=read")
async def list_pulls_of_commit(request: Request) -> Reply:
    repo, oid = request.repo, (await named_commit(request, request.args["ref"])).oid
    tip = repo.tip(repo.default_branch)
    has_landed = bool(tip and await repo.objects.reaches(tip, oid))
    listed = [
        pull
        for pull in repo.pulls.values()
        if await _brought(pull, oid)
        or (pull.open and not has_landed and any(commit.oid == oid for commit in pull.change.commits))
    ]
    return request.page(listed, request.shapes.listed_pull)
