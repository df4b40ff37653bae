"""Refuses a glob that could start at the repository's root or at the mirrored folder, and fits both ways."""

import re
from itertools import takewhile

from bot.git.objects import EMPTY_TREE
from bot.git.trees import Trees
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.model.mirror import Refusal


def _has(trees: Trees, tree: str, path: str) -> bool:
    return trees.leaf(tree, path) is not None or trees.folder(tree, path) != EMPTY_TREE


def refuse_ambiguous_globs(link: Link) -> None:
    """Refuse a glob that fits both from the repository's root and from the mirrored folder.

    With `path: flax`, which has a package `flax` and a folder `tests`, `flax/tests/**` could mean either.
    """
    if not link.layout.rooted_globs:
        return
    sides = ((link.internal, link.path), (link.public, ""))
    tops = [(side.trees, side.trees.folder(tip.tree, path)) for side, path in sides if (tip := side.head())]
    for glob in link.layout.rooted_globs:
        fixed = "/".join(
            takewhile(lambda name: name and not re.search(r"[*?\[]", name), glob.rest.split("/"))
        )
        if all(any(_has(trees, top, path) for trees, top in tops) for path in (glob.folder, fixed)):
            raise MirrorError(
                Refusal.SETTINGS,
                f"the glob `{glob.written}` could start at the repository's root or inside the mirrored "
                f"folder; write `./{glob.rest}` or `./{glob.written.lstrip('/')}`",
            )
