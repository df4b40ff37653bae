"""Which waiting commits were written to be public, when the settings have changed since.

Only a digest of the old settings is kept, so the public tree has to tell what they let out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import Step


class Exposure(NamedTuple):
    private: frozenset[str]
    """The commits that change nothing that the old settings are known to have let out."""
    doubtful: bool
    """Some commit changes a file that may have been private, or leaves a text that a later one replaces."""


def _was_public(link: Link, tree: str, folder: str, path: str) -> bool:
    """A file that goes out just as it did before, or a new one in a folder that is public."""
    trees = link.public.trees
    try:
        before = trees.leaf(link.translator.export_paths(folder, EMPTY_TREE, [path]), path)
    except MirrorError:
        return False
    return before == trees.leaf(tree, path) and trees.folder(tree, path.rpartition("/")[0]) != EMPTY_TREE


def exposure(link: Link, tree: str, steps: Sequence[Step]) -> Exposure:
    """`tree` is the last export under the old settings."""
    verdicts: dict[str, bool] = {}
    private, replaced = set(), False
    for step in steps:
        before = link.folder_before(step.commit)
        paths = link.translator.touched(before, link.folder(step.commit))
        for path in paths:
            if path in verdicts:
                replaced = True
            else:
                verdicts[path] = _was_public(link, tree, before, path)
        if not step.imports and not (any(verdicts[path] for path in paths) and link.shows(step.commit)):
            private.add(step.commit.id)
    return Exposure(frozenset(private), replaced or not all(verdicts.values()))
