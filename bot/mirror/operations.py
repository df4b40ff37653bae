"""Gathers what the mirror can do once both sides are fetched. Importing this loads the whole engine."""

from bot.mirror import (
    adopting,
    branches,
    export_branch,
    exporting,
    folders,
    following,
    glob_clashes,
    history,
    importing,
    inward,
    pending,
    position,
    squashes,
)
from bot.mirror.link import Link
from bot.mirror.records import OriginClaim


class Operations(Link):
    """A link with the engine's functions as its methods, so that `Mirror` need not import them."""

    absorb = inward.absorb
    adopt = adopting.adopt
    chooser = adopting.chooser
    export = exporting.export
    export_to_folder = folders.export_to_folder
    follow = following.follow
    follows = history.follows
    import_pull = importing.import_pull
    lag = history.lag
    locate = position.locate
    matched_branches = branches.matched_branches
    progress = importing.progress
    recent = history.recent
    refuse_ambiguous_globs = glob_clashes.refuse_ambiguous_globs
    remember_branches = squashes.remember_branches
    remove_pending = pending.remove_pending
    reverts = history.reverts
    sync_pending = pending.sync_pending
    verify = adopting.verify
    waiting_export = export_branch.waiting_export

    def lacks_last_origin(self) -> bool:
        """Tell whether the public tip was exported from an internal commit that has not been fetched."""
        claim = OriginClaim.of(tip) if (tip := self.public.head()) else None
        return claim is not None and not self.internal.objects.find_commit(claim.origin)
