"""Brings a public source of truth inward: onto the internal branch, or a branch that waits for review."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from bot.git.objects import EMPTY_TREE, GitCommit, GitSignature
from bot.mirror.batches import batch_ends, not_skipped, squash_message
from bot.mirror.conflicts import NeedsSettling
from bot.mirror.errors import MirrorError, listing
from bot.mirror.inward import ask_for_review, folder_with, propose
from bot.mirror.link import Link
from bot.mirror.messages import credits, people_in
from bot.mirror.position import agrees
from bot.mirror.proposal_log import landed_proposal, log_proposal
from bot.mirror.pull_requests import move_branch
from bot.mirror.records import FOLLOW, Record
from bot.mirror.review import forget_hook
from bot.mirror.tags import carry_tags
from bot.model.mirror import Exported, Proposal, Refusal, Synced


def follow_trailers(link: Link, commit: GitCommit) -> tuple[object, ...]:
    record = Record(FOLLOW, commit.id, link.public.branch, link.path, settings=link.layout.fingerprint[:12])
    return record, f"{link.config.trailer}: {commit.id}"


def _is_reached(link: Link, commit: str) -> bool:
    """Tell whether the public tip can be followed from a commit. A pin may move to any other, even back."""
    public = link.public
    if link.config.public.pin:
        return bool(public.objects.find_commit(commit) or public.fetch_commit(commit))
    return public.contains(public.tip.id, commit)


def _newest(link: Link, commits: Sequence[GitCommit]) -> GitCommit | None:
    """Return the newest public commit that some internal ones followed under today's settings."""
    public, newest = link.public, None
    for record in (record for commit in commits for record in link.records(commit, FOLLOW)):
        usable = record.settings == link.layout.fingerprint[:12] and _is_reached(link, record.commit)
        if usable and (newest is None or link.config.public.pin or public.contains(record.commit, newest)):
            newest = record.commit
    return public.objects.commit(newest) if newest else None


def _followers(link: Link, tip: GitCommit, limit: int = -1) -> Iterator[GitCommit]:
    """Yield the internal commits with a record of `follow`, newest first."""
    # A review may be landed as a merge, whose records are off the first-parent line.
    order = "--first-parent" if link.config.import_to == "branch" else "--topo-order"
    found = link.internal.revisions(order, f"--max-count={limit}", f"--grep={FOLLOW}: ", tip.id)
    return (commit for commit in map(link.internal.objects.commit, found) if link.records(commit, FOLLOW))


def _recorded(link: Link, tip: GitCommit) -> GitCommit | None:
    """Return the last public commit that the messages of an internal history say was followed."""
    internal, public = link.internal, link.public
    if found := next(_followers(link, tip, 20), None) or next(_followers(link, tip), None):
        # A settled conflict may have come in as a merge since.
        later = internal.commits(f"--grep={FOLLOW}: ", f"{found.id}..{tip.id}") if found != tip else []
        last = _newest(link, [found])
        return _newest(link, [found, *reversed(later)]) if last and later else last
    # Copybara's trailer is believed only if the trees confirm it.
    grep, paths = f"--grep=^{link.config.trailer}: ", filter(None, [link.path])
    for commit in internal.commits("--first-parent", "--max-count=1", grep, tip.id, "--", *paths):
        named = re.findall(rf"^{link.config.trailer}: ([0-9a-f]{{40}})$", commit.message, re.MULTILINE)
        for name in named[-1:]:
            if _is_reached(link, name) and agrees(link, public.objects.commit(name), commit):
                return public.objects.commit(name)
    return None


def _landed_unmarked(link: Link, recorded: GitCommit | None) -> tuple[GitCommit, GitCommit] | None:
    """Return a public commit after `recorded` whose review landed without its message, and its copy."""
    public, landed = link.public, landed_proposal(link) if link.config.import_to != "branch" else None
    if landed and landed[1].fingerprint == link.layout.fingerprint:
        commit, origin = landed[0], landed[1].origin
        if link.config.public.pin:
            marked = next(_followers(link, link.internal.tip, 20), None)
            is_passed = marked is not None and link.internal.contains(marked.id, commit.id)
        else:
            is_passed = recorded is not None and public.contains(recorded.id, origin)
        if not is_passed and _is_reached(link, origin):
            return public.objects.commit(origin), commit
    return None


def last_followed(link: Link) -> GitCommit | None:
    """Return the public commit that the internal folder was last brought up to, under today's settings."""
    recorded = _recorded(link, link.internal.tip)
    return landed[0] if (landed := _landed_unmarked(link, recorded)) else recorded


def _copies(link: Link) -> Iterator[tuple[GitCommit, GitCommit]]:
    yield from filter(None, [_landed_unmarked(link, _recorded(link, link.internal.tip))])
    followers = _followers(link, link.internal.tip)
    yield from ((original, commit) for commit in followers if (original := _newest(link, [commit])))


def changes_the_folder(link: Link, commit: GitCommit) -> bool:
    before = link.public.objects.commit(commit.parents[0]).tree if commit.parents else EMPTY_TREE
    return bool(link.translator.shared_changes(before, commit.tree))


