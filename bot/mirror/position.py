"""Finds the state of the two sides: the last export, the internal commits since, and any drift."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.git.trees import Change
from bot.mirror.errors import MirrorError, listing
from bot.mirror.link import Link
from bot.mirror.proposal_log import landed_proposal
from bot.mirror.records import (
    ABSORB,
    BASE,
    COPYBARA_IMPORT,
    IMPORT,
    SEAL,
    Record,
    read_copybara_imports,
    settings_mark,
)
from bot.mirror.submodules import GITMODULES
from bot.mirror.translation import Pair
from bot.model.mirror import Refusal

# Each costs an export of the whole tree.
_UNSEALED_CANDIDATES = 5


@dataclass(frozen=True)
class Baseline:
    """A public commit whose tree is the export of an internal commit."""

    public: GitCommit
    origin: GitCommit
    stale: bool = False
    """Whether today's settings give another tree."""
    other_settings: bool = False
    """Whether it was made under other settings, even if they give the same tree."""


@dataclass(frozen=True)
class InternalCommit:
    """A commit on the internal branch, with the public work that it brought in."""

    commit: GitCommit
    imports: tuple[Record, ...] = ()
    absorbs: tuple[Record, ...] = ()
    merged: tuple[str, ...] = ()
    """The commits that came with it, if it is a merge."""


@dataclass(frozen=True)
class Position:
    baseline: Baseline
    backlog: tuple[InternalCommit, ...]
    accepted: GitCommit
    """The newest public commit whose changes the internal side has."""
    drift: tuple[Change, ...]
    start: Pair
    """The baseline's export, with today's public-only files."""


def agrees(link: Link, public: GitCommit, internal: GitCommit) -> bool:
    """Tell whether a public tree is the export of an internal one.

    This reads every file, so a yes is remembered.
    """
    folder = link.folder(internal)
    memo = link.cache / "agreed" / f"{public.tree}-{folder}-{link.layout.fingerprint}"
    if not memo.exists():
        try:
            expected = link.translator.advance(link.translator.blank(public.tree), folder)
        except MirrorError:
            return False
        if link.translator.shared_changes(expected.tree, public.tree):
            return False
        memo.parent.mkdir(exist_ok=True)
        memo.touch()
    return True


def _sealed_baseline(link: Link, commit: GitCommit) -> Baseline | None:
    sealed = link.sealed(commit)
    if sealed is None or sealed[0].trailer == BASE:
        return None
    claim, origin = sealed
    if claim.settings == settings_mark(origin, link.layout.fingerprint):
        return Baseline(commit, origin)
    # The settings may be the same, and only the rules by which an earlier release applied them differ.
    return Baseline(commit, origin, not agrees(link, commit, origin), not link.has_todays_settings(commit))


def _compared_baseline(link: Link, commit: GitCommit, rival: Baseline | None) -> Baseline | None:
    """Recognise another tool's export, or one of ours that was rebased, as a baseline.

    Its trailer is believed only if the trees confirm it.
    """
    named = re.findall(rf"^{link.config.trailer}: ([0-9a-f]{{40}})\s*$", commit.message, re.MULTILINE)
    origin = link.internal.objects.find_commit(named[-1]) if named else None
    if origin is None or not link.internal.contains(link.internal.tip.id, origin.id):
        return None
    if rival and link.internal.contains(rival.origin.id, origin.id):
        return None
    return Baseline(commit, origin) if agrees(link, commit, origin) else None


def _proposed_baseline(link: Link, rival: Baseline | None) -> Baseline | None:
    """Recognise the export's pull request by its tree, after it was squashed or rebased."""
    landed = landed_proposal(link, rival.public if rival else None)
    origin = link.internal.objects.find_commit(landed[1].origin) if landed else None
    if not (landed and origin) or (rival and not link.internal.contains(origin.id, rival.origin.id)):
        return None
    commit, is_other = landed[0], landed[1].fingerprint != link.layout.fingerprint
    return Baseline(commit, origin, is_other and not agrees(link, commit, origin), is_other)


