"""Delivers exports: to the public branch, or with `export_to: pull_request` to that pull request's branch."""

from bot.config.mirror.schema import EXPORT_BRANCHES
from bot.git.objects import GitCommit
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.proposal_log import log_proposal
from bot.mirror.pull_requests import described, move_branch, opened
from bot.mirror.records import PULL, OriginClaim, read_notes
from bot.mirror.resets import publish
from bot.model.mirror import EXPORT_PULL, Pending, PendingState, Proposal, Refusal


def export_branch(link: Link) -> str:
    return EXPORT_BRANCHES + link.public.branch


def _own_head(link: Link) -> GitCommit | None:
    """Return the newest export on the branch, unless someone has put work of their own on top."""
    public, head = link.public, link.public.head(export_branch(link))
    while head and not link.sealed(head):
        # GitHub's "Update branch" button merges the base in.
        is_update = len(head.parents) == 2 and public.contains(public.tip.id, head.parents[1])
        head = public.objects.commit(head.parents[0]) if is_update else None
    return head


def _proposal(link: Link, head: GitCommit) -> Proposal | None:
    commits = link.public.commits("--first-parent", "--reverse", f"{link.public.tip.id}..{head.id}")
    if not commits:
        return None
    pulls = [f"#{note.number}" for c in commits for note in read_notes(c.message) if note.kind == PULL]
    closing = "Pullwright updates this pull request with each export. Please do not push to it."
    if pulls:
        closing += f" Choose a merge commit, or {', '.join(pulls[:100])} will show as closed, not as merged."
    return described(link, link.public, export_branch(link), commits, closing)


def deliver_export(link: Link, commit: GitCommit) -> Proposal | None:
    """Push an export. Return the pull request that it waits in, or None if it is on the public branch."""
    public, branch, claim = link.public, export_branch(link), OriginClaim.of(commit)
    # A branch that does not exist yet can be the base of no pull request.
    proposal = _proposal(link, commit) if link.proposes_exports and public.head() else None
    if not (proposal and claim):
        publish(link, commit)
        return None
    link.forbidden.check_text(
        str(link.config.pull_request), "the pull request's text", "change `pull_request`"
    )
    if (present := public.head(branch)) != commit:
        if present and not _own_head(link) and not public.contains(public.tip.id, present.id):
            detail = f"{branch} has commits that the mirror did not make; delete that branch to start again"
            raise MirrorError(Refusal.CONFLICT, detail)
        log_proposal(link, commit, claim.origin)
        move_branch(link, public, branch, commit.id)
    return opened(link, public, proposal) if link.opens_public_pulls else proposal


def withdraw_export(link: Link) -> None:
    """Delete the branch, which closes its pull request: it has landed, or must not any more."""
    if link.proposes_exports and _own_head(link):
        move_branch(link, link.public, export_branch(link), None)


def waiting_export(link: Link) -> Pending | None:
    """Describe the branch as it is, for a caller that opens the pull request itself."""
    branch, own = export_branch(link), _own_head(link)
    if link.public.head(branch) != own:
        return Pending(EXPORT_PULL, branch, PendingState.REFUSED)
    if own and (found := _proposal(link, own)):
        return Pending(EXPORT_PULL, branch, PendingState.OPEN, found.head, found.title, found.body)
    return None
