"""Makes a public commit for each internal one that changes public files, and pushes them together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bot.git.objects import EMPTY_TREE, GitCommit, GitPerson, GitSignature
from bot.git.trees import PathClash
from bot.mirror.batches import batch_ends, not_skipped
from bot.mirror.branches import matched_branches
from bot.mirror.descriptions import Describer, signed
from bot.mirror.drafts import Draft, own_drafts
from bot.mirror.errors import MirrorError
from bot.mirror.export_branch import deliver_export, withdraw_export
from bot.mirror.link import Link
from bot.mirror.messages import people_in
from bot.mirror.new_settings import exposure, remember_private
from bot.mirror.position import InternalCommit, Position, exports, find_baseline, locate, refuse_drift
from bot.mirror.records import PULL, REVERTS, Note, OriginClaim, Record, read_notes
from bot.mirror.resets import contains_removed_exports, note_merged_export, refuse_reset, remember_export
from bot.mirror.reverts import reverts_in
from bot.mirror.shares import Share
from bot.mirror.squashes import with_unmarked_landings
from bot.mirror.starting import first_export
from bot.mirror.tags import carry_tags
from bot.mirror.translation import Pair
from bot.model.mirror import Exported, Landed, Refusal, Revert, Synced


def carry_public_only(link: Link, tree: str, parents: Sequence[str], head: GitCommit) -> str | None:
    """Apply a pull request's edits of public-only files to `tree`, or return None if they no longer apply."""
    if not link.config.public_only:
        return tree
    public, trees = link.public, link.public.trees
    public.objects.flush()
    base = public.objects.commit(public.repository.line("merge-base", head.id, *parents)).tree
    edits = {c.path: c.new for c in trees.diff(base, head.tree) if link.layout.is_public_only(c.path)}
    if not edits:
        return tree
    # Other files are kept out of this merge, or a move across the border would look like a conflict.
    before, ours = (
        trees.edit(EMPTY_TREE, {path: trees.leaf(side, path) for path in edits}) for side in (base, tree)
    )
    merged, conflicts = trees.merge(before, ours, trees.edit(EMPTY_TREE, edits))
    try:
        return None if conflicts else trees.edit(tree, {c.path: c.new for c in trees.diff(ours, merged)})
    except PathClash:
        return None


def waiting_heads(
    link: Link, steps: Iterable[InternalCommit], tip: GitCommit
) -> list[tuple[Record, GitCommit]]:
    """Return the imported heads that the public repository has, but its branch does not contain yet."""
    public, heads = link.public, {}
    for record in (record for step in steps for record in step.imports):
        head = public.fetch_commit(record.commit, f"refs/pull/{record.pull}/head")
        if not head or public.repository.merge_base(public.tip.id, head.id) in (None, head.id):
            continue
        if tip.id == public.tip.id or not public.contains(tip.id, head.id):
            heads[head.id] = (record, head)
    return list(heads.values())


def merge_subject(link: Link, number: int, origin: str) -> str:
    subject = f"Merge pull request #{number} from {origin}"
    usable = origin and origin.isprintable() and link.wording.is_inert(subject)
    return subject if usable else f"Merge pull request #{number}"


def summarise(commits: Sequence[GitCommit]) -> Exported:
    notes = [(commit, note) for commit in commits for note in read_notes(commit.message)]
    return Exported(
        tuple(Synced(c.id, claim.origin, c.subject) for c in commits if (claim := OriginClaim.of(c))),
        tuple(Landed(n.number, n.commit, c.id, n.commit in c.parents) for c, n in notes if n.kind == PULL),
        tuple(Revert(n.number, n.commit, c.id) for c, n in notes if n.kind == REVERTS),
    )