def find_baseline(link: Link) -> Baseline | None:
    public, tip = link.public, link.public.tip
    if found := _sealed_baseline(link, tip):
        return found
    # Nearly always the first candidate is right, so the whole history is listed only if none is.
    for limit in ("20", "-1"):
        candidates = public.revisions(*link.mainline, f"--max-count={limit}", f"--grep=^{SEAL}: ", tip.id)
        sealed = next(
            filter(None, (_sealed_baseline(link, public.objects.commit(c)) for c in candidates)), None
        )
        if sealed or len(candidates) < 20:
            break
    since = f"{sealed.public.id}..{tip.id}" if sealed else tip.id
    others = public.commits(
        "--first-parent", f"--max-count={_UNSEALED_CANDIDATES}", f"--grep=^{link.config.trailer}: ", since
    )
    # The newest origin wins, wherever it stands: a copy of an old export on top of newer ones is drift.
    best = (_proposed_baseline(link, sealed) if link.proposes_exports else None) or sealed
    for commit in others:
        best = _compared_baseline(link, commit, best) or best
    return best


def exports(link: Link) -> Iterator[tuple[GitCommit, GitCommit]]:
    """Yield the origins of the public branch's exports, each with its export, newest first."""
    if baseline := find_baseline(link):
        yield baseline.origin, baseline.public
        earlier = link.public.revisions(*link.mainline, f"--grep=^{SEAL}: ", baseline.public.id)
        for commit in map(link.public.objects.commit, earlier):
            if (sealed := link.sealed(commit)) and sealed[0].trailer != BASE:
                yield sealed[1], commit


def newest_imports(link: Link, commits: list[GitCommit]) -> tuple[Record, ...]:
    """Return the last revision of each pull request that these commits import."""
    found = [record for commit in commits for record in link.records(commit, IMPORT)]
    return tuple({record.pull: record for record in sorted(found, key=lambda r: r.revision)}.values())


def _merged_by(link: Link, chain: Sequence[GitCommit]) -> dict[str, list[GitCommit]]:
    """Map each merge in a chain of first parents, oldest first, to itself and the commits that it brought."""
    merges = [commit for commit in chain if commit.parents[1:]]
    if not merges:
        return {}
    # One listing serves them all, since a process for each would make a long backlog slow.
    parents = link.internal.parents_since(merges[0].parents[0], [merges[-1].id])
    order, line = {commit: number for number, commit in enumerate(parents)}, [merges[-1].id]
    while line[-1] != merges[0].id:
        line.append(parents[line[-1]][0])
    wanted, found = {commit.id for commit in merges}, {}
    for commit in reversed(line):
        new, rest = [], [commit]
        while rest:
            if (each := rest.pop()) in parents:
                new.append(each)
                rest += parents.pop(each)
        if commit in wanted:
            found[commit] = [link.internal.objects.commit(c) for c in sorted(new, key=lambda c: -order[c])]
    return found


def _as_steps(link: Link, commits: Sequence[GitCommit]) -> tuple[InternalCommit, ...]:
    merged = _merged_by(link, commits)
    return tuple(_step(link, commit, merged.get(commit.id, [commit])) for commit in commits)


def _step(link: Link, commit: GitCommit, merged: list[GitCommit]) -> InternalCommit:
    imports = newest_imports(link, merged)
    # Copybara's line names no folder or branch, so it counts only where it may be ours.
    by_copybara = not imports and len(link.config.branch_pairs) == 1 and COPYBARA_IMPORT in commit.message
    if by_copybara and link.folder(commit) != link.folder_before(commit):
        imports = tuple(read_copybara_imports(commit.message, link.public.branch, link.path))
    absorbs = tuple(record for each in merged for record in link.records(each, ABSORB))
    return InternalCommit(commit, imports, absorbs, tuple(each.id for each in merged))


