"""Imports a pull request, by a three-way merge of its own change onto the internal branch."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE, GitCommit, GitPerson, GitSignature, is_full_id
from bot.git.trees import Change
from bot.mirror import squashes
from bot.mirror.backlog import related_imports
from bot.mirror.conflicts import NeedsSettling
from bot.mirror.errors import MirrorError, listing
from bot.mirror.exporting import carry_public_only, merge_subject
from bot.mirror.leaks import check_hidden_unicode
from bot.mirror.link import Link
from bot.mirror.messages import credits, people_in, with_trailers
from bot.mirror.position import Position, locate
from bot.mirror.records import BASE, IMPORT, PULL, Note, Record
from bot.mirror.resets import contains_removed_exports
from bot.mirror.review import OpenReview, forget_hook, review_of, run_hook, tidy_branches
from bot.mirror.translation import Pair, refuse_unsafe_names
from bot.model.mirror import Imported, ImportState, PullChange, Refusal, Stage
from bot.model.turns import Cause

_UPDATE = "Merge or rebase onto the newest base branch; if that shows no conflict, try after the next export."


def _conflict(paths: list[str], own_paths: set[str]) -> MirrorError:
    # A path that the pull request does not touch may be a new internal name that is not public yet.
    named = [path for path in paths if path in own_paths]
    where = f" in {listing(named)}" if named else ""
    return MirrorError(
        Refusal.CONFLICT,
        f"the pull request conflicts with newer work in {listing(paths)}",
        f"This change conflicts with newer work{where}. {_UPDATE}",
    )


def _with_landings(link: Link, position: Position) -> Position:
    return replace(position, backlog=squashes.with_unmarked_landings(link, position.backlog))


def progress(link: Link, position: Position, number: int, commit: str) -> tuple[Stage, str | None]:
    """Return how far a pull request's commit has come, and the internal commit that contains it."""
    return _progress(link, _with_landings(link, position), number, commit)


def _was_exported(link: Link, position: Position, commit: str) -> bool:
    """Tell whether an import is behind the last export. A squash of that export leaves no other trace."""
    found = link.internal.commits(f"--grep={IMPORT}: {commit}", position.baseline.origin.id)
    return any(record.commit == commit for one in found for record in link.records(one, IMPORT))


def _progress(link: Link, position: Position, number: int, commit: str) -> tuple[Stage, str | None]:
    public = link.public
    if public.contains(public.tip.id, commit):
        return Stage.LANDED, None
    for step in position.backlog:
        if any(record.commit == commit for record in step.imports):
            return Stage.IMPORTED, step.commit.id
    noted = link.noted(PULL, f"{commit}..{public.tip.id}") if public.fetch_commit(commit) else []
    if any(note.commit == commit for _, note in noted):
        return Stage.PARTLY_LANDED, None
    if link.proposes_exports and _was_exported(link, position, commit):
        return Stage.SQUASHED, None
    review = review_of(link, number)
    if review and review.record.commit == commit:
        return Stage.IN_REVIEW, review.tip.id
    return Stage.NOT_IMPORTED, None


class _Merge(NamedTuple):
    """A pull request merged into the export of an internal commit."""

    start: Pair
    tree: str
    conflicts: list[str]