class PreparedExport:
    """A public commit in the making: a checked tree, and the pull requests that it merges."""

    def __init__(self, link: Link, parent: GitCommit, tree: str, steps: Sequence[InternalCommit]) -> None:
        self._link = link
        self.tree = tree
        self.parents: tuple[str, ...] = (parent.id,)
        self.notes: list[Note] = []
        self.people: list[GitPerson] = []
        self._subjects: list[str] = []
        published = [parent.tree]
        for record in (record for step in steps for record in step.absorbs):
            if link.public.contains(parent.id, record.commit):
                self.people += people_in(link.public.commits("--max-count=1000", record.commit))
        for record, head in waiting_heads(link, steps, parent):
            self.notes.append(Note(PULL, record.pull, head.id))
            commits = link.public.commits(f"{parent.id}..{head.id}")
            self.people += people_in(commits)
            # As a parent, it would bring back the commits that were purged from the branch.
            if contains_removed_exports(link, commits):
                continue
            published.append(head.tree)
            if carried := carry_public_only(link, self.tree, self.parents, head):
                self.tree = carried
                self.parents += (head.id,)
                self._subjects.append(merge_subject(link, record.pull, record.origin))
        link.check_outgoing(self.tree, published)

    def commit(self, origin: GitCommit, author: GitSignature, text: str) -> GitCommit:
        text = "\n\n".join([*self._subjects, text])
        return self._link.public_commit(origin, self.tree, self.parents, author, text, self.notes)


def due_commits(link: Link, backlog: Sequence[InternalCommit]) -> list[GitCommit]:
    """Return the waiting commits that no mark of `skip_commits` holds back."""
    urgent = {step.commit.id for step in backlog if step.imports or step.absorbs}
    return not_skipped(link, [s.commit for s in backlog], lambda c: link.shows(c) is not False, urgent)


class _Export:
    def __init__(self, link: Link, position: Position) -> None:
        self._link, self._position = link, position
        self._tip = link.public.tip
        self._pair, self._stale = position.start, position.baseline.stale
        self._held: list[InternalCommit] = []
        self._limits: dict[str, Share] = {}
        self.skipped: list[InternalCommit] = []
        """The commits since the last public one that changed nothing in public."""
        self._drafts = (
            [d for d in own_drafts(link) if not d.has_landed(link)] if link.config.export_pending else []
        )
        self.commits: list[GitCommit] = []
        self.landed_drafts: list[tuple[Draft, GitCommit]] = []
        self.refusal: MirrorError | None = None
        self.waiting: tuple[str, ...] = ()
        """The commits whose mark keeps them waiting for a later one."""

    def run(self) -> None:
        link, position = self._link, self._position
        backlog = with_unmarked_landings(link, position.backlog)
        # Until the commit that took drift in, an export would undo the drift.
        absorbing = [
            i for i, s in enumerate(backlog) if position.accepted.id in (r.commit for r in s.absorbs)
        ]
        first = max(absorbing, default=0) if position.accepted != position.baseline.public else 0
        if self._stale and not backlog:
            backlog, self._limits = (InternalCommit(link.internal.tip),), {link.internal.tip.id: Share.NONE}
        else:
            limits, doubtful = exposure(link, position, backlog)
            # New settings apply only to today's tree: earlier trees may contain what was cleaned out since.
            if doubtful or (self._stale and position.baseline.other_settings):
                first, self._limits = len(backlog) - 1, limits
        commits, due = [step.commit for step in backlog], due_commits(link, backlog)
        # New settings may hide something, which must not wait.
        due += commits[-1:] if self._stale else []
        ends = batch_ends(link, commits, due)
        self._held = list(backlog[:first])
        for step in backlog[first:]:
            # Imports go on behind a refused commit. Trying again after each would take quadratic time.
            if step.commit.id not in ends or (self.refusal and step.imports and step.commit != due[-1]):
                self._held.append(step)
            elif not self._take(step):
                return
        if not self.refusal:
            self.waiting = tuple(s.commit.id for s in self._held if link.wording.is_skipped(s.commit))

    def _take(self, step: InternalCommit) -> bool:
        """Try to export one commit. Return False if the export cannot go past it, whatever later ones do."""
        link, translator = self._link, self._link.translator
        self._held.append(step)
        folder = link.folder(step.commit)
        try:
            if folder == EMPTY_TREE:
                raise MirrorError(Refusal.SETTINGS, f"there is no folder {link.path or '.'} to export")
            pair = translator.advance(
                translator.blank(self._pair.tree) if self._stale else self._pair, folder
            )
            landing = PreparedExport(link, self._tip, pair.tree, self._held)
        except MirrorError as error:
            if error.retryable:
                raise
            self._refuse(step, error, "mend it in a later commit, and the two go out as one")
            return True
        self.refusal = None
        if landing.tree != self._tip.tree or landing.notes:
            try:
                self._emit(landing)
            except MirrorError as error:
                self._refuse(step, error, "later commits wait behind it")
                return False
            self.skipped = []
        else:
            self.skipped += self._held
        self._pair, self._stale, self._held = Pair(folder, landing.tree), False, []
        return True

    def _refuse(self, step: InternalCommit, error: MirrorError, outlook: str) -> None:
        # While one fault persists, the commit to name is the one that brought it.
        if self.refusal is None or str(error) not in str(self.refusal):
            self.refusal = MirrorError(error.kind, f"internal commit {step.commit.id}: {error} ({outlook})")

    def _wording(self, landing: PreparedExport) -> tuple[GitSignature, str]:
        describer = Describer(self._link, self._tip.tree, landing.tree, landing.people)
        alone = len(self._held) == 1 and not self._stale
        description = describer.of_steps(self._held, self._limits, alone=alone)
        otherwise = "Apply new mirror settings" if self._stale or self._limits else ""
        return signed(self._link, description, self._held[-1].commit, otherwise)

    def _emit(self, landing: PreparedExport) -> None:
        link, origin = self._link, self._held[-1].commit
        author, text = self._wording(landing)
        for step in self._held:
            landing.notes += [
                n for n in reverts_in(link, step, self._tip, landing.tree) if n not in landing.notes
            ]
        landed = [d for d in self._drafts if d.lands_in(link, self._held, self._tip.tree, landing.tree)]
        landing.notes += [draft.landing_note(link) for draft in landed]
        self._tip = landing.commit(origin, author, text)
        self.commits.append(self._tip)
        self.landed_drafts += [(draft, self._tip) for draft in landed]
        self._drafts = [draft for draft in self._drafts if draft not in landed]


