"""Makes a branch's first export: one commit, on top of the history that it shares with other branches."""

from dataclasses import replace

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.mirror.descriptions import Describer, signed
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit, steps_between
from bot.mirror.records import BASE, SEAL
from bot.model.mirror import Refusal


def _shared_export(link: Link, branch: str) -> tuple[GitCommit, GitCommit] | None:
    """Find the newest export on another public branch whose origin this branch has, and that origin."""
    public, internal = link.public, link.internal
    tip = public.fetch_ref(f"refs/heads/{branch}")
    missing: set[str] = set()
    for found in public.revisions(*link.mainline, f"--grep=^{SEAL}: ", tip) if tip else ():
        commit = public.objects.commit(found)
        sealed = link.sealed(commit)
        if sealed and sealed[0].trailer != BASE and sealed[1].id not in missing:
            # One answer covers all the older exports that this branch lacks too.
            missing.update(internal.revisions(sealed[1].id, f"^{internal.tip.id}"))
            if sealed[1].id not in missing:
                return commit, sealed[1]
    return None


def _branch_point(link: Link) -> tuple[GitCommit, GitCommit] | None:
    best = None
    for branch in link.config.public_branches:
        found = _shared_export(link, branch) if branch != link.public.branch else None
        if found and (best is None or link.internal.contains(found[1].id, best[1].id)):
            best = found
    return best


def _unseen_steps(link: Link, fork: GitCommit) -> list[InternalCommit]:
    """Return the commits since the branch point that no export has dealt with.

    The others were withheld, or purged.
    """
    internal = link.internal
    exported = [fork, *internal.matching(link.refs.exported).values()]
    unseen = set(internal.revisions(internal.tip.id, *(f"^{commit.id}" for commit in exported)))
    return [step for step in steps_between(link, fork, internal.tip) if step.commit.id in unseen]


def first_export(link: Link) -> GitCommit:
    origin, parent = link.internal.tip, link.public.head()
    link.forbidden.check_text("" if parent else link.public.branch, "the branch's name", "give it another")
    if parent and link.translator.shared_changes(EMPTY_TREE, parent.tree):
        detail = f"the public branch {link.public.branch} is not empty; use `mirror adopt` instead of --init"
        raise MirrorError(Refusal.NOT_STARTED, detail)
    if link.folder(origin) == EMPTY_TREE:
        raise MirrorError(Refusal.SETTINGS, f"the internal branch has no folder {link.path or '.'}")
    fork = None
    if parent is None and (point := _branch_point(link)):
        parent, fork = point
    before = parent.tree if parent else EMPTY_TREE
    tree = link.translator.advance(link.translator.blank(before), link.folder(origin)).tree
    link.check_outgoing(tree, [before])
    if parent and fork and tree == before:
        return parent
    author, text = replace(origin.committer, person=link.committer), "Initial export"
    # Under other settings than the branch point's, it is unknown which messages were written in private.
    if parent and fork and link.has_todays_settings(parent):
        description = Describer(link, before, tree).of_steps(_unseen_steps(link, fork), {}, alone=False)
        author, text = signed(link, description, origin, text)
    return link.public_commit(origin, tree, (parent.id,) if parent else (), author, text, [])