def _following(link: Link, onto: GitCommit, folder: str, batch: Sequence[GitCommit]) -> GitCommit:
    """Make the internal commit for some public ones. Unless they are squashed, only the last one speaks."""
    last, squash, wording = batch[-1], link.config.squash, link.wording
    told = [c for c in batch if changes_the_folder(link, c)] if squash else [last]
    told = [c for c in told if not wording.is_skipped(c) and not (squash and squash.changes == "hide")]
    texts = [text for commit in told if (text := wording.disarmed(commit.message, ""))]
    text = squash_message(squash, "Import", texts) if squash else "".join(texts)
    author = told[0].author if told else GitSignature(link.committer, last.committer.when)
    co_authors = credits(people_in(told), author.person)
    message = wording.incoming(text, "Public change", co_authors, *follow_trailers(link, last))
    return link.internal_commit(onto, folder, author, message)


def _hand_over(link: Link, onto: GitCommit, previous: str, refused: list[GitCommit]) -> MirrorError | None:
    """Put the first of some refused commits whose conflicts can be marked on a branch."""
    for commit in refused:
        try:
            folder, marked = folder_with(link, link.folder(onto), previous, commit.tree, True)
        except MirrorError:
            continue
        _, branch = propose(link, _following(link, onto, folder, [commit]), "conflict-follow", commit)
        detail = f"public commit {commit.id} waits on {branch}; settle {listing(marked)} there, and land it"
        return NeedsSettling(Refusal.CONFLICT, detail)
    return None


def _waiting(link: Link, onto: GitCommit, last: GitCommit | None) -> list[GitCommit]:
    public = link.public
    if last and link.config.public.pin and not public.contains(public.tip.id, last.id):
        return [public.tip]
    if last:
        commits = public.commits("--first-parent", "--reverse", f"{last.id}..{public.tip.id}")
        if commits and commits[0].parents[:1] != (last.id,):
            return [commit for commit in commits if public.contains(commit.id, last.id)]
        return commits
    if link.translator.touched(EMPTY_TREE, link.folder(onto)):
        raise MirrorError(
            Refusal.NOT_STARTED,
            "the internal folder has not followed this public history under these settings; "
            "`mirror adopt` compares the two sides and records a baseline",
        )
    return [public.tip]


class _Review:
    """The internal branch on which followed commits wait, if they may not be pushed to the mirrored one."""

    def __init__(self, link: Link) -> None:
        self._link, self._branch = link, link.refs.review_branch("follow")
        self._head = link.internal.head(self._branch)
        own = link.internal.commits(f"{link.internal.tip.id}..{self._head.id}") if self._head else []
        self._is_edited = any(commit.committer.person != link.committer for commit in own)

    def start(self, last: GitCommit | None) -> tuple[GitCommit, GitCommit | None]:
        """Return what to build on, and what that has followed. It is the branch, if reviewers work on it."""
        link = self._link
        there = _recorded(link, self._head) if self._head and self._is_edited else None
        is_passed = there == last or (
            last and there and not link.config.public.pin and link.public.contains(last.id, there.id)
        )
        if self._head and there and not is_passed:
            return self._head, there
        return link.internal.tip, last

    def update(self, head: GitCommit) -> Proposal | None:
        link, internal, present = self._link, self._link.internal, self._head
        if link.folder(head) == link.folder(internal.tip):
            if present and not self._is_edited:
                move_branch(link, internal, self._branch, None)
            return None
        followed = _recorded(link, head) or link.public.tip
        log_proposal(link, head, followed.id)
        # The rest of the internal repository moves on all day, which is no reason for another revision.
        if present and (link.folder(present), _recorded(link, present)) == (link.folder(head), followed):
            head = present
        else:
            forget_hook(link, self._branch)
            move_branch(link, internal, self._branch, head.id)
        commits = internal.commits("--first-parent", "--reverse", f"{internal.tip.id}..{head.id}") or [head]
        # A squash that takes its message from the description then still says how far the folder has come.
        return ask_for_review(link, self._branch, commits, followed, str(follow_trailers(link, followed)[0]))


def follow(link: Link, mark_conflicts: bool = False) -> Exported:
    review = _Review(link) if link.config.import_to != "branch" else None
    last = last_followed(link)
    onto, last = review.start(last) if review else (link.internal.tip, last)
    previous, commits = last.tree if last else EMPTY_TREE, _waiting(link, onto, last)
    due = not_skipped(link, commits, partial(changes_the_folder, link)) if last else commits
    ends, made, refusal = batch_ends(link, commits, due), [], None
    batch: list[GitCommit] = []
    for commit in commits:
        batch.append(commit)
        if commit.id not in ends:
            continue
        try:
            folder, _ = folder_with(link, link.folder(onto), previous, commit.tree, False)
        except MirrorError as error:
            if error.retryable:
                raise
            # A later public commit may mend it, and then the two come in as one.
            refusal = refusal or MirrorError(error.kind, f"public commit {commit.id}: {error}")
            continue
        if folder != link.folder(onto):
            onto = _following(link, onto, folder, batch)
            made.append(Synced(commit.id, onto.id, onto.subject))
        batch, refusal, previous = [], None, commit.tree
    skipped = () if refusal else tuple(c.id for c in batch if link.wording.is_skipped(c))
    if review:
        result = Exported(skipped=skipped, proposal=review.update(onto))
    else:
        result = Exported(tuple(made), skipped=skipped)
        if made:
            link.internal.push(onto.id)
    if refusal and mark_conflicts:
        refusal = _hand_over(link, onto, previous, [c for c in batch if c.id in ends]) or refusal
    tags, problem = carry_tags(link, partial(_copies, link))
    if refusal := refusal or problem:
        refusal.exported = replace(result, tags=tags)
        raise refusal
    return replace(result, tags=tags)
