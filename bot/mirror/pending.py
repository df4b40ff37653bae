"""Shows pending internal changes on public branches, so that public tests can run on them."""

from collections.abc import Sequence
from dataclasses import replace

from bot.config.loader.patterns import name_matches
from bot.git.objects import GitCommit
from bot.mirror.descriptions import Describer, signed
from bot.mirror.drafts import Draft, own_drafts, pending_refs
from bot.mirror.errors import MirrorError, listing
from bot.mirror.link import Link
from bot.mirror.position import Position, export_of, locate
from bot.mirror.records import BASE, PENDING, Note, settings_mark
from bot.model.mirror import Pending, PendingState, Refusal


def _described(number: int, head: GitCommit, state: PendingState) -> Pending:
    title, _, body = head.message[: head.message.index("\nPullwright-")].strip().partition("\n")
    title, body = (text.encode(errors="replace").decode() for text in (title, body))
    return Pending(number, f"test_{number}", state, head.id, title[:256], body.strip()[:60_000])


def _is_for_this_branch(link: Link, revision: GitCommit) -> bool:
    """Tell whether a change is meant for this branch: the mirrored one that it is fewest commits ahead of."""
    tips = {name: link.internal.head(inner) for name, inner in link.config.branch_pairs.items()}
    ahead = {
        name: len(link.internal.revisions(f"{tip.id}..{revision.id}")) for name, tip in tips.items() if tip
    }
    return min(ahead, key=ahead.__getitem__) == link.public.branch


def _was_squashed(link: Link, number: int, revision: GitCommit) -> bool:
    """Tell whether a pending change has landed as a squash, which its ref can outlive.

    The squash cannot be much older than the revision.
    """
    since = max(int(revision.committer.when.split()[0]) - 30 * 86400, 1)
    grep = f"--grep=^{PENDING}: {number} {revision.id}"
    return any(
        map(link.sealed, link.public.commits(*link.mainline, f"--max-age={since}", grep, link.public.tip.id))
    )


def _refuse_private_base(link: Link, revision: GitCommit, own: Sequence[GitCommit]) -> None:
    """Refuse a change that was started from another internal branch, as it would show that branch's work."""
    earlier = [commit.id for commit in own if commit.id != revision.id and link.shows(commit) is not False]
    if not earlier:
        return
    config, names = link.config, link.internal.branches_with(earlier, without=revision.id)
    mirrored = (f"refs/heads/{name}" for name in config.branch_pairs.values())
    outgoing = [config.export_pending or "", f"refs/heads/{config.review.branch_prefix}*", *mirrored]
    if private := [name for name in names if not name_matches(outgoing, f"refs/heads/{name}")]:
        raise MirrorError(
            Refusal.LEAK,
            f"it holds commits of the internal branch {listing(private)}, which does not go out; rebase it "
            f"onto {link.internal.branch} without them, or else move that branch to this change",
        )


def _preview(link: Link, position: Position, number: int, revision: GitCommit) -> GitCommit | None:
    """Put the change alone on top of the public branch, or return None if it changes nothing public."""
    internal, tip = link.internal, link.public.tip
    if link.wording.is_skipped(revision):
        return None
    fork = internal.repository.merge_base(internal.tip.id, revision.id)
    if fork is None:
        raise MirrorError(Refusal.CONFLICT, "it shares no history with the internal branch")
    before = export_of(link, position, internal.objects.commit(fork))
    after = link.translator.advance(before, link.folder(revision))
    tree, conflicts = link.public.trees.merge(before.tree, tip.tree, after.tree)
    if conflicts:
        raise MirrorError(Refusal.CONFLICT, f"it conflicts with the public branch in {listing(conflicts)}")
    if tree == tip.tree:
        return None
    link.check_outgoing(tree, [tip.tree])
    own = internal.commits("--reverse", "--topo-order", "--no-merges", f"{fork}..{revision.id}")
    _refuse_private_base(link, revision, own)
    author, text = signed(link, Describer(link, tip.tree, tree).of_pending(own), revision)
    note = Note(PENDING, number, revision.id, link.public.branch)
    # Sealed by a commit of the internal branch, which outlives the pending ref.
    return link.public_commit(position.baseline.origin, tree, (tip.id,), author, text, [note], BASE)


def _is_outdated(link: Link, draft: Draft) -> bool:
    """Tell whether a preview is out of date.

    It may show what newer settings hide, or be based on commits that were purged from the branch.
    """
    claim, origin = link.sealed(draft.head) or (None, None)
    if claim and origin and claim.settings != settings_mark(origin, link.layout.fingerprint):
        return not draft.final
    return not draft.final and not link.public.contains(link.public.tip.id, draft.head.parents[0])


def _looks_the_same(new: GitCommit, old: GitCommit) -> bool:
    words = {commit.message.partition("\nPullwright-")[0] for commit in (new, old)}
    return (new.tree, new.parents, new.author, len(words)) == (old.tree, old.parents, old.author, 1)


def _sync(
    link: Link, position: Position, number: int, revision: GitCommit | None, draft: Draft | None
) -> Pending | None:
    branch = f"test_{number}"
    if draft and draft.has_landed(link):
        return _described(number, draft.head, PendingState.LANDED)
    if revision is None or link.internal.contains(link.internal.tip.id, revision.id):
        # It may be among the commits that are not exported yet.
        translator = link.translator
        waiting = any(
            translator.touched(position.start.folder, link.folder(s.commit)) for s in position.backlog
        )
        if waiting and draft and not draft.final:
            waiting = export_of(link, position, link.internal.tip).tree != link.public.tip.tree
        state = PendingState.OPEN if waiting else PendingState.ABANDONED
        return _described(number, draft.head, state) if draft else None
    if draft and draft.revision == revision.id and not _is_outdated(link, draft):
        return _described(number, draft.head, PendingState.OPEN)
    if not draft and (_was_squashed(link, number, revision) or not _is_for_this_branch(link, revision)):
        return None
    if not draft and link.public.head(branch):
        raise MirrorError(
            Refusal.CONFLICT, f"the public branch {branch} is not the mirror's, and is left alone"
        )
    head = _preview(link, position, number, revision)
    if head is None:
        return _described(number, draft.head, PendingState.ABANDONED) if draft else None
    if draft and draft.revision == revision.id and _looks_the_same(head, draft.head):
        return _described(number, draft.head, PendingState.OPEN)
    link.public.push(head.id, branch, replacing=True)
    return _described(number, head, PendingState.OPEN)


def sync_pending(link: Link) -> tuple[Pending, ...]:
    position = locate(link)
    revisions, drafts = pending_refs(link), {draft.number: draft for draft in own_drafts(link)}
    results = []
    for number in sorted(revisions.keys() | drafts.keys()):
        draft = drafts.get(number)
        try:
            results.append(_sync(link, position, number, revisions.get(number), draft))
        except MirrorError as error:
            if error.kind == Refusal.UNREACHABLE:
                raise
            refused = Pending(number, f"test_{number}", PendingState.REFUSED)
            shown = _described(number, draft.head, PendingState.OPEN) if draft else refused
            results.append(replace(shown, problem=str(error), refusal=error.kind))
    return tuple(filter(None, results))


def remove_pending(link: Link, number: int) -> bool:
    draft = next((draft for draft in own_drafts(link) if draft.number == number), None)
    if draft:
        link.public.push(None, draft.branch, replacing=True)
    return draft is not None