class _Import:
    def __init__(self, link: Link, position: Position, pull: PullChange, head: GitCommit) -> None:
        self._link, self._position, self._pull, self._head = link, position, pull, head
        public = link.public
        fork = public.repository.merge_base(public.tip.id, head.id)
        if fork is None:
            reason = "This pull request shares no history with the base branch. Rebase it onto that branch."
            raise MirrorError(Refusal.CONFLICT, reason, reason)
        changes = list(public.trees.diff(public.objects.commit(fork).tree, head.tree))
        check_hidden_unicode(public, changes, link.layout.allow_hidden_unicode)
        refuse_unsafe_names(changes)
        self._changes, self._paths = changes, {change.path for change in changes}
        self._files = tuple(sorted(self._paths))
        self._waiting = related_imports(link, position.backlog, head, self._paths)
        known = [f"^{commit.id}" for commit in (public.tip, *self._waiting.sharing)]
        commits = public.commits("--reverse", "--topo-order", head.id, *known)
        if contains_removed_exports(link, commits):
            reason = "This holds commits that were removed from the base branch. Rebase it without them."
            raise MirrorError(Refusal.CONFLICT, reason, reason)
        self._commits = [commit for commit in commits if len(commit.parents) < 2] or [head]

    def run(self, mark_conflicts: bool) -> Imported:
        link = self._link
        is_public_only = all(map(link.layout.is_public_only, self._paths))
        # Where only a pull request may move the branch, such a change too waits for the next export.
        if is_public_only and not link.proposes_exports and not self._takes_back_an_import():
            return self._merge_in_public()
        if mark_conflicts and (handed_over := self._hand_over()):
            return handed_over
        if link.config.import_to == "review":
            return self._put_up_for_review()
        commit = self._commit(self._folder_with(self._head, link.internal.tip))
        link.internal.push(commit.id)
        return Imported(ImportState.IMPORTED, commit.id, files=self._files)

    def _takes_back_an_import(self) -> bool:
        """Tell whether the head may undo an import that is not exported yet.

        Such a head shows no change against the public branch, but is a change for the internal side.
        """
        if self._waiting.sharing:
            return True
        review = review_of(self._link, self._pull.number)
        return review is not None and self._is_open(review)

    def _is_open(self, review: OpenReview) -> bool:
        record = review.record
        return _progress(self._link, self._position, record.pull, record.commit)[0] == Stage.IN_REVIEW

    def _author(self) -> GitSignature:
        wanted = self._pull.author.lower()
        address = (GitPerson.parse(wanted) or GitPerson("", wanted)).email
        for commit in self._commits if wanted else ():
            name, email = commit.author.person.name.lower(), commit.author.person.email.lower()
            if address in (name, email, email.partition("@")[0].rpartition("+")[2]):
                return commit.author
        return self._commits[0].author

    def _text(self) -> str:
        if title := " ".join(self._pull.title.split()):
            return f"{title}\n\n{self._pull.body}"
        return "\n\n".join(commit.message for commit in self._commits)

    def _co_authors(self) -> list[str]:
        return credits(people_in(self._commits), self._author().person)

    def _merge_in_public(self) -> Imported:
        link, pull, public, tip = self._link, self._pull, self._link.public, self._link.public.tip
        tree, conflicts = public.trees.merge_commits(tip.id, self._head.id)
        conflicts += [change.path for change in link.translator.shared_changes(tip.tree, tree)]
        if conflicts:
            raise _conflict(conflicts, self._paths)
        text = link.wording.disarmed(self._text(), f"Pull request #{pull.number}")
        text = with_trailers(
            f"{merge_subject(link, pull.number, pull.origin)}\n\n{text}", *self._co_authors()
        )
        parents = (tip.id, self._head.id)
        commit = link.public_commit(
            self._position.baseline.origin, tree, parents, self._author(), text,
            [Note(PULL, pull.number, self._head.id)], BASE,
        )  # fmt: skip
        public.push(commit.id)
        return Imported(ImportState.PUBLIC_ONLY, public_commit=commit.id, files=self._files)

    def _own_changes(self, head: GitCommit, bases: Iterable[GitCommit]) -> list[Change]:
        """Return what a head changes in mirrored files, since it diverged from each of `bases`."""
        public, translator = self._link.public, self._link.translator
        forks = filter(None, (public.repository.merge_base(base.id, head.id) for base in bases))
        trees = (public.objects.commit(fork).tree for fork in forks)
        return [change for tree in trees for change in translator.shared_changes(tree, head.tree)]

    def _may_meet_a_rename(self, changes: list[Change], head: GitCommit, start: Pair) -> bool:
        """Tell whether a changed file or folder is gone on one side, so that git may follow it elsewhere."""
        link, trees = self._link, self._link.public.trees
        for path, old, new in changes:
            parent = path.rpartition("/")[0]
            if old and not trees.leaf(start.tree, path):
                return True
            if not new and trees.folder(head.tree, parent) == EMPTY_TREE:
                return True
            if not old and trees.folder(self._position.start.tree, parent) != EMPTY_TREE:
                folders = (place.rpartition("/")[0] for place in link.layout.internal_paths(path))
                if all(link.internal.trees.folder(start.folder, name) == EMPTY_TREE for name in folders):
                    return True
        return False

    def _merged_into(self, start: Pair, head: GitCommit, waiting: list[GitCommit]) -> _Merge:
        link, trees = self._link, self._link.public.trees
        # Heads that are imported but not exported count as merged, or their changes would apply twice.
        tree, parents = start.tree, [link.public.tip.id]
        for other in waiting:
            tree = carry_public_only(link, tree, parents, other) or tree
            parents.append(other.id)
        return _Merge(Pair(start.folder, tree), *trees.merge_commits(trees.stand_in(tree, *parents), head.id))

    def _merge(self, head: GitCommit, onto: GitCommit) -> _Merge:
        """Merge the head into the export of an internal commit.

        If it can, it exports only the pull request's own files, so that a backlog costs nothing.
        """
        link, translator, position = self._link, self._link.translator, self._position
        sharing, overlapping = self._waiting if onto.id == link.internal.tip.id else ([], [])
        folder, changes = link.folder(onto), self._own_changes(head, [link.public.tip, *sharing])
        paths = {change.path for change in changes}
        tree, failures = translator.export_where_possible(folder, position.start.tree, paths)
        merge = self._merged_into(Pair(folder, tree), head, [*sharing, *overlapping])
        changed = {change.path for change in translator.shared_changes(tree, merge.tree)}
        if merge.conflicts or changed - paths or self._may_meet_a_rename(changes, head, merge.start):
            if position.baseline.stale:
                paths |= {c.path for c in translator.shared_changes(EMPTY_TREE, position.start.tree)}
            paths.update(
                translator.touched(EMPTY_TREE if position.baseline.stale else position.start.folder, folder)
            )
            tree, failures = translator.export_where_possible(folder, position.start.tree, paths)
            merge = self._merged_into(Pair(folder, tree), head, [*sharing, *overlapping])
            changed = {change.path for change in translator.shared_changes(tree, merge.tree)}
        # A file that is gone may have been renamed to one that cannot be exported.
        lost = any(not link.public.trees.leaf(tree, path) for path in merge.conflicts)
        for path, error in failures.items():
            if lost or path in changed or path in merge.conflicts:
                detail = f"the pull request changes a file that cannot be exported at present: {error}"
                raise MirrorError(error.kind, detail, retryable=True)
        return merge

    def _folder_with(self, head: GitCommit, onto: GitCommit) -> str:
        start, merged, conflicts = self._merge(head, onto)
        if conflicts:
            raise _conflict(conflicts, self._paths)
        try:
            return self._link.translator.bring_in(start, merged)
        except MirrorError as error:
            detail, reason = str(error), error.public_reason
            if isinstance(error, NeedsSettling):
                detail += f"; `mirror import --pr {self._pull.number} --mark-conflicts` hands it to you"
            if not self._paths.issuperset(c.path for c in self._link.public.trees.diff(start.tree, merged)):
                reason = f"This change cannot be applied to newer internal work. {_UPDATE}"
            raise type(error)(error.kind, detail, reason) from None

    def _hand_over(self) -> Imported | None:
        """Put the change on a branch with its conflicts marked. None if it has none that can be marked."""
        link, internal, translator = self._link, self._link.internal, self._link.translator
        start, merged, conflicts = self._merge(self._head, internal.tip)
        if (changes := translator.markable(start, conflicts, self._changes)) is None:
            return None
        try:
            folder, marked = translator.bring_in_marked(start, merged, changes)
        except MirrorError:
            return None
        if not marked:
            return None
        # The name contains the head, so a branch that exists is this same work, perhaps half settled.
        name = f"conflict-{self._pull.number}-{self._head.id[:12]}"
        branch = link.refs.review_branch(name)
        if (commit := internal.head(branch)) is None:
            review = review_of(link, self._pull.number)
            commit = self._commit(folder, review.record.revision + 1 if review else 0)
            self._propose(name, commit)
        return replace(
            _in_review(link, self._pull, commit.id, name), files=self._files, conflicts=tuple(marked)
        )

    def _propose(self, name: str, commit: GitCommit) -> None:
        link, branch = self._link, self._link.refs.review_branch(name)
        tidy_branches(link, self._position.backlog, keep=self._pull.number)
        forget_hook(link, branch)
        link.internal.push(commit.id, branch, replacing=True)
        squashes.keep(link, name, commit)

    def _record(self, revision: int) -> Record:
        pull, link = self._pull, self._link
        record = Record(
            IMPORT, pull.commit, link.public.branch, link.path, pull.number, pull.origin, revision
        )
        # A contributor names the branch, and an unpaired marker in this message would stop every export.
        return replace(record, origin="") if link.wording.has_marker(str(record)) else record

    def _commit(self, folder: str, revision: int = 0) -> GitCommit:
        link, pull, tip = self._link, self._pull, self._link.internal.tip
        source = [f"Pullwright-Source: {''.join(pull.url.split())}"] if pull.url else []
        message = link.wording.incoming(
            self._text(), f"Pull request #{pull.number}", self._co_authors(), *source, self._record(revision)
        )
        return link.internal_commit(tip, folder, self._author(), message)

    def _keeping_reviewers_work(self, review: OpenReview, fresh: GitCommit) -> GitCommit:
        """Carry the reviewers' work over to a fresh import.

        Their work is whatever the branch contains beyond a plain import of the earlier head.
        """
        link, internal = self._link, self._link.internal
        # With the new import first, a fast-forward keeps withdrawn revisions off the exported line.
        parents = (fresh.id, review.tip.id)
        text = with_trailers("Keep the edits made in review", *link.records(fresh, IMPORT))
        if not self._is_open(review):
            # That review has landed, so the internal branch contains its work.
            return internal.objects.write_commit(fresh.tree, parents, link.now(), link.now(), text)
        earlier = link.public.fetch_commit(review.record.commit)
        folder = self._folder_with(earlier, review.fork) if earlier else link.folder(review.fork)
        plain = link.internal_commit(review.fork, folder, fresh.author, "stand-in")
        untouched = review.tip.committer.person == link.committer and review.tip.parents == plain.parents
        if untouched and review.tip.tree == plain.tree:
            return fresh
        tree, conflicts = internal.trees.merge(plain.tree, review.tip.tree, fresh.tree)
        if conflicts:
            raise MirrorError(
                Refusal.CONFLICT,
                f"the new commit conflicts with work on the review branch in {listing(conflicts)}",
                "The new commit conflicts with edits made in the internal review. "
                "Ask a maintainer to settle it.",
                cause=Cause.LANDING_FAILED,
            )
        return internal.objects.write_commit(tree, parents, link.now(), link.now(), text)

    def _put_up_for_review(self) -> Imported:
        link, internal, number = self._link, self._link.internal, self._pull.number
        branch, review = link.refs.review_branch(f"pr-{number}"), review_of(link, number)
        present = internal.head(branch)
        if present and not review and not internal.contains(internal.tip.id, present.id):
            detail = (
                f"the review branch {branch} has lost its {IMPORT} line; restore it, or delete the branch"
            )
            raise MirrorError(Refusal.CONFLICT, detail)
        folder = self._folder_with(self._head, internal.tip)
        commit = self._commit(folder, review.record.revision + 1 if review else 0)
        if review:
            commit = self._keeping_reviewers_work(review, commit)
        self._propose(f"pr-{number}", commit)
        return replace(_in_review(link, self._pull, commit.id, f"pr-{number}"), files=self._files)


