"""Everything that one operation works with: both sides, and the settings that join them."""

import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from bot.config.mirror.schema import MirrorConfig
from bot.git.objects import EMPTY_TREE, GitCommit, GitPerson, GitSignature
from bot.git.trees import FOLDER, TreeEntry
from bot.mirror import records
from bot.mirror.errors import MirrorError
from bot.mirror.layout import Layout, first_release_digest
from bot.mirror.leaks import Forbidden, check_links
from bot.mirror.lfs.carrier import LfsCarrier
from bot.mirror.messages import Wording, with_trailers
from bot.mirror.records import Note, OriginClaim, Record
from bot.mirror.refs import MirrorRefs
from bot.mirror.sides import Side
from bot.mirror.submodules import Submodules
from bot.mirror.translation import Translator


class Link:
    def __init__(
        self,
        config: MirrorConfig,
        public: Side,
        internal: Side,
        cache: Path,
        dry_run: bool,
        opens_public_pulls: bool = True,
    ) -> None:
        self.config, self.public, self.internal = config, public, internal
        self.source, self.target = (
            (internal, public) if config.source_of_truth == "internal" else (public, internal)
        )
        """The source of truth, and the side that copies it."""
        self.cache, self.dry_run = cache, dry_run
        self.path = config.internal.path
        self.refs = MirrorRefs(config, public.branch)
        self.layout = Layout(config)
        self.forbidden = Forbidden(config.forbid, public)
        self.lfs = LfsCarrier(config, self.layout, self.forbidden, public, internal)
        self.translator = Translator(self.layout, public, internal, self.lfs)
        self.submodules = Submodules(config, self.layout, public, internal)
        self.wording = Wording(config, self.forbidden)
        self.committer = GitPerson.parse(config.committer) or GitPerson("", "")
        self.anonymous = GitPerson.parse(config.authors.default or "") or self.committer
        self.opens_public_pulls = opens_public_pulls
        self.proposes_exports = config.export_to == "pull_request"
        self.mainline = ["--topo-order" if self.proposes_exports else "--first-parent"]
        """How git walks the public branch's exports. A merged pull request has them as its second parent."""

    def cache_path(self, kind: str, name: str) -> Path:
        """Return where the cache keeps one kind of note about a branch or tag, whatever its name."""
        return self.cache / kind / quote(name, safe="", errors="replace")

    def folder(self, commit: GitCommit) -> str:
        return self.submodules.with_entries(self.internal.trees.folder(commit.tree, self.path), commit.tree)

    def folder_before(self, commit: GitCommit) -> str:
        return self.folder(self.internal.objects.commit(commit.parents[0])) if commit.parents else EMPTY_TREE

    def shows(self, commit: GitCommit) -> bool | None:
        """Tell whether an internal commit changes anything public.

        Unless it surely does, its message is private. The answer is None if it depends on a file that cannot
        be exported, such as one with an unclosed marker.
        """
        folders = self.folder_before(commit), self.folder(commit)
        verdict: bool | None = False
        for path in self.translator.touched(*folders):
            try:
                if len({self.translator.export_paths(folder, EMPTY_TREE, [path]) for folder in folders}) > 1:
                    return True
            except MirrorError:
                verdict = None
        return verdict

    def check_outgoing(self, tree: str, public_trees: Sequence[str]) -> None:
        """Refuse a leak in what `tree` adds to the first of some trees, all of which are public already."""
        self.forbidden.check_tree(tree, public_trees)
        self.submodules.check(tree, public_trees)
        check_links(self.public, tree, public_trees)
        self.lfs.check(tree, public_trees)

    def records(self, commit: GitCommit, kind: str) -> list[Record]:
        found = records.read_records(commit.message, self.public.branch, self.path)
        return [record for record in found if record.kind == kind]

    def now(self) -> GitSignature:
        return GitSignature(self.committer, f"{int(time.time())} +0000")

    def internal_commit(
        self, parent: GitCommit, folder: str, author: GitSignature, message: str
    ) -> GitCommit:
        trees, folder = self.internal.trees, self.submodules.without_entries(folder, parent.tree)
        if not self.path:
            tree = folder
        elif folder == EMPTY_TREE:
            gone = trees.diff(self.folder(parent), folder, f"{self.path}/")
            tree = trees.edit(parent.tree, dict.fromkeys(change.path for change in gone))
        else:
            tree = trees.edit(parent.tree, {self.path: TreeEntry(FOLDER, folder)})
        return self.internal.objects.write_commit(tree, (parent.id,), author, self.now(), message)

    def public_commit(
        self,
        origin: GitCommit,
        tree: str,
        parents: tuple[str, ...],
        author: GitSignature,
        text: str,
        notes: list[Note],
        trailer: str | None = None,
    ) -> GitCommit:
        """Make a sealed commit. It is dated by its origin, so two processes that race make the same one."""
        self.forbidden.check_text(str(self.committer), "the committer", "change `committer`")
        seal = records.seal(
            origin, self.layout.fingerprint, tree, parents, notes, trailer or self.config.trailer
        )
        committer = GitSignature(self.committer, origin.committer.when)
        return self.public.objects.write_commit(tree, parents, author, committer, with_trailers(text, seal))

    def sealed(self, commit: GitCommit) -> tuple[OriginClaim, GitCommit] | None:
        """Return the claim and the origin of a public commit, or None if this mirror did not make it."""
        claim = OriginClaim.of(commit)
        origin = self.internal.objects.find_commit(claim.origin) if claim else None
        return (claim, origin) if claim and origin and claim.is_valid(commit, origin) else None

    def has_todays_settings(self, commit: GitCommit) -> bool:
        """Tell whether a commit was sealed under these settings.

        The first release sealed their bare digest.
        """
        sealed, digests = self.sealed(commit), (self.layout.fingerprint, first_release_digest(self.config))
        return sealed is not None and sealed[0].settings in (
            records.settings_mark(sealed[1], d) for d in digests
        )

    def noted(self, kind: str, *revisions: str) -> list[tuple[GitCommit, Note]]:
        """Return the verified notes of one kind along the public branch, newest first."""
        commits = self.public.commits(*self.mainline, f"--grep=^{kind}: ", *revisions)
        return [
            (commit, note)
            for commit in commits
            if self.sealed(commit)
            for note in records.read_notes(commit.message)
            if note.kind == kind
        ]
