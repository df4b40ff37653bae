"""Copies tags from the source of truth to the commits that have the same files on the other side.

A tag that the other side has already is never moved or deleted. One that was deleted in public may have been
purged, so each exported tag is noted: in the cache, and in a ref of the internal repository.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bot.config.loader.ref_names import is_ref_name
from bot.config.mirror.ref_names import counterpart
from bot.git.objects import EMPTY_TREE, GitCommit, GitSignature, decode, encode
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.refs import TAGS
from bot.mirror.sides import LostRace, Side
from bot.model.mirror import Refusal

_SIGNATURE = re.compile(
    r"^-----BEGIN (PGP SIGNATURE|PGP MESSAGE|SSH SIGNATURE|SIGNED MESSAGE)-----$.*", re.M | re.S
)

Copies = Callable[[], Iterable[tuple[GitCommit, GitCommit]]]
"""Lists the commits of the source of truth that were carried over, each with its copy, newest first."""


@dataclass(frozen=True)
class _Tag:
    name: str
    """Its name on the other side."""
    id: str
    commit: GitCommit
    annotation: GitCommit | None
    """An annotated tag's id, tagger and message, in the form that the rules for messages take."""


def _read(side: Side, name: str, object_id: str) -> _Tag | None:
    """Read a tag, or return None if it does not lead to a commit."""
    annotations, found = [], side.objects.find(object_id)
    target = object_id
    while found and found[0] == "tag":
        head, _, message = decode(found[1]).partition("\n\n")
        fields = {key: value for key, _, value in (line.partition(" ") for line in head.split("\n"))}
        tagger, target = GitSignature.parse(fields.get("tagger", "")), fields["object"]
        annotations.append(GitCommit(object_id, "", (), tagger, tagger, _SIGNATURE.sub("", message), b""))
        found = side.objects.find(target)
    commit = side.objects.find_commit(target)
    return _Tag(name, object_id, commit, next(iter(annotations), None)) if commit else None


def _memo(link: Link, name: str) -> Path:
    return link.cache_path("tagged", name)


def _note_export(link: Link, tag: _Tag) -> None:
    if link.target is link.public and not link.dry_run:
        _memo(link, tag.name).parent.mkdir(exist_ok=True)
        _memo(link, tag.name).write_text(tag.id)
        link.internal.leave_note(tag.id, link.refs.tagged.replace("*", tag.name))


def _missing(link: Link) -> list[_Tag]:
    """Return the tags on the source's branch that the other side lacks, and was not given as they are."""
    source, target = link.source, link.target
    pairs = [pair if source is link.public else (pair[1], pair[0]) for pair in link.config.tags.items()]
    present, wanted = target.refs_under(TAGS), {}
    noted = link.internal.refs_under(link.refs.tagged.removesuffix("*"))
    for name, object_id in source.refs_under(TAGS).items():
        if (new := counterpart(name, pairs)) and is_ref_name(new) and new not in present:
            memo = _memo(link, new)
            if object_id not in (noted.get(new), memo.exists() and memo.read_text()):
                wanted[name] = (new, object_id)
    on_branch = source.seen_refs(TAGS, f"--merged={source.tip.id}") if wanted else []
    return [tag for name in on_branch if name in wanted and (tag := _read(source, *wanted[name]))]


def tagged_among(link: Link, commits: Sequence[GitCommit]) -> Iterator[str]:
    """Yield, for each tag that waits, the last of some commits of the branch that it contains."""
    source = link.source
    for tag in _missing(link):
        later = set(
            source.revisions(commits[-1].id, f"^{tag.commit.id}", *(f"^{p}" for p in commits[0].parents))
        )
        yield from [commit.id for commit in commits if commit.id not in later][-1:]


def _has_same_files(link: Link, first: GitCommit, second: GitCommit) -> bool:
    translator = link.translator
    if link.config.source_of_truth == "public":
        return not translator.shared_changes(first.tree, second.tree)
    folders = link.folder(first), link.folder(second)
    paths = translator.touched(*folders)
    with suppress(MirrorError):
        return len({translator.export_paths(folder, EMPTY_TREE, paths) for folder in folders}) == 1
    return False


def _too_old(link: Link, tag: _Tag) -> Path:
    """Return the note that a tag is older than the mirror, which takes the whole history to find out."""
    return link.cache_path("old-tags", link.public.branch) / tag.commit.id


def _is_another_branchs(link: Link, tag: _Tag) -> bool:
    """Tell whether the tag came with a merge or from the main branch, and is left to another branch."""
    source, config = link.source, link.config
    if len(config.branch_pairs) == 1:
        return False
    later = source.commits("--first-parent", source.tip.id, f"^{tag.commit.id}")
    if later and later[-1].parents[:1] != (tag.commit.id,):
        return True
    main = (config.internal if source is link.internal else config.public).branch
    tip = source.fetch_ref(f"refs/heads/{main}") if source.branch != main else None
    return tip is not None and source.contains(tip, tag.commit.id)


def _place(link: Link, tag: _Tag, copies: Copies) -> GitCommit | None:
    """Return the commit that gets a tag, or None if the tag is older than the mirror or has to wait."""
    source = link.source
    later, is_newest = set(source.revisions(source.tip.id, f"^{tag.commit.id}")), True
    for original, copy in copies():
        if original.id not in later and source.contains(tag.commit.id, original.id):
            if _has_same_files(link, original, tag.commit):
                return copy
            if is_newest or _is_another_branchs(link, tag):
                return None
            raise MirrorError(
                Refusal.CONFLICT,
                "its commit was folded into a later one, so no commit on the other side has its files; "
                "move the tag, or make it there by hand",
            )
        is_newest = False
    if not is_newest:
        _too_old(link, tag).parent.mkdir(parents=True, exist_ok=True)
        _too_old(link, tag).touch()
    return None


def _outgoing(link: Link, name: str, annotation: GitCommit) -> tuple[GitSignature, str]:
    config = link.config
    if (config.squash and config.squash.changes == "hide") or link.wording.is_skipped(annotation):
        return replace(annotation.author, person=link.anonymous), name
    text = link.wording.outgoing(annotation)
    tagger = replace(annotation.author, person=link.wording.author(annotation))
    return tagger, name if text == config.messages.fallback else text


def _written(link: Link, tag: _Tag, commit: GitCommit) -> str:
    """Return the object that the tag names on the other side."""
    target = link.target
    if target is link.public:
        link.forbidden.check_text(tag.name, "its name", "rename it")
    if tag.annotation is None:
        return commit.id
    if target is link.public:
        tagger, text = _outgoing(link, tag.name, tag.annotation)
    else:
        tagger, text = tag.annotation.author, link.wording.disarmed(tag.annotation.message, tag.name)
    raw = f"object {commit.id}\ntype commit\ntag {tag.name}\ntagger {tagger}\n\n{text}\n"
    return target.objects.write("tag", encode(raw))


def carry_tags(link: Link, copies: Copies) -> tuple[tuple[str, ...], MirrorError | None]:
    """Push the tags that are due. Return their names, and the first refusal, which stops no other."""
    target = link.target
    pushed, refusal = [], None
    for tag in _missing(link):
        try:
            if not _too_old(link, tag).exists() and (commit := _place(link, tag, copies)):
                target.push_ref(_written(link, tag, commit), TAGS + tag.name, replacing=True)
                _note_export(link, tag)
                pushed.append(tag.name)
        except LostRace:
            continue
        except MirrorError as error:
            refusal = refusal or MirrorError(error.kind, f"tag {tag.name}: {error}")
    return tuple(pushed), refusal
