"""Keeps a branch with a pull request up to date, for a mirrored branch that the mirror may not push to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bot.git.objects import GitCommit
from bot.mirror.batches import MAX_LISTED_CHANGES
from bot.mirror.link import Link
from bot.mirror.sides import Side
from bot.model.mirror import Proposal


def described(link: Link, side: Side, branch: str, commits: Sequence[GitCommit], closing: str) -> Proposal:
    """Build the pull request's words from the branch's commits, oldest first."""
    words, verb = link.config.pull_request, "Export" if side is link.public else "Import"
    title = words.title or (commits[0].subject if len(commits) == 1 else f"{verb} {len(commits)} commits")
    if len(commits) == 1:
        changes = commits[0].message.partition("\nPullwright-")[0].strip()[:50_000]
    else:
        changes = "\n".join(f"- {commit.subject[:200]}" for commit in commits[-MAX_LISTED_CHANGES:])
    body = "\n\n".join(filter(None, [words.body, changes, closing]))
    title, body = (text.encode(errors="replace").decode() for text in (title[:256], body))
    return Proposal(branch, side.branch, commits[-1].id, title, body)


def _memo(link: Link, side: Side, branch: str) -> Path:
    return link.cache_path("pull-requests", f"{side.name}:{branch}")


def move_branch(link: Link, side: Side, branch: str, commit: str | None) -> None:
    """Replace or delete the branch. Its pull request is then due to be opened or described again."""
    if not link.dry_run:
        _memo(link, side, branch).unlink(missing_ok=True)
    side.push(commit, branch, replacing=True)


def opened(link: Link, side: Side, proposal: Proposal) -> Proposal:
    """Open or update the pull request, at least once after each push. That takes a token for HTTP(S)."""
    if link.dry_run or not (side.remote.token and side.remote.url.startswith(("https://", "http://"))):
        return proposal
    memo = _memo(link, side, proposal.branch)
    head, _, url = memo.read_text().partition(" ") if memo.exists() else ("", "", "")
    if head != proposal.head:
        from bot.mirror.forge import show_pull_request

        side.ask_to_write()
        url = show_pull_request(side.remote, proposal)
        memo.parent.mkdir(exist_ok=True)
        memo.write_text(f"{proposal.head} {url}")
    return replace(proposal, url=url)
