"""Works out which waiting commits were written to be public, when the settings have changed since.

A seal keeps only a digest of the old settings. If today's settings merely add to them, the old ones are found
again by that digest. Otherwise the public tree has to show what they exported, and in doubt a message stays
private.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from bot.config.mirror.schema import MirrorConfig
from bot.git.objects import EMPTY_TREE, GitCommit
from bot.git.trees import Change
from bot.mirror.errors import MirrorError
from bot.mirror.layout import Layout, fingerprint, first_release_digest, settings_digest
from bot.mirror.link import Link
from bot.mirror.position import Baseline, InternalCommit, Position
from bot.mirror.records import OriginClaim, settings_mark
from bot.mirror.shares import Share

_LISTS = ("include", "internal_only", "public_only", "transforms")
_MAX_GUESSES = 2000
_MARKER_WORD = re.compile(rb"(?i)(?<![a-z])(begin|start|end|stop)(?![a-z])|internal|private|<<|>>")


class Exposure(NamedTuple):
    limits: dict[str, Share]
    """The commits of which the old settings are known to have let out only a part, or nothing."""
    doubtful: bool
    """Whether a commit changes a file that may have been private, or leaves text that is later replaced."""


def _memo(link: Link) -> Path:
    return link.cache_path("private", f"{link.public.branch}:{link.path}")


def _found_private(link: Link) -> dict[str, str]:
    """Return the commits that an export found private, each with the digest of that export's settings."""
    try:
        return dict(json.loads(_memo(link).read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def remember_private(link: Link, steps: Sequence[InternalCommit]) -> None:
    """Note in the cache which commits were private under today's settings.

    Settings that come and go between two public commits are recorded in no seal.
    """
    if steps and not link.dry_run:
        known = _found_private(link)
        digests = {step.commit.id: known.get(step.commit.id, link.layout.settings_digest) for step in steps}
        _memo(link).parent.mkdir(exist_ok=True)
        _memo(link).write_text(json.dumps(digests))


def _former_folders(link: Link, steps: Sequence[InternalCommit]) -> Iterator[str]:
    """Yield where the mirrored folder used to be, if a waiting commit moved it whole."""
    trees = link.internal.trees
    for commit in (step.commit for step in steps):
        if commit.parents and link.folder_before(commit) == EMPTY_TREE:
            before, folder = link.internal.objects.commit(commit.parents[0]).tree, link.folder(commit)
            gone = (
                PurePosixPath(change.path) for change in trees.diff(before, commit.tree) if not change.new
            )
            places = {str(parent) for path in gone for parent in path.parents}
            yield from (place for place in places if trees.folder(before, place) == folder)


def _reduced_settings(config: MirrorConfig, folders: Sequence[str]) -> Iterator[MirrorConfig]:
    """Yield today's settings without some of their globs and transforms, the most similar first."""
    items = [(key, index) for key in _LISTS for index in range(len(getattr(config, key)))]
    for dropped in chain.from_iterable(combinations(items, count) for count in range(len(items) + 1)):
        lists = {
            key: tuple(item for index, item in enumerate(getattr(config, key)) if (key, index) not in dropped)
            for key in _LISTS
        }
        for folder in folders:
            yield config.model_copy(
                update={**lists, "internal": config.internal.model_copy(update={"path": folder})}
            )


def _old_layout(link: Link, baseline: Baseline, steps: Sequence[InternalCommit]) -> Layout | None:
    claim = OriginClaim.of(baseline.public)
    for guess in islice(
        _reduced_settings(link.config, [link.path, *_former_folders(link, steps)]), _MAX_GUESSES
    ):
        digests = fingerprint(settings_digest(guess)), first_release_digest(guess)
        marks = (settings_mark(baseline.origin, sealed) for sealed in digests)
        if claim and claim.settings in marks:
            return Layout(guess)
    return None


def _goes_out_as_before(link: Link, tree: str, folder: str, path: str) -> bool:
    try:
        entry = link.public.trees.leaf(link.translator.export_paths(folder, EMPTY_TREE, [path]), path)
    except MirrorError:
        return False
    return entry is not None and entry == link.public.trees.leaf(tree, path)


def _may_add_a_block(link: Link, commit: GitCommit, path: str) -> bool:
    """Tell whether a commit may add a private block to a file.

    The old markers are unknown, so any two new lines that look like markers count.
    """
    public = link.public
    try:
        trees = [
            link.translator.export_paths(folder, EMPTY_TREE, [path])
            for folder in (link.folder_before(commit), link.folder(commit))
        ]
    except MirrorError:
        return True
    old, new = (
        len(
            [line for line in public.objects.read("blob", entry.id).splitlines() if _MARKER_WORD.search(line)]
        )
        if (entry := public.trees.leaf(tree, path)) and entry.is_file
        else 0
        for tree in trees
    )
    return new >= old + 2


def _shared_changes(link: Link, commit: GitCommit) -> dict[str, Change]:
    """Return a commit's changes to the files that go out today, by their public paths."""
    changes = link.internal.trees.diff(link.folder_before(commit), link.folder(commit))
    return {path: change for change in changes for path in link.layout.public_paths(change.path)}


def exposure(link: Link, position: Position, steps: Sequence[InternalCommit]) -> Exposure:
    digest, waiting = link.layout.settings_digest, {step.commit.id: step for step in steps}
    private = [
        commit for commit, then in _found_private(link).items() if then != digest and commit in waiting
    ]
    limits = {commit: Share.NONE for commit in private if link.shows(waiting[commit].commit) is not False}
    if not position.baseline.other_settings:
        return Exposure(limits, bool(limits))
    old, replaced = _old_layout(link, position.baseline, steps), False
    was_public: dict[str, bool] = {}
    for step in steps:
        verdicts, before = [], link.folder_before(step.commit)
        for path, change in _shared_changes(link, step.commit).items():
            if path in was_public:
                replaced = True
            elif old:
                was_public[path] = bool(old.public_paths(change.path))
            else:
                was_public[path] = _goes_out_as_before(link, position.start.tree, before, path)
            verdicts.append(was_public[path] and bool(old or not _may_add_a_block(link, step.commit, path)))
        if not step.imports and not all(verdicts):
            limits.setdefault(step.commit.id, Share.PART if any(verdicts) else Share.NONE)
    return Exposure(limits, replaced or bool(limits))
