"""Shows pending internal changes on public branches, so that public tests can run on them."""

from dataclasses import replace

from bot.git.objects import Commit
from bot.mirror.descriptions import Describer, signed
from bot.mirror.drafts import Draft, own_drafts, pending_refs
from bot.mirror.errors import MirrorError, listing
from bot.mirror.link import Link
from bot.mirror.position import Position, export_of, locate
from bot.mirror.records import BASE, PENDING, Note
from bot.model.mirror import Pending, PendingState, Refusal


def _described(link: Link, number: int, head: Commit, state: PendingState) -> Pending:
    title, _, body = head.message[: head.message.index("\nPullwright-")].strip().partition("\n")
    title, body = (text.encode(errors="replace").decode() for text in (title, body))
    return Pending(number, f"test_{number}", state, head.id, title[:256], body.strip()[:60_000])


def _is_for_this_branch(link: Link, revision: Commit) -> bool:
    """A change is meant for the mirrored branch that it is fewest commits ahead of."""
    tips = {name: link.internal.head(inner) for name, inner in link.config.branch_pairs.items()}
    ahead = {
        name: len(link.internal.revisions(f"{tip.id}..{revision.id}")) for name, tip in tips.items() if tip
    }
    return min(ahead, key=ahead.__getitem__) == link.public.branch


def _was_squashed(link: Link, number: int, revision: Commit) -> bool:
    """A ref can outlive the squash that landed it. That cannot be much older than the revision."""
    since = max(int(revision.committer.when.split()[0]) - 30 * 86400, 1)
    grep = f"--grep=^{PENDING}: {number} {revision.id}"
    return any(
        map(
            link.sealed, link.public.commits("--first-parent", f"--max-age={since}", grep, link.public.tip.id)
        )
    )


def _preview(link: Link, position: Position, number: int, revision: Commit) -> Commit | None:
    """The change alone on top of the public branch, or None if nothing of it shows."""
    internal, tip = link.internal, link.public.tip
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
    link.forbidden.check_tree(tree, [tip.tree])
    own = internal.commits("--reverse", "--topo-order", "--no-merges", f"{fork}..{revision.id}")
    author, text = signed(link, Describer(link, tip.tree, tree).of_pending(own), revision)
    note = Note(PENDING, number, revision.id, link.public.branch)
    # Sealed by a commit of the internal branch, which outlives the pending ref.
    return link.public_commit(position.baseline.origin, tree, (tip.id,), author, text, [note], BASE)


def _sync(
    link: Link, position: Position, number: int, revision: Commit | None, draft: Draft | None
) -> Pending | None:
    branch = f"test_{number}"
    if draft and draft.has_landed(link):
        return _described(link, number, draft.head, PendingState.LANDED)
    if revision is None or link.internal.contains(link.internal.tip.id, revision.id):
        # It may be among the commits that are not exported yet.
        translator = link.translator
        waiting = any(
            translator.touched(position.start.folder, link.folder(s.commit)) for s in position.backlog
        )
        if waiting and draft and not draft.final:
            waiting = export_of(link, position, link.internal.tip).tree != link.public.tip.tree
        state = PendingState.OPEN if waiting else PendingState.ABANDONED
        return _described(link, number, draft.head, state) if draft else None
    if draft and draft.revision == revision.id:
        return _described(link, number, draft.head, PendingState.OPEN)
    if not draft and (_was_squashed(link, number, revision) or not _is_for_this_branch(link, revision)):
        return None
    if not draft and link.public.head(branch):
        raise MirrorError(
            Refusal.CONFLICT, f"the public branch {branch} is not the mirror's, and is left alone"
        )
    head = _preview(link, position, number, revision)
    if head is None:
        return _described(link, number, draft.head, PendingState.ABANDONED) if draft else None
    link.public.push(head.id, branch, replacing=True)
    return _described(link, number, head, PendingState.OPEN)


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
            shown = _described(link, number, draft.head, PendingState.OPEN) if draft else refused
            results.append(replace(shown, problem=str(error), refusal=error.kind))
    return tuple(filter(None, results))


def remove_pending(link: Link, number: int) -> bool:
    draft = next((draft for draft in own_drafts(link) if draft.number == number), None)
    if draft:
        link.public.push(None, draft.branch, replacing=True)
    return draft is not None
