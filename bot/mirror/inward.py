"""Brings in public commits that are not pull requests: drift, or a public source of truth."""

import re

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.mirror.conflicts import NeedsSettling
from bot.mirror.errors import MirrorError, listing
from bot.mirror.leaks import check_hidden_unicode
from bot.mirror.link import Link
from bot.mirror.messages import credits, people_in
from bot.mirror.position import agrees, drifted_commits, locate
from bot.mirror.records import ABSORB, FOLLOW, Record
from bot.mirror.review import forget_hook, run_hook
from bot.mirror.translation import Pair
from bot.model.mirror import Exported, Imported, ImportState, Refusal, Synced

_HAND_OVER = "`--mark-conflicts` puts it on an internal branch for you to settle"


def _folder_with(link: Link, folder: str, old: str, new: str, mark_conflicts: bool) -> tuple[str, list[str]]:
    """Merge the change between two public trees into an internal folder.

    Return the new folder, and the paths in which conflicts were marked.
    """
    translator, trees = link.translator, link.public.trees
    changes = translator.shared_changes(old, new)
    start = Pair(folder, translator.export_paths(folder, old, [change.path for change in changes]))
    merged, conflicts = trees.merge(old, start.tree, trees.edit(old, {c.path: c.new for c in changes}))
    markable = translator.markable(start, conflicts, changes)
    if mark_conflicts and markable is not None:
        return translator.bring_in_marked(start, merged, markable)
    if conflicts:
        raise MirrorError(
            Refusal.CONFLICT,
            f"the public and the internal side both changed {listing(conflicts)}; "
            f"choose a side for each with `mirror adopt`{f', or {_HAND_OVER}' if markable else ''}",
        )
    try:
        return translator.bring_in(start, merged), []
    except NeedsSettling as error:
        raise NeedsSettling(error.kind, f"{error}; {_HAND_OVER}") from None


def _propose(link: Link, commit: GitCommit, name: str, public: GitCommit) -> tuple[str, str]:
    # The name contains the public commit, so a branch that exists is this same work, perhaps edited.
    branch = link.review_branch(f"{name}-{public.id[:12]}")
    present = link.internal.head(branch)
    if present is None:
        forget_hook(link, branch)
        link.internal.push(commit.id, branch)
    run_hook(link, branch, {"PUBLIC_COMMIT": public.id, "PULL_TITLE": commit.subject})
    return (present or commit).id, branch


def deliver(link: Link, commit: GitCommit, name: str) -> tuple[str, str | None]:
    """Push to the internal branch or a review branch. Returns the commit there, and that review branch."""
    if link.config.import_to == "review":
        return _propose(link, commit, name, link.public.tip)
    link.internal.push(commit.id)
    return commit.id, None


def absorb(link: Link, mark_conflicts: bool = False) -> Imported:
    position = locate(link)
    if not position.drift:
        return Imported(ImportState.ALREADY_DONE)
    tip, onto = link.public.tip, link.internal.tip
    check_hidden_unicode(link.public, position.drift, link.layout.allow_hidden_unicode)
    folder, marked = _folder_with(link, link.folder(onto), position.accepted.tree, tip.tree, mark_conflicts)
    commits = drifted_commits(link, position)
    author = commits[0].author
    message = link.wording.incoming(
        "\n\n".join(commit.message for commit in commits),
        "Bring in public changes",
        credits(people_in(commits), author.person),
        Record(ABSORB, tip.id, link.public.branch, link.path),
    )
    made = link.internal_commit(onto, folder, author, message)
    commit, branch = _propose(link, made, "conflict-drift", tip) if marked else deliver(link, made, "drift")
    state = ImportState.IN_REVIEW if branch else ImportState.IMPORTED
    files = tuple(change.path for change in position.drift)
    return Imported(state, commit, branch, files=files, conflicts=tuple(marked))


def follow_trailers(link: Link, commit: GitCommit) -> tuple[object, ...]:
    record = Record(FOLLOW, commit.id, link.public.branch, link.path, settings=link.layout.fingerprint[:12])
    return record, f"{link.config.trailer}: {commit.id}"


