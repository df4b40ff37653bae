"""Reads GitHub's own merge queue, and adds pull requests to it and takes them out."""

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused
from bot.github.merging import Overtaken, TooEarly, merge_state
from bot.model.merge_groups import ListedEntry
from bot.model.pulls import Pull

# GitHub builds groups for at most 100 entries.
_ENTRIES = """
query($owner: String!, $repo: String!, $branch: String!) {
  repository(owner: $owner, name: $repo) {
    mergeQueue(branch: $branch) {
      entries(first: 100) {
        nodes { position headCommit { oid } baseCommit { oid } pullRequest { number headRefOid } }
      }
    }
  }
}"""
_ENQUEUE = """
mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { mergeQueueEntry { id } }
}"""
_DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"


async def entries(client: Client, repo: str, branch: str) -> list[ListedEntry]:
    """List the front of a branch's queue, in order."""
    queue = (await client.query(_ENTRIES, **repo_parts(repo), branch=branch))["repository"]["mergeQueue"]
    listed = [one for one in queue["entries"]["nodes"] if one and one["pullRequest"]] if queue else []
    return [
        ListedEntry(
            one["pullRequest"]["number"],
            one["pullRequest"]["headRefOid"],
            *((one[name] or {}).get("oid", "") for name in ("headCommit", "baseCommit")),
        )
        for one in sorted(listed, key=lambda one: one["position"])
    ]


async def enqueue(client: Client, repo: str, pull: Pull, commit: str) -> None:
    """Add a pull request, if `commit` is still its head. It raises what `merging.merge` does."""
    try:
        confirmed(await client.query(_ENQUEUE, id=pull.node_id, head=commit), "enqueuePullRequest")
    except Refused as refusal:
        # GitHub documents none of these wordings. Any other names a rule of the branch that is not met yet.
        said = refusal.message.lower()
        if "already in the queue" in said:
            return
        if "not accessible" in said or "not authorized" in said:
            raise
        if "head branch was modified" in said or "expected head" in said:
            raise Overtaken(refusal.status, refusal.message) from None
        state = await merge_state(client, repo_parts(repo) | {"number": str(pull.number)})
        raise TooEarly(refusal.message, state) from None


async def dequeue(client: Client, pull: Pull) -> bool:
    """Take a pull request out. False if it had left already."""
    try:
        confirmed(await client.query(_DEQUEUE, id=pull.node_id), "dequeuePullRequest")
    except Refused as refusal:
        if "not in" not in refusal.message.lower():
            raise
        return False
    return True