def _starts_itself(link: Link) -> bool:
    """Tell whether this is a new branch that a pattern matches."""
    name, config = link.public.branch, link.config
    is_new = not link.public.head() and name != config.public.branch and name not in config.branches
    return is_new and name in matched_branches(link)


def _delivered(link: Link, commits: Sequence[GitCommit]) -> Exported:
    if not commits:
        withdraw_export(link)
        return Exported()
    proposal = deliver_export(link, commits[-1])
    return Exported(proposal=proposal) if proposal else summarise(commits)


def _export_backlog(link: Link) -> tuple[Exported, MirrorError | None]:
    position = locate(link)
    refuse_reset(link, position.baseline)
    remember_export(link, position.baseline.public)
    if link.proposes_exports:
        note_merged_export(link, position.baseline)
    refuse_drift(link, position)
    run = _Export(link, position)
    run.run()
    remember_private(link, run.skipped)
    # GitHub shows a pull request as merged only if its head is what arrives on the base branch.
    for draft, commit in run.landed_drafts:
        if draft.head.id != commit.id:
            link.public.push(commit.id, draft.branch, replacing=True)
    return replace(_delivered(link, run.commits), skipped=run.waiting), run.refusal


def export(link: Link, init: bool) -> Exported:
    if (init and not (link.public.head() and find_baseline(link))) or _starts_itself(link):
        result, refusal = _delivered(link, [first_export(link)]), None
    else:
        result, refusal = _export_backlog(link)
    tags, problem = carry_tags(link, lambda: exports(link))
    if refusal := refusal or problem:
        refusal.exported = replace(result, tags=tags)
        raise refusal
    return replace(result, tags=tags)
