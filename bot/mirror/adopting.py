"""Compares the two sides file by file, and joins two that were not kept in step by the mirror."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from bot.git.objects import EMPTY_TREE
from bot.git.trees import Change, PathClash
from bot.mirror.errors import MirrorError, listing
from bot.mirror.export_branch import deliver_export
from bot.mirror.exporting import PreparedExport
from bot.mirror.following import follow_trailers, last_followed
from bot.mirror.glob_clashes import refuse_ambiguous_globs
from bot.mirror.inward import deliver
from bot.mirror.link import Link
from bot.mirror.messages import with_trailers
from bot.mirror.position import Position, locate
from bot.mirror.proposal_log import log_proposal
from bot.mirror.resets import lost_exports, never_exported
from bot.mirror.translation import Pair
from bot.model.mirror import Adopted, Difference, Refusal, Verified

Choice = Callable[[Change], Literal["internal", "public"] | None]


def chooser(
    link: Link,
    prefer: Literal["internal", "public"] | None,
    take_public: Sequence[str],
    take_internal: Sequence[str],
) -> Choice:
    """Build the function that says which side wins a difference, or None if a person has yet to say."""
    publics, internals = map(link.layout.public_globs, (take_public, take_internal))
    refuse_ambiguous_globs(link)

    def choose(change: Change) -> Literal["internal", "public"] | None:
        public, internal = publics.match(change.path), internals.match(change.path)
        if public != internal:
            return "public" if public else "internal"
        # A file that only the internal side has may be private, new or obsolete: only its name can delete it.
        return None if public or (prefer == "public" and not change.new) else prefer

    return choose


def _compare(link: Link, tree: str) -> tuple[Pair, list[Change]]:
    """Export the internal tip afresh, and return that with the changes from it to a public tree."""
    exported = link.translator.advance(link.translator.blank(tree), link.folder(link.internal.tip))
    return exported, link.translator.shared_changes(exported.tree, tree)


def _difference(change: Change) -> Difference:
    if change.old and change.new:
        return Difference(change.path, "mode" if change.old.id == change.new.id else "content")
    return Difference(change.path, "only_internal" if change.old else "only_public")


def verify(link: Link) -> Verified:
    tip = link.public.head()
    _, changes = _compare(link, tip.tree if tip else EMPTY_TREE)
    return Verified(tip.id if tip else None, link.internal.tip.id, tuple(map(_difference, changes)))


def _undecided(changes: list[Change], advice: str) -> MirrorError:
    error = MirrorError(
        Refusal.UNDECIDED, f"the two sides differ in {listing([c.path for c in changes])}; {advice}"
    )
    error.differences = tuple(map(_difference, changes))
    return error


def _chosen(link: Link, exported: Pair, changes: list[Change], choose: Choice) -> str:
    if open_changes := [change for change in changes if choose(change) is None]:
        advice = "choose with --prefer, or file by file with --take-public and --take-internal"
        if not any(change.new for change in open_changes):
            kept = "keeps" if link.config.source_of_truth == "public" else "publishes"
            advice = (
                f"only the internal side has these files: --take-internal GLOB {kept} them, "
                "--take-public GLOB deletes them, and `internal_only` keeps them private"
            )
        raise _undecided(open_changes, advice)
    try:
        return link.public.trees.edit(
            exported.tree, {c.path: c.new for c in changes if choose(c) == "public"}
        )
    except PathClash as clash:
        detail = (
            f"{listing(clash.args)} is a file on one side and a folder on the other; take it all from one"
        )
        raise MirrorError(Refusal.UNDECIDED, detail) from None


def _adopt_as_follower(link: Link, choose: Choice) -> Adopted:
    """Adopt when the public side is the source of truth.

    Nothing is exported. A file taken from the internal side stays there as a local edit.
    """
    tip, onto = link.public.tip, link.internal.tip
    exported, changes = _compare(link, tip.tree)
    if not changes and last_followed(link):
        return Adopted()
    folder = link.translator.bring_in(exported, _chosen(link, exported, changes, choose))
    message = with_trailers("Start following the public repository", *follow_trailers(link, tip))
    made = link.internal_commit(onto, folder, link.now(), message)
    if link.config.import_to != "branch":
        log_proposal(link, made, tip.id)
    commit, branch = deliver(link, made, "adopt")
    return Adopted(tuple(map(_difference, changes)), internal_commit=commit, review_branch=branch)


def adopt(link: Link, choose: Choice) -> Adopted:
    if link.config.source_of_truth == "public":
        return _adopt_as_follower(link, choose)
    tip, origin = link.public.tip, link.internal.tip
    position: Position | None = None
    with suppress(MirrorError):
        position = locate(link)
    # In a healthy mirror the differences are commits that wait for an export, not a choice to make.
    lost = lost_exports(link, position.baseline) if position else []
    if position and not position.drift and not lost:
        return Adopted()
    exported, changes = _compare(link, tip.tree)
    tree = _chosen(link, exported, changes, choose)
    if not link.translator.shared_changes(EMPTY_TREE, tree):
        raise MirrorError(
            Refusal.SETTINGS, f"this would leave nothing to mirror; is `{link.path}` the right folder?"
        )
    # A pull request that landed and was purged since must not come back as a parent.
    steps = () if position is None else never_exported(link, position, lost) if lost else position.backlog
    landing = PreparedExport(link, tip, tree, steps)
    result = Adopted(tuple(map(_difference, changes)))
    if tree != exported.tree:
        folder = link.translator.bring_in(exported, tree)
        origin = link.internal_commit(origin, folder, link.now(), "Take files from the public repository")
        commit, branch = deliver(link, origin, "adopt")
        result = replace(result, internal_commit=commit, review_branch=branch)
        if branch:
            return result
    baseline = landing.commit(origin, link.now(), "Record a baseline for the mirror")
    if proposal := deliver_export(link, baseline):
        return replace(result, review_branch=proposal.branch)
    return replace(result, public_commit=baseline.id)