def steps_between(link: Link, origin: GitCommit, tip: GitCommit) -> tuple[InternalCommit, ...]:
    """List the internal branch's commits that touch the folder or bring public work in, oldest first."""
    internal = link.internal
    if tip.id == origin.id:
        return ()
    if tip.parents == (origin.id,):
        return _as_steps(link, [tip])
    span = f"{origin.id}..{tip.id}"
    chain = internal.revisions("--first-parent", "--reverse", span)
    if not chain or internal.objects.commit(chain[0]).parents[:1] != (origin.id,):
        # The last export came in through a merge's second parent, or is gone from the branch.
        descendants = set(internal.revisions("--ancestry-path", span))
        chain = [commit for commit in chain if commit in descendants]
        if not chain:
            pin = link.config.internal.pin
            lacks = f"the pin {pin} does not descend from" if pin else "the internal branch no longer holds"
            raise MirrorError(
                Refusal.REWRITTEN,
                f"{lacks} {origin.id}, which was exported last; `mirror adopt` sets a new baseline",
            )
    recorded = set(internal.revisions("-E", f"--grep=({IMPORT}|{ABSORB}): ", span))
    wanted = {chain[0], *recorded}
    if not wanted.issuperset(chain):
        # This compares each commit's tree with its parent's, and so costs ten times the other lists.
        paths = [link.path, GITMODULES] if link.path else []
        wanted.update(internal.revisions("--first-parent", span, "--", *paths))
        if recorded.difference(chain):
            wanted.update(internal.revisions("--first-parent", "--merges", span))
    return _as_steps(link, [internal.objects.commit(commit) for commit in chain if commit in wanted])


def locate(link: Link) -> Position:
    public, internal_tip, tip = link.public, link.internal.tip, link.public.tip
    baseline = find_baseline(link)
    if baseline is None:
        raise MirrorError(
            Refusal.NOT_STARTED,
            f"no commit on the public branch {public.branch} is an export of the internal folder; "
            "`mirror adopt` compares the two sides and records a baseline",
        )
    backlog = steps_between(link, baseline.origin, internal_tip)
    accepted = baseline.public
    for record in (record for step in backlog for record in step.absorbs):
        if public.contains(tip.id, record.commit) and public.contains(record.commit, accepted.id):
            accepted = public.objects.commit(record.commit)
    undone = {
        change.path: change.old for change in link.translator.shared_changes(baseline.public.tree, tip.tree)
    }
    start = Pair(link.folder(baseline.origin), public.trees.edit(tip.tree, undone))
    drift = tuple(link.translator.shared_changes(accepted.tree, tip.tree))
    return Position(baseline, backlog, accepted, drift, start)


def export_of(link: Link, position: Position, commit: GitCommit) -> Pair:
    """Return what an internal commit looks like in public.

    It is not checked for leaks: never push it as is.
    """
    start = link.translator.blank(position.start.tree) if position.baseline.stale else position.start
    return link.translator.advance(start, link.folder(commit))


def drifted_commits(link: Link, position: Position) -> list[GitCommit]:
    public = link.public
    commits = public.commits("--first-parent", "--reverse", f"{position.accepted.id}..{public.tip.id}")
    trees = [public.objects.commit(c.parents[0]).tree if c.parents else EMPTY_TREE for c in commits]
    return [c for c, tree in zip(commits, trees, strict=True) if link.translator.shared_changes(tree, c.tree)]


def refuse_drift(link: Link, position: Position) -> None:
    if position.drift:
        commits = drifted_commits(link, position)
        named = listing([f"{commit.id} ({commit.subject[:60]})" for commit in commits])
        raise MirrorError(
            Refusal.DRIFT,
            f"drift: {named} on the public branch bypassed the mirror, "
            f"and changed {listing([change.path for change in position.drift])}; "
            "`mirror absorb` brings it inward, and `mirror adopt --prefer internal` undoes it",
            f"The mirror is paused, because {listing([c.id[:12] for c in commits])} bypassed it. "
            "A maintainer has to bring that in. There is nothing for you to change.",
        )
