"""Brings in public commits that are not pull requests, and puts them up for review if need be."""

from collections.abc import Sequence

from bot.git.objects import GitCommit
from bot.mirror.conflicts import NeedsSettling
from bot.mirror.errors import MirrorError, listing
from bot.mirror.leaks import check_hidden_unicode
from bot.mirror.link import Link
from bot.mirror.messages import credits, people_in
from bot.mirror.position import drifted_commits, locate
from bot.mirror.pull_requests import described, move_branch, opened
from bot.mirror.records import ABSORB, Record
from bot.mirror.review import forget_hook, run_hook
from bot.mirror.translation import Pair
from bot.model.mirror import Imported, ImportState, Proposal, Refusal

_HAND_OVER = "`--mark-conflicts` puts it on an internal branch for you to settle"


def folder_with(link: Link, folder: str, old: str, new: str, mark_conflicts: bool) -> tuple[str, list[str]]:
    """Merge the change between two public trees into an internal folder.

    Return the new folder, and the paths in which conflicts were marked.
    """
    translator, trees = link.translator, link.public.trees
    changes = translator.shared_changes(old, new)
    start = Pair(folder, translator.export_paths(folder, old, [change.path for change in changes]))
    merged, conflicts = trees.merge(old, start.tree, trees.edit(old, {c.path: c.new for c in changes}))
    markable = translator.markable(start, conflicts, changes)
    if mark_conflicts and markable is not None:
        return translator.bring_in_marked(start, merged, markable)
    if conflicts:
        raise MirrorError(
            Refusal.CONFLICT,
            f"the public and the internal side both changed {listing(conflicts)}; "
            f"choose a side for each with `mirror adopt`{f', or {_HAND_OVER}' if markable else ''}",
        )
    try:
        return translator.bring_in(start, merged), []
    except NeedsSettling as error:
        raise NeedsSettling(error.kind, f"{error}; {_HAND_OVER}") from None


def ask_for_review(
    link: Link, branch: str, commits: Sequence[GitCommit], public: GitCommit, closing: str = ""
) -> Proposal:
    """Have the hook open or update the review of an internal branch, or open its pull request."""
    proposal = described(link, link.internal, branch, commits, closing)
    run_hook(
        link, branch, {"PUBLIC_COMMIT": public.id, "PULL_TITLE": proposal.title, "PULL_BODY": proposal.body}
    )
    return opened(link, link.internal, proposal) if link.config.import_to == "pull_request" else proposal


def propose(link: Link, commit: GitCommit, name: str, public: GitCommit) -> tuple[str, str]:
    # The name contains the public commit, so a branch that exists is this same work, perhaps edited.
    branch = link.refs.review_branch(f"{name}-{public.id[:12]}")
    present = link.internal.head(branch)
    if present is None:
        forget_hook(link, branch)
        move_branch(link, link.internal, branch, commit.id)
    ask_for_review(link, branch, [present or commit], public)
    return (present or commit).id, branch


def deliver(link: Link, commit: GitCommit, name: str) -> tuple[str, str | None]:
    """Push to the internal branch or a review branch. Returns the commit there, and that review branch."""
    if link.config.import_to != "branch":
        return propose(link, commit, name, link.public.tip)
    link.internal.push(commit.id)
    return commit.id, None


def absorb(link: Link, mark_conflicts: bool = False) -> Imported:
    position = locate(link)
    if not position.drift:
        return Imported(ImportState.ALREADY_DONE)
    tip, onto = link.public.tip, link.internal.tip
    check_hidden_unicode(link.public, position.drift, link.layout.allow_hidden_unicode)
    folder, marked = folder_with(link, link.folder(onto), position.accepted.tree, tip.tree, mark_conflicts)
    commits = drifted_commits(link, position)
    author = commits[0].author
    message = link.wording.incoming(
        "\n\n".join(commit.message for commit in commits),
        "Bring in public changes",
        credits(people_in(commits), author.person),
        Record(ABSORB, tip.id, link.public.branch, link.path),
    )
    made = link.internal_commit(onto, folder, author, message)
    commit, branch = propose(link, made, "conflict-drift", tip) if marked else deliver(link, made, "drift")
    state = ImportState.IN_REVIEW if branch else ImportState.IMPORTED
    files = tuple(change.path for change in position.drift)
    return Imported(state, commit, branch, files=files, conflicts=tuple(marked))