def _in_review(link: Link, pull: PullChange, internal_commit: str | None, name: str) -> Imported:
    branch = link.refs.review_branch(name)
    facts = {"PULL_NUMBER": str(pull.number), "PUBLIC_COMMIT": pull.commit, "PULL_URL": pull.url}
    # A review system may make its commit message from these, where a typed trailer would be obeyed.
    title = link.wording.disarmed(" ".join(pull.title.split()), f"Pull request #{pull.number}")
    facts |= {
        "PULL_TITLE": title,
        "PULL_BODY": link.wording.disarmed(pull.body, ""),
        "PULL_AUTHOR": pull.author,
    }
    run_hook(link, branch, facts)
    return Imported(ImportState.IN_REVIEW, internal_commit, branch)


def import_pull(link: Link, pull: PullChange, mark_conflicts: bool = False) -> Imported:
    head = link.public.fetch_commit(pull.commit, pull.ref) if is_full_id(pull.commit) else None
    if head is None:
        raise MirrorError(
            Refusal.WRONG_COMMIT,
            f"the public repository has no commit with the full id {listing([pull.commit])}",
            "The approved commit is no longer in the repository. Ask for the newest commit to be approved.",
        )
    position = _with_landings(link, locate(link))
    stage, internal_commit = _progress(link, position, pull.number, head.id)
    if stage == Stage.IN_REVIEW:
        return _in_review(link, pull, internal_commit, f"pr-{pull.number}")
    if stage != Stage.NOT_IMPORTED:
        return Imported(ImportState.ALREADY_DONE, internal_commit)
    return _Import(link, position, pull, head).run(mark_conflicts)
