"""Notices a public branch that has moved back, as it does when someone purges a secret from it.

Such a branch looks like one that is merely behind, so the last export is noted elsewhere: in the cache, and
for other replicas and a lost cache in a ref of the internal repository.
"""

from collections.abc import Iterable
from pathlib import Path

from bot.git.objects import GitCommit
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import Baseline, InternalCommit, Position
from bot.mirror.records import BASE, SEAL, OriginClaim
from bot.mirror.sides import LostRace
from bot.model.mirror import Refusal


def _memo(link: Link) -> Path:
    return link.cache_path("exported", link.public.branch)


def _remembered(link: Link) -> str:
    return _memo(link).read_text() if _memo(link).exists() else ""


def remember_export(link: Link, commit: GitCommit) -> None:
    """Note in the cache that this export is on the public branch."""
    if not link.dry_run and _remembered(link) != commit.id:
        _memo(link).parent.mkdir(exist_ok=True)
        _memo(link).write_text(commit.id)


def publish(link: Link, commit: GitCommit) -> None:
    """Push a sealed commit to the public branch, and note it as the last export."""
    link.public.push(commit.id)
    remember_export(link, commit)
    if claim := OriginClaim.of(commit):
        _note_origin(link, claim.origin)


def _note_origin(link: Link, origin: str) -> None:
    link.internal.leave_note(origin, link.refs.exported.replace("*", link.public.branch))


def note_merged_export(link: Link, baseline: Baseline) -> None:
    """Note in the internal repository an export that someone else put on the public branch."""
    noted = link.internal.matching(link.refs.exported).get(link.public.branch)
    if noted != baseline.origin and not link.dry_run:
        link.public.ask_to_write()
        _note_origin(link, baseline.origin.id)


def _lost_origins(link: Link, baseline: Baseline) -> list[str]:
    """Return the internal commits last known to be exported, if that was after the baseline."""
    lost = []
    noted = link.internal.matching(link.refs.exported).get(link.public.branch)
    if noted and noted.id != baseline.origin.id and link.internal.contains(noted.id, baseline.origin.id):
        lost.append(noted.id)
    remembered = _remembered(link)
    if remembered != baseline.public.id and (commit := link.public.objects.find_commit(remembered)):
        is_gone = not link.public.contains(link.public.tip.id, commit.id)
        if (
            is_gone
            and link.public.contains(commit.id, baseline.public.id)
            and (sealed := link.sealed(commit))
        ):
            lost.append(sealed[1].id)
    return lost


def lost_exports(link: Link, baseline: Baseline) -> list[str]:
    """Return the origins of the newest exports that the public branch has lost by moving back, if any."""
    if not _lost_origins(link, baseline):
        return []
    # Another replica may have exported between our two fetches.
    tip = link.public.tip
    link.public.refresh()
    if link.public.tip.id != tip.id:
        raise LostRace
    return _lost_origins(link, baseline)


def refuse_reset(link: Link, baseline: Baseline) -> None:
    if lost := lost_exports(link, baseline):
        raise MirrorError(
            Refusal.REWRITTEN,
            f"the public branch {link.public.branch} has moved back: it has lost the export of {lost[0]}, "
            "and an export would publish the removed commits again; remove internally what must stay out, "
            "then `mirror adopt --prefer internal` publishes only the present tree",
        )


def never_exported(link: Link, position: Position, lost: Iterable[str]) -> list[InternalCommit]:
    """Return the waiting commits that are newer than the lost exports."""
    newer = set(link.internal.revisions(link.internal.tip.id, *(f"^{origin}" for origin in lost)))
    return [step for step in position.backlog if step.commit.id in newer]


def handled_by_other_branches(link: Link, merge: GitCommit) -> set[str]:
    """Return those of a merge's commits that another branch's export has already sent, withheld or lost."""
    others = [name for name in link.config.public_branches if name != link.public.branch]
    if not others:
        return set()
    origins = list(link.internal.matching(link.refs.exported).values())
    for tip in filter(None, (link.public.fetch_ref(f"refs/heads/{name}") for name in others)):
        newest = link.public.commits(*link.mainline, "--max-count=1", f"--grep=^{SEAL}: ", tip)
        origins += [sealed[1] for commit in newest if (sealed := link.sealed(commit))]
    brought = (merge.id, f"^{merge.parents[0]}")
    unseen = link.internal.revisions(*brought, *(f"^{origin.id}" for origin in origins))
    return set(link.internal.revisions(*brought)).difference(unseen)


def contains_removed_exports(link: Link, commits: Iterable[GitCommit]) -> bool:
    """Tell whether a pull request's own commits include exports that no mirrored branch has any more."""
    public = link.public
    exports = [commit for commit in commits if (sealed := link.sealed(commit)) and sealed[0].trailer != BASE]
    if not exports:
        return False
    tips = filter(None, (public.fetch_ref(f"refs/heads/{name}") for name in link.config.public_branches))
    return bool(public.revisions("--max-count=1", *(c.id for c in exports), *(f"^{tip}" for tip in tips)))
