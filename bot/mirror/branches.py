"""Finds the branches that the patterns under `branches` stand for today."""

from bot.mirror.link import Link
from bot.mirror.records import ABSORB, BASE, IMPORT, SEAL

_HEADS = "refs/heads/"


def _cut_since_the_start(link: Link) -> list[str]:
    """Return the internal branches that contain the origin of the main branch's first export."""
    public = link.public
    if tip := public.head(link.config.public.branch):
        for found in public.revisions(*link.mainline, "--reverse", f"--grep=^{SEAL}: ", tip.id):
            if (sealed := link.sealed(public.objects.commit(found))) and sealed[0].trailer != BASE:
                return link.internal.seen_refs(_HEADS, f"--contains={sealed[1].id}")
    return []


def _ends_in_skipped_commit(link: Link, branch: str) -> bool:
    """Tell whether an internal branch's last public change has a mark of `skip_commits`, and must wait."""
    commit = link.internal.head(branch) if link.config.skip_commits else None
    while commit and not (link.records(commit, IMPORT) or link.records(commit, ABSORB)):
        if link.shows(commit) is not False:
            return link.wording.is_skipped(commit)
        commit = link.internal.objects.commit(commit.parents[0]) if commit.parents else None
    return False


def matched_branches(link: Link) -> list[str]:
    """Return the public names of the matching branches that both sides have, or that an export may start.

    A branch that is older than the mirror was never meant to be public, and one that was deleted in public
    may have been purged. Only `export --init --branch NAME` starts those.
    """
    config, public, internal = link.config, link.public, link.internal
    patterns = config.branch_patterns
    internal.refresh(link.refs.exported, *(_HEADS + name for name in patterns.values()))
    public.refresh(*(_HEADS + name for name in (config.public.branch, *patterns)))
    pairs = {
        outer.replace("*", part): inner.replace("*", part)
        for outer, inner in patterns.items()
        for part in internal.matching(_HEADS + inner)
    }
    names = sorted(name for name, inner in pairs.items() if config.internal_branch(name) == inner)
    started = internal.matching(link.refs.exported)
    new = [n for n in names if not (public.head(n) or n in started or link.forbidden.found_in(n))]
    recent = _cut_since_the_start(link) if new and config.source_of_truth == "internal" else []
    due = [name for name in new if pairs[name] in recent and not _ends_in_skipped_commit(link, pairs[name])]
    return [name for name in names if public.head(name) or name in due]