def _latest_followed(link: Link, followed: str, internal_commit: str) -> GitCommit:
    """Return the commit `followed`, or a later one that a merge has brought in since.

    A settled conflict may have come in as a merge, whose record is off the first-parent line.
    """
    internal, public = link.internal, link.public
    span = f"{internal_commit}..{internal.tip.id}"
    for commit in internal.commits(f"--grep={FOLLOW}: ", span) if internal_commit != internal.tip.id else ():
        for record in link.records(commit, FOLLOW):
            usable = record.settings == link.layout.fingerprint[:12]
            if usable and public.contains(public.tip.id, record.commit):
                followed = record.commit if public.contains(record.commit, followed) else followed
    return public.objects.commit(followed)


def last_followed(link: Link) -> GitCommit | None:
    """Return the public commit that the internal folder was last brought up to, under today's settings."""
    internal, public = link.internal, link.public
    for limit in ("20", "-1"):
        for found in internal.revisions(
            "--first-parent", f"--max-count={limit}", f"--grep={FOLLOW}: ", internal.tip.id
        ):
            for record in link.records(internal.objects.commit(found), FOLLOW):
                usable = record.settings == link.layout.fingerprint[:12]
                usable = usable and public.contains(public.tip.id, record.commit)
                return _latest_followed(link, record.commit, found) if usable else None
    # Copybara's trailer is believed only if the trees confirm it.
    grep, paths = f"--grep=^{link.config.trailer}: ", filter(None, [link.path])
    for commit in internal.commits("--first-parent", "--max-count=1", grep, internal.tip.id, "--", *paths):
        for named in re.findall(rf"^{link.config.trailer}: ([0-9a-f]{{40}})$", commit.message, re.MULTILINE)[
            -1:
        ]:
            if public.contains(public.tip.id, named) and agrees(link, public.objects.commit(named), commit):
                return public.objects.commit(named)
    return None


def _following(link: Link, onto: GitCommit, folder: str, commit: GitCommit) -> GitCommit:
    co_authors = credits(people_in([commit]), commit.author.person)
    trailers = follow_trailers(link, commit)
    message = link.wording.incoming(commit.message, "Public change", co_authors, *trailers)
    return link.internal_commit(onto, folder, commit.author, message)


def _hand_over(link: Link, onto: GitCommit, previous: str, refused: list[GitCommit]) -> MirrorError | None:
    """Put the first of some refused commits whose conflicts can be marked on a branch."""
    for commit in refused:
        try:
            folder, marked = _folder_with(link, link.folder(onto), previous, commit.tree, True)
        except MirrorError:
            continue
        _, branch = _propose(link, _following(link, onto, folder, commit), "conflict-follow", commit)
        detail = f"public commit {commit.id} waits on {branch}; settle {listing(marked)} there, and land it"
        return NeedsSettling(Refusal.CONFLICT, detail)
    return None


def follow(link: Link, mark_conflicts: bool = False) -> tuple[Synced, ...]:
    public, onto = link.public, link.internal.tip
    if last := last_followed(link):
        previous = last.tree
        commits = public.commits("--first-parent", "--reverse", f"{last.id}..{public.tip.id}")
        if commits and commits[0].parents[:1] != (last.id,):
            commits = [commit for commit in commits if public.contains(commit.id, last.id)]
    elif link.translator.touched(EMPTY_TREE, link.folder(onto)):
        raise MirrorError(
            Refusal.NOT_STARTED,
            "the internal folder has not followed this public history under these settings; "
            "`mirror adopt` compares the two sides and records a baseline",
        )
    else:
        previous, commits = EMPTY_TREE, [public.tip]
    made, refused, refusal = [], [], None
    for commit in commits:
        try:
            folder, _ = _folder_with(link, link.folder(onto), previous, commit.tree, False)
        except MirrorError as error:
            # A later public commit may mend it, and then the two come in as one.
            refusal = refusal or MirrorError(error.kind, f"public commit {commit.id}: {error}")
            refused.append(commit)
            continue
        refused, refusal, previous = [], None, commit.tree
        if folder != link.folder(onto):
            onto = _following(link, onto, folder, commit)
            made.append(Synced(commit.id, onto.id, onto.subject))
    if made:
        link.internal.push(onto.id)
    if refusal:
        refusal = (_hand_over(link, onto, previous, refused) if mark_conflicts else None) or refusal
        refusal.exported = Exported(tuple(made))
        raise refusal
    return tuple(made)
